"""The processes of one run that train. Each reports its steps, and waits until it may go on."""

import contextlib
import json
import os
import select
import socket
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from weightproof.check.recording import Reading
from weightproof.check.run.launcher import Launcher
from weightproof.errors import Unavailable
from weightproof.state.leaf import Leaf, State

SIDE_BY_SIDE = (
    "The command runs several trainings at the same time, which cannot be followed. "
    "Check each with a command of its own."
)


@dataclass
class _Rank:
    connection: socket.socket
    line: Any
    number: int | None
    """`None` if it is the only one."""
    process: int
    reading: Reading | None = None
    has_ended: bool = False


class RankServer:
    """Trainings that follow one another count as one, whose steps are all of theirs."""

    def __init__(self, address: Path, launcher: Launcher) -> None:
        address.unlink(missing_ok=True)
        self._server = socket.create_server(str(address), family=socket.AF_UNIX)
        self._launcher, self._expected = launcher, 1
        self._ranks: dict[int, _Rank] = {}
        self._known: dict[Leaf, Leaf] = {}
        self._last_output: State = {}
        """That of the last step of the training before this one."""
        self.versions: dict[str, str] = {}
        self.naming: set[str] = set()
        self.has_exited = False
        self.status: int | None = None

    @property
    def processes(self) -> list[int]:
        return [rank.process for rank in self._ranks.values()]

    def next_step(self, seconds: float) -> Reading | None:
        """The reading of all ranks as they begin a step, or `None` once the command has exited."""
        deadline = time.monotonic() + seconds
        while not self.has_exited:
            ranks = list(self._ranks.values())
            awaited = {r.connection: r for r in ranks if not (r.reading or r.has_ended)}
            complete = len(ranks) >= self._expected and not awaited
            if complete and not all(rank.has_ended for rank in ranks):
                return self.merged()
            sources: list[Any] = [*awaited, self._server, self._launcher.replies]
            ready = select.select(sources, [], [], max(0, deadline - time.monotonic()))[0]
            if not ready:
                raise TimeoutError
            if ready[0] in awaited:
                self._receive(awaited[ready[0]])
            elif ready[0] is self._server:
                self._accept()
            else:
                self.status, self.has_exited = self._launcher.status(), True
        return None

    def go_on(self) -> None:
        self._last_output = {}
        for rank in (rank for rank in self._ranks.values() if not rank.has_ended):
            rank.reading = None
            with contextlib.suppress(OSError):
                rank.connection.sendall(b"\n")

    def signal(self, number: int) -> None:
        """Only to the processes that are still connected."""
        for rank in (rank for rank in self._ranks.values() if not rank.has_ended):
            with contextlib.suppress(OSError):
                os.kill(rank.process, number)

    def merged(self) -> Reading:
        parts = [rank.reading for _, rank in sorted(self._ranks.items()) if rank.reading]
        whole = replace(parts[0]) if parts else Reading()
        whole.output = self._last_output | whole.output
        for part in parts[1:]:
            whole.state = (
                None if whole.state is None or part.state is None else whole.state | part.state
            )
            whole.output, whole.unread = whole.output | part.output, part.unread | whole.unread
            whole.owners, whole.places = part.owners | whole.owners, part.places | whole.places
            whole.rows = [*whole.rows, *part.rows]
            whole.at_save = {}  # Each rank has its own, under the same paths.
            whole.ignored = sorted({*whole.ignored, *part.ignored})
        return whole

    def close(self) -> None:
        self._disconnect()
        self._server.close()

    def _disconnect(self) -> None:
        while self._ranks:
            _, rank = self._ranks.popitem()
            rank.line.close()
            rank.connection.close()

    def _accept(self) -> None:
        connection, _ = self._server.accept()
        line = connection.makefile("rb")
        if (greeting := json.loads(line.readline() or "null")) is None:
            return
        if self._ranks and all(rank.has_ended for rank in self._ranks.values()):
            self._last_output = self.merged().output
            self._disconnect()
        if greeting["rank"] in self._ranks:
            line.close()
            connection.close()
            raise Unavailable(SIDE_BY_SIDE)
        self._expected, self.versions = greeting["ranks"], self.versions | greeting["versions"]
        number = greeting["rank"] if self._expected > 1 else None
        rank = self._ranks[greeting["rank"]] = _Rank(connection, line, number, greeting["process"])
        self._receive(rank)  # It follows at once, and may be in the buffer already.

    def _receive(self, rank: _Rank) -> None:
        try:
            message = json.loads(rank.line.readline())
        except (ValueError, OSError):  # It was killed.
            rank.has_ended = True
        else:
            rank.reading = Reading.received(message["reading"], self._known, rank.number)
            rank.has_ended = message["last"]
            self.naming.update(message["naming"])
