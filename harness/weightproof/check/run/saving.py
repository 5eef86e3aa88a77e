"""Noticing between two steps what a run has written, and keeping a copy of its folder.

Such a copy is what a kill at that moment would leave behind.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from weightproof.check.recording import File, Reading, Recording, family
from weightproof.check.run import contents, folders
from weightproof.check.run.folders import Listing
from weightproof.check.start import Description
from weightproof.state.leaf import State

PATIENCE, PATIENCE_IF_IDLE = 10.0, 1.0
"""Seconds for which a save in the background is waited for, and one that shows no sign of life."""
_PAUSE = 0.005
_QUIET_LOOKS = 4
_TEMPORARY = re.compile(r"(^|[^a-z])(tmp|temp|partial|incomplete)([^a-z]|$)|__lock$")
"""Such a name only makes the check wait a little, in case a save is still going on."""


class SaveTracker:
    """Follows the folder of one start."""

    def __init__(
        self, folder: Path, description: Description, copies: Path | None, twin: Recording | None
    ) -> None:
        self._folder, self._description = folder, description
        self._home, self._copier = copies, folders.Copier(folder)
        self._threads: set[Path] = set()
        self._never_idle: set[str | Path] = set()
        self._ignored: set[str] = set()
        self._listing = self._list()
        self._described: dict[str, tuple[object, File]] = {}
        self._first: State | None = None
        versions = {item for r in (twin.readings if twin else ()) for item in r.files.items()}
        self._known = {file.digest: file for _, file in versions}
        self._sought: dict[str, set[str]] = {}
        for name, file in versions:
            self._sought.setdefault(family(Path(name).name), set()).update(file.holds)
        self.copies: dict[int, Path] = {}
        self.bytes_written = 0

    def look(self, reading: Reading, index: int, processes: Sequence[int]) -> None:
        """Add to the reading what was written since the last look, and keep a copy of the folder.

        The training of `processes` must be at a standstill. Their other threads may be saving.
        """
        listing = self._settled(processes, index)
        while self._home and listing != self._listing:
            self.copies[index] = self._home / str(index)
            self._copier.copy(self.copies[index])
            if (after := self._list()) == listing or self._never_idle:
                break
            listing = after
        reading.written, self._listing = self._changed(listing), listing
        reading.ignored = sorted({*reading.ignored, *self._ignored})
        self.bytes_written += sum(listing[name][0] for name in reading.written)
        if reading.written and (pattern := self._description.checkpoint):
            with contextlib.suppress(FileNotFoundError):  # A thread may be removing an old one.
                matches = set(self._folder.glob(pattern))
                paths = (self._folder / name for name in reading.written)
                reading.named = any(matches & {path, *path.parents} for path in paths)
        self._first = reading.state if self._first is None else self._first
        if self._home:
            self.describe(reading)

    def describe(self, reading: Reading) -> None:
        """Give the reading the folder as it was at the last look."""
        for name, identity in self._listing.items():
            if self._described.get(name, (None,))[0] != identity:
                excerpts = self._sought.get(family(Path(name).name), set())
                if self._home and not self._known:
                    most = 1 if identity[0] > contents.CHUNK else 3
                    excerpts = contents.telling(reading.state or {}, self._first or {}, most)
                with contextlib.suppress(FileNotFoundError):
                    file = contents.describe(self._folder / name, excerpts, self._known)
                    self._described[name] = identity, file
        described = self._described.items()
        reading.files = {name: file for name, (_, file) in described if name in self._listing}

    def _list(self) -> Listing:
        listing = folders.listing(self._folder)
        for pattern in self._description.ignore:
            for name in [name for name in listing if fnmatchcase(name, pattern)]:
                self._ignored.add(pattern)
                del listing[name]
        return listing

    def _changed(self, listing: Listing) -> list[str]:
        return sorted(name for name in listing if listing[name] != self._listing.get(name))

    def _replaced(self, listing: Listing) -> set[str]:
        """The files that have changed otherwise than by growing, as a log does."""
        before = self._listing
        return {
            name
            for name in self._changed(listing)
            if not (name in before and before[name][2] == listing[name][2])
            or before[name][0] >= listing[name][0]
        }

    def _settled(self, processes: Sequence[int], index: int) -> Listing:
        """The files, once nothing that may be a save is going on."""
        listing, threads = self._list(), set(_threads(processes))
        suspicious = index and (threads - self._threads or self._replaced(listing))
        self._threads = threads
        quiet, began = 0, time.monotonic()
        alive = began
        while suspicious and threads and quiet < _QUIET_LOOKS:
            time.sleep(_PAUSE)
            before, listing, now = listing, self._list(), time.monotonic()
            running = set(filter(_is_running, _threads(processes))) - self._never_idle
            busy = (self._unfinished(listing, processes) - self._never_idle) | running
            quiet = 0 if busy or listing != before else quiet + 1
            alive = now if running or listing != before else alive
            if now > min(began + PATIENCE, alive + PATIENCE_IF_IDLE):
                self._never_idle |= busy
                break
        return listing

    def _unfinished(self, listing: Listing, processes: Sequence[int]) -> set[str]:
        opened = {os.path.relpath(file, self._folder) for file in _open_files(processes)}
        return {n for n in self._replaced(listing) if n in opened or _TEMPORARY.search(n.lower())}


def _threads(processes: Sequence[int]) -> Iterator[Path]:
    """Those that could be saving, as far as the system tells: all but the ones that train."""
    training = set(map(str, processes))
    for process in processes:
        with contextlib.suppress(OSError):
            tasks = list(Path(f"/proc/{process}/task").iterdir())
            yield from (task for task in tasks if task.name not in training)


def _is_running(thread: Path) -> bool:
    """A thread whose file operation is being held for `--crashes` counts too."""
    with contextlib.suppress(OSError, IndexError):
        state = (thread / "stat").read_text().rpartition(")")[2].split()[0]
        return state in ("R", "D") or "seccomp" in (thread / "wchan").read_text()
    return False


def _open_files(processes: Sequence[int]) -> Iterator[str]:
    """The files that are open for writing, and not only for appending."""
    for process in processes:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{process}/fd").iterdir():
                with contextlib.suppress(OSError):
                    about = Path(f"/proc/{process}/fdinfo/{link.name}").read_text()
                    flags = int(about.partition("flags:")[2].split()[0], 8)
                    if flags & os.O_ACCMODE != os.O_RDONLY and not flags & os.O_APPEND:
                        yield os.readlink(link)
