"""Which files of its folder a run reads and writes, and on which of its own lines."""

import os
import sys
from collections.abc import Callable
from typing import Any

from weightproof.state import support

has_stepped = False
"""What is read before the first step is read in order to go on."""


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
        name = os.path.relpath(os.fsdecode(path), folder)
        if (what, name) not in reported and not name.startswith(os.pardir + os.sep):
            reported.add((what, name))
            source = os.path.relpath(os.fsdecode(arguments[0]), folder)
            report(what, name, source if what == "renamed" else "", here())

    sys.addaudithook(audit)


def here() -> str:
    """The innermost line outside Python and the supported libraries, such as `train.py:41`."""
    frame = next((frame for frame in support.frames() if not support.is_known(frame)), None)
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""
