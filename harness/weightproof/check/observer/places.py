"""Which files of its folder a run reads and writes, and on which of its own lines."""

import os
import sys
from collections.abc import Callable
from typing import Any

from weightproof.state import support

has_stepped = False
"""What is read before the first step is read in order to go on."""
on_read: list[Callable[[], object]] = []
on_write: list[Callable[[], object]] = []


def follow_files(folder: str, report: Callable[..., None]) -> None:
    """Only Python's own calls are heard of. `report` is given each event once."""
    reported: set[tuple[str, str]] = set()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            only_reads = arguments[2] & os.O_ACCMODE == os.O_RDONLY
            path, what = arguments[0], "read" if only_reads else "wrote"
        elif event == "os.rename":
            path, what = arguments[1], "renamed"
        else:
            return
        if isinstance(path, int) or (what == "read" and has_stepped):
            return
        if (name := os.path.relpath(os.fsdecode(path), folder)).startswith(os.pardir + os.sep):
            return
        for hear in on_read if what == "read" else on_write:
            hear()
        if (what, name) not in reported:
            reported.add((what, name))
            source = os.path.relpath(os.fsdecode(arguments[0]), folder)
            report(what, name, source if what == "renamed" else "", here())

    sys.addaudithook(audit)


def here() -> list[tuple[str, int]]:
    """The running lines outside Python and the supported libraries, innermost first."""
    frames = (frame for frame in support.frames() if not support.is_known(frame))
    return [(os.path.abspath(frame.f_code.co_filename), frame.f_lineno) for frame in frames]
