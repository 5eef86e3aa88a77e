"""How much of the framework's code for state a search has run, and where it should go first."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from weightproof.program import words
from weightproof.program.operations import MonitoredFit, Program
from weightproof.results.records import CodeCoverage
from weightproof.targets.host import Host
from weightproof.targets.runner import Runner
from weightproof.workers.worker import Snippet

ONE_IN = 4
"""Following slows a program down, so it is kept to this share, and to those with a new word."""


Jump = tuple[str, int, int]
"""A file, and two of its lines that ran one after the other."""


class SourceFile(NamedTuple):
    file: str
    path: str
    starts: list[int]
    lines: list[int]
    digest: str
    classes: list[str]


class Reach:
    """All loops that search one target share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: list[SourceFile] | None = None
        self._jumps: set[Jump] = set()
        self._words: set[str] = set()
        self._programs = 0

    @property
    def branches(self) -> int:
        return len(self._jumps)

    def files(self, runner: Runner) -> list[SourceFile]:
        with self._lock:
            if self._files is None:
                package, code = runner.adapter.packages[0], dict(runner.adapter.code_for_state)
                rows = runner.ask(f"code_for_state({package!r}, {code!r})")
                self._files = [SourceFile(**row) for row in rows]
            return self._files

    @contextmanager
    def following(self, runner: Runner, program: Program) -> Iterator[None]:
        used, self._programs = words.of_program(program), self._programs + 1
        if not can_follow(program) or (used <= self._words and self._programs % ONE_IN):
            yield
            return
        files = [(file.path, file.file, file.starts) for file in self.files(runner)]
        with jumps_in(runner, files) as jumps:
            yield
        with self._lock:
            self._words |= used
            self._jumps |= jumps

    def coverage(self) -> list[CodeCoverage]:
        reached = defaultdict(set)
        for file, _, line in self._jumps:
            reached[file].add(line)
        return [
            CodeCoverage(
                file=file.file,
                digest=file.digest,
                lines=len(file.lines),
                reached=len(reached[file.file].intersection(file.lines)),
            )
            for file in self._files or ()
        ]

    def notes(self) -> list[str]:
        files = self.coverage()
        reached, lines = sum(file.reached for file in files), sum(file.lines for file in files)
        told = (
            f"The programs that were followed ran {reached:,} of the {lines:,} lines of the "
            f"framework's code for state, by {self.branches:,} different steps from line to line."
        )
        return [told] if reached else []


def can_follow(program: Program) -> bool:
    """A compiler would trace the function that follows the lines, too."""
    return words.of_program(program).isdisjoint({"model.mode=compiled", "predict.via=export"})


@contextmanager
def jumps_in(runner: Host, files: Sequence[tuple[str, str, list[int]]]) -> Iterator[set[Jump]]:
    """Each file has its path, its name and the first lines of functions. The set is filled last."""
    runner.worker.run([Snippet(f"follow_code({list(files)!r})")])
    yield (jumps := set[Jump]())
    (reply,) = runner.worker.run([Snippet("", "jumps_taken()")])
    jumps.update(map(tuple, reply.value or ()))


def urgency(
    files: Sequence[SourceFile], earlier: Sequence[CodeCoverage]
) -> Callable[[Program], int]:
    """A key for sorting: first classes whose file has changed, then those that were not reached."""
    before = {row.file: row for row in earlier}
    ranks: dict[str, int] = {}
    for file in files if before else ():
        then = before.get(file.file)
        rank = 0 if then is None or then.digest != file.digest else 2 if then.reached else 1
        ranks |= {name.lower(): rank for name in file.classes}

    def key(program: Program) -> int:
        callbacks = [op.callback for op in program.operations if isinstance(op, MonitoredFit)]
        parts = [part for part in [*program.parts, *callbacks] if part.catalogued]
        return min((ranks.get(part.kind.lower(), 2) for part in parts), default=2)

    return key
