"""The lines that a change has touched, and which of them the programs have run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from weightproof.changes.source import ChangedCode, changed_code
from weightproof.targets.host import Host
from weightproof.workers.worker import Snippet

FUNCTIONS_LISTED = 12

Line = tuple[str, int]


class ChangedLines:
    def __init__(self, changes: Sequence[ChangedCode]) -> None:
        self.changes = changes
        self.lines = {(code.file, n) for code in changes if code.starts for n in code.lines}
        self._runs: Counter[Line] = Counter()
        starts: dict[tuple[str, str], list[int]] = {}
        for code in changes:
            starts.setdefault((str(code.path), code.file), []).extend(code.starts)
        self.followed = [(*names, lines) for names, lines in starts.items() if lines]
        """Each file's path, its name, and the first lines of its changed functions."""

    @property
    def is_all_followed(self) -> bool:
        """Whether the builds differ in nothing but functions."""
        return all(code.starts for code in self.changes)

    @classmethod
    def between(cls, base: Host, change: Host) -> "ChangedLines":
        question = f"folders_of({change.platform.packages!r})"
        old, new = (map(Path, host.ask(question)) for host in (base, change))
        return cls([code for pair in zip(old, new, strict=True) for code in changed_code(*pair)])

    @contextmanager
    def following(self, host: Host) -> Iterator[set[Line]]:
        """Afterwards, the set has the lines of the changed functions that have run meanwhile."""
        host.worker.run([Snippet(f"follow_code({self.followed!r})")])
        yield (lines := set[Line]())
        (reply,) = host.worker.run([Snippet("", "lines_run()")])
        lines.update(map(tuple, reply.value or ()))

    def count(self, lines: set[Line]) -> int:
        """Note what a program has run. Returns how often its rarest changed line has run, or 0."""
        self._runs.update(changed := lines & self.lines)
        return min((self._runs[line] for line in changed), default=0)

    def notes(self) -> list[str]:
        if not self.changes:
            return ["No code differs from the base's."]
        told = f"The programs ran {len(self._runs)} of the {len(self.lines)} changed lines."
        return [told] if self.lines else []

    def not_checked(self) -> Iterator[str]:
        missed = [
            f"{code.name} ({code.file}:{_ranges(lines)})"
            for code in self.changes
            if code.starts and (lines := [n for n in code.lines if not self._runs[code.file, n]])
        ]
        outside = [f"{c.file}:{_ranges(c.lines)}".rstrip(":") for c in self.changes if not c.starts]
        for what, places in {
            "Changed lines that no program ran": missed,
            "Changes that were not followed line by line": outside,
        }.items():
            for start in range(0, len(places), FUNCTIONS_LISTED):
                yield f"{what}: {'; '.join(places[start : start + FUNCTIONS_LISTED])}."


def _ranges(lines: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(lines)), lambda pair: pair[1] - pair[0])
    spans = ([line for _, line in run] for _, run in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
