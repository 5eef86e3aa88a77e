"""What is done to a save: handlers for the `Listener`."""

import contextlib
import errno
import os
import resource
import signal
from abc import abstractmethod
from pathlib import Path

from weightproof.check.program import Interruption
from weightproof.check.recording import FileCall, SaveCalls, family
from weightproof.check.run import folders
from weightproof.check.start import Interference

DISK = 2 << 30
"""Bytes of copies after which the other states are left to another run."""


def handler(folder: Path, interference: Interference, home: Path) -> "Trace":
    """Snapshots go into `home`."""
    if interference.fault:
        return _Strike(folder, interference)
    if interference.snapshots:
        return _Snapshots(folder, interference, home)
    return Trace(folder, interference)


class Trace:
    """Lists the calls that can change a checkpoint or a product."""

    def __init__(self, folder: Path, interference: Interference) -> None:
        self.folder, self._logs = folder, tuple(interference.logs)
        self._moves_copy = interference.moves_copy
        self.calls: list[FileCall] = []
        self.handles_sigterm = self.has_copied = False
        self.left: dict[Interruption, Path] = {}

    def __call__(self, call: FileCall) -> int | None:
        if all(family(path).startswith(self._logs) for path in call.paths):  # or their journals
            return None
        if self._moves_copy and call.name == "rename" and os.path.isabs(call.paths[0]):
            self.has_copied = True
            return errno.EXDEV
        self.measure_last_write()
        if call.name == "write":
            call.sizes = (self._size(call),) * 2
        self.calls.append(call)
        return self.before(len(self.calls) - 1, call)

    def measure_last_write(self) -> None:
        if self.calls and (last := self.calls[-1]).name == "write":
            last.sizes = last.sizes[0], self._size(last)

    def before(self, index: int, call: FileCall) -> int | None:
        if call.name != "write":
            caught = Path(f"/proc/{call.process}/status").read_text().partition("SigCgt:")[2]
            self.handles_sigterm |= bool(int(caught.split()[0], 16) >> 14 & 1)
        return None

    def _size(self, call: FileCall) -> int:
        path = self.folder / call.paths[0]
        return os.path.getsize(path) if path.is_file() else 0


class _InSave(Trace):
    """Numbers the calls from the start of one save."""

    def __init__(self, folder: Path, interference: Interference) -> None:
        super().__init__(folder, interference)
        assert interference.save
        self._save: SaveCalls = interference.save
        self._alike: list[int] = []

    def before(self, index: int, call: FileCall) -> int | None:
        if call.is_like(self._save.calls[0]):
            self._alike.append(index)
        if len(self._alike) <= self._save.earlier_alike:
            return None
        return self.in_save(index - self._alike[self._save.earlier_alike], call)

    @abstractmethod
    def in_save(self, number: int, call: FileCall) -> int | None:
        """The error with which the call is to fail, if any."""


class _Snapshots(_InSave):
    """Copies the folder as a kill would leave it, and lets the save go on."""

    def __init__(self, folder: Path, interference: Interference, home: Path) -> None:
        super().__init__(folder, interference)
        self._due: dict[int, list[Interruption]] = {}
        for one in interference.snapshots:  # A torn write is the next state, with half of it.
            self._due.setdefault(one.call + (one.fault == "torn write"), []).append(one)
        self._copier, self._home = folders.Copier(folder), home
        self._changed: set[str] = set()
        self._bytes = 0

    def in_save(self, number: int, call: FileCall) -> None:
        for one in self._due.get(number, ()) if self._bytes < DISK else ():
            copy = self.left[one] = self._home / f"{one.fault} {one.call}"
            files = self._copier.copy(copy, self._changed)
            self._bytes += sum(files[name][0] for name in self._changed & files.keys())
            self._changed = set()
            if one.fault == "torn write" and (write := self.calls[-2]).name == "write":
                self._changed = {write.paths[0]}
                _cut(copy / write.paths[0], _halfway(write))
        self._changed.update(call.paths)


class _Strike(_InSave):
    """Really interrupts the save. Only processes whose calls are held are signalled."""

    def __init__(self, folder: Path, interference: Interference) -> None:
        super().__init__(folder, interference)
        assert interference.fault
        self._fault, self._number = interference.fault.fault, interference.fault.call
        self._halfway = _halfway(self._save.calls[self._number])
        self._victim = 0

    def in_save(self, number: int, call: FileCall) -> int | None:
        if number < self._number:
            return None
        first, self._victim = not self._victim, self._victim or call.process
        with contextlib.suppress(ProcessLookupError):
            if self._fault == "full disk":
                return errno.ENOSPC if call.name == "write" else None
            if self._fault == "one rank fails":
                return errno.EIO if call.process == self._victim else None
            if self._fault == "SIGTERM":
                if first:
                    os.kill(call.process, signal.SIGTERM)
            elif self._fault == "torn write" and first:  # The kernel cuts the write short there.
                resource.prlimit(call.process, resource.RLIMIT_FSIZE, (self._halfway,) * 2)
            else:
                os.kill(call.process, signal.SIGKILL)
                return errno.EIO
        return None


def _halfway(write: FileCall) -> int:
    return sum(write.sizes) // 2


def _cut(path: Path, size: int) -> None:
    """Another copy may share the file, so this one gets its own."""
    whole = path.with_name(f"{path.name}.whole")
    with contextlib.suppress(FileNotFoundError):
        path.rename(whole)
        with whole.open("rb") as source, path.open("wb") as target:
            while (left := size - target.tell()) and (part := source.read(min(left, 1 << 24))):
                target.write(part)
        whole.unlink()
