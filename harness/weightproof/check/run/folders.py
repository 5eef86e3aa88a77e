"""Copies of the folder into which a run saves."""

import contextlib
import os
import re
import shutil
from collections.abc import Container
from pathlib import Path

Listing = dict[str, tuple[int, int, int]]
"""The size, time and inode of each file, by its path from the folder."""


def listing(folder: Path) -> Listing:
    found = {}
    for root, folders, files in os.walk(folder):
        links = [name for name in folders if Path(root, name).is_symlink()]
        for path in (Path(root, name) for name in (*files, *links)):
            with contextlib.suppress(FileNotFoundError):  # A thread may be removing it.
                status, name = path.lstat(), path.relative_to(folder).as_posix()
                found[name] = status.st_size, status.st_mtime_ns, status.st_ino
    return found


class Copier:
    """Copies one folder again and again. The copies share the files that have not changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last: tuple[Path, Listing] = folder, {}

    def copy(self, target: Path, changed: Container[str] = ()) -> Listing:
        """What it has copied. `changed` names files whose size and time may not show a change."""
        now, (last, before) = listing(self._folder), self._last

        def copy_file(source: str, destination: str) -> None:
            name = Path(source).relative_to(self._folder).as_posix()
            if name in before and before[name] == now.get(name) and name not in changed:
                with contextlib.suppress(OSError):  # Not every file system has hard links.
                    os.link(last / name, destination)
                    return
            with contextlib.suppress(FileNotFoundError, shutil.SpecialFileError):
                shutil.copy2(source, destination)

        remove(target)
        try:
            shutil.copytree(self._folder, target, symlinks=True, copy_function=copy_file)
        except FileNotFoundError:  # Keras removes the whole folder of a backup.
            target.mkdir(parents=True, exist_ok=True)
        except shutil.Error:
            if listing(self._folder) == now:
                raise
        self._last = target, now
        return now


def remove(folder: Path) -> None:
    """Also if the run has made a part of it read-only."""
    for root, names, _ in os.walk(folder):
        for path in (Path(root), *(Path(root, name) for name in names)):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def restore(copy: Path | None, folder: Path) -> None:
    """Make the folder what the copy is, or empty."""
    remove(folder)
    if copy is None:
        folder.mkdir(parents=True)
        return
    shutil.copytree(copy, folder, symlinks=True)
    # Scripts also pick their newest checkpoint by ctime, which no copy keeps. Its order is kept.
    last_written = last_changed = 0
    for path in sorted(folder.rglob("*"), key=lambda path: path.lstat().st_mtime_ns):
        status = path.lstat()
        least = last_changed + (status.st_mtime_ns > last_written)
        while path.lstat().st_ctime_ns < least:
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
        last_written, last_changed = status.st_mtime_ns, path.lstat().st_ctime_ns


def newest(folder: Path, pattern: str) -> Path | None:
    """Of matches that were written at the same time, the one with the highest number."""

    def age(path: Path) -> tuple[int, list[int]]:
        files = (path, *(path.rglob("*") if path.is_dir() else ()))
        numbers = [int(digits) for digits in re.findall(r"\d+", str(path))]
        return max(file.lstat().st_mtime_ns for file in files), numbers

    return max(folder.glob(pattern), key=age, default=None)
