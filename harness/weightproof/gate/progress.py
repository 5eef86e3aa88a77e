"""Live progress: bars on a terminal, and now and then a line in a log."""

import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from weightproof.gate.settings import Settings
from weightproof.report import terminal, wording
from weightproof.results.folder import Outcome
from weightproof.search.engine import Observer, Request

SECONDS_BETWEEN_LINES = 30.0


class Progress(Observer):
    def __init__(
        self, requests: Sequence[Request], settings: Settings, programs: int | None
    ) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._names = [request.name for request in requests]
        self._budget = settings.budget
        self._limit = None if settings.budget else settings.programs or programs
        self._programs: dict[str, int] = {}
        self._announced: set[str] = set()
        self._began = self._last_line = time.monotonic()
        self._live = Live(
            console=self._console, get_renderable=self._bars, transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        else:
            self._say(f"Searching {', '.join(self._names)}")
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def program(self, name: str, programs: int) -> None:
        self._programs = self._programs | {name: programs}  # The bars read it from their thread.
        due = time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES
        if due and not self._console.is_interactive:
            self._last_line = time.monotonic()
            counts = ", ".join(f"{name} {done}" for name, done in self._programs.items())
            self._say(f"Programs after {wording.duration(self._elapsed)}: {counts}")

    def finding(self, so_far: Outcome) -> None:
        for finding in so_far.results.failures:
            if finding.reproduced and finding.id not in self._announced:
                self._announced.add(finding.id)
                self._console.print(terminal.brief(finding), soft_wrap=True)

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _say(self, line: str) -> None:
        self._console.print(Text(wording.printable(line), "dim"), soft_wrap=True)

    def _bars(self) -> Table:
        table = Table.grid(padding=(0, 2))
        clock = wording.duration(self._elapsed)
        if self._budget:
            clock += f" of {wording.duration(self._budget)}"
        table.add_row("searching", ProgressBar(self._budget, self._elapsed, width=30), clock)
        for name, done in self._programs.items():
            bar = ProgressBar(self._limit, done, width=30) if self._limit else ""
            table.add_row(Text(wording.printable(name)), bar, wording.count(done, "program"))
        return table
