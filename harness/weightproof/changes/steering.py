"""Choosing the programs that are likeliest to run a change."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import PurePath

from weightproof.changes.lines import ChangedLines, Line
from weightproof.program import words
from weightproof.program.contract import UsageEntry
from weightproof.program.operations import MonitoredFit, Program

DRAWN_AHEAD = 60
"""How many random programs wait beside the sweep's, for there to be a choice among them."""


class Steering:
    """A word is worth what its programs have earned: most for a changed line that few have run.

    Until it has been tried, it is worth more the more its name has in common with the change.
    """

    def __init__(self, changed: ChangedLines, usages: Mapping[str, UsageEntry] = {}) -> None:
        self.changed, changes = changed, changed.changes
        self._near = 0
        """How many programs have run any line of a changed function."""
        self._tries: Counter[str] = Counter()
        self._earned: dict[str, float] = {}
        self._classes = {_plain(code.name.partition(".")[0]) for code in changes}
        self._classes |= {_plain(PurePath(code.file).stem) for code in changes}
        self._names = {_plain(name) for code in changes for name in code.names}
        texts = (text for code in changes for text in (code.file, code.name))
        self._syllables = {syllable for text in texts for syllable in _syllables(text)}
        functions = {code.name.rpartition(".")[2] for code in changes}
        mentioned = {name for code in changes for name in (*code.name.split("."), *code.names)}
        users = Counter(name for usage in usages.values() for name in usage.names)
        self._of_usages = {
            f"usage={name}": sum((1 + (n in functions)) / users[n] for n in usage.names & mentioned)
            for name, usage in usages.items()
        }
        """A name counts for more the fewer usages have it."""
        self._guess = cache(self._guess_worth)

    def ordered(self, sweep: Iterable[Program], drawn: Iterator[Program]) -> Iterator[Program]:
        """Every fifth is a random one, since these reach code that no name points to."""
        pools = [[(p, _words_of(p)) for p in sweep], list[tuple[Program, set[str]]]()]
        while True:
            more = zip(range(DRAWN_AHEAD - len(pools[-1])), drawn, strict=False)
            pools[-1] += [(program, _words_of(program)) for _, program in more]
            taken = self._tries[""]
            among = pools[-1:] if pools[-1] and taken % 5 == 0 else pools
            choices = [(pool, n) for pool in among for n in range(len(pool))]
            if not choices:
                return
            # The first random program gives every oracle something to check.
            pool, index = max(
                choices if taken else choices[:1],
                key=lambda choice: self._worth(choice[0][choice[1]][1]),
            )
            program, used = pool.pop(index)
            self._tries.update(used)
            yield program
            if self._tries[""] % DRAWN_AHEAD == 0:  # Those that were always passed over make room.
                del pools[-1][: DRAWN_AHEAD // 2]

    def has_run(self, program: Program, lines: set[Line]) -> None:
        """`lines` are those of the changed functions that the program has run."""
        rarest = self.changed.count(lines)
        self._near += bool(lines)
        is_seldom_near = 1 - self._near / (self._tries[""] + 2)
        earned = 0.6 + 0.6 / rarest if rarest else 0.6 * is_seldom_near * bool(lines)
        for word in _words_of(program):
            self._earned[word] = self._earned.get(word, 0) + earned

    def _worth(self, used: set[str]) -> float:
        """That of its best word, and a little for each word that has not been tried."""
        worths = [
            (self._guess(word) + self._earned.get(word, 0)) / (1 + 1.1 * self._tries[word])
            for word in used
        ]
        untried = min(10, sum(not self._tries[word] for word in used))
        return round(max(worths) + 0.02 * untried, 3) if self.changed.lines else 0

    def _guess_worth(self, word: str) -> float:
        parts = re.split(r"[.=]", word)
        names = {_plain(part.removeprefix("With")) for part in parts if part}
        is_option = len(parts) > 1 and _plain(parts[-1]) in self._names
        shared = _syllables(parts[-1]) & self._syllables
        share = len(shared) / max(1, len(_syllables(parts[-1])))
        if word in self._of_usages:  # Each goes where no other program does.
            return 0.7 + min(1.5, self._of_usages[word]) + 0.3 * share
        return 0.15 + 2 * bool(names & self._classes) + 0.5 * is_option + 0.3 * share


def _words_of(program: Program) -> set[str]:
    """The empty word is in every program."""
    found = {"", *words.of_program(program)}
    for op in program.operations:
        if isinstance(op, MonitoredFit):
            callback = op.callback
            options = (*callback.arguments, *callback.options)
            found |= {f"callback={callback.kind}", *(f"{callback.kind}.{o}" for o in options)}
    return found


def _plain(name: str) -> str:
    return re.sub(r"^torch|[\W_]", "", name.lower())


def _syllables(text: str) -> set[str]:
    """The first letters of each part of a name, so that `saving` meets `save`."""
    return {part[:3].lower() for part in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", text)}
