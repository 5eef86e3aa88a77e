"""Refusing what Python itself writes outside the scratch folder, and naming the path."""

import errno
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

REFUSAL = "weightproof refused to write outside the scratch folder"

_CHANGED_ARGUMENTS = {
    **dict.fromkeys(("os.mkdir", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"), (0,)),
    **dict.fromkeys(("os.link", "os.symlink"), (1,)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), (0,)),
    "os.rename": (0, 1),
}


def refuse_in_python(writable: Sequence[str], on_refusal: Callable[[str], object]) -> None:
    """Refuse what Python itself writes elsewhere, on any system, and with a clear message."""
    folders = tuple(os.path.join(os.path.realpath(folder), "") for folder in writable)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            paths = arguments[:1] if arguments[2] & (os.O_WRONLY | os.O_RDWR) else ()
        elif event in _CHANGED_ARGUMENTS:
            paths = tuple(arguments[index] for index in _CHANGED_ARGUMENTS[event])
            if event not in ("os.truncate", "os.symlink") and arguments[-1] not in (-1, None):
                return  # Its path starts at a folder that is known only by its descriptor.
        else:
            return
        for path in (os.fsdecode(path) for path in paths if not isinstance(path, int)):
            if event in ("open", "os.truncate"):
                real = os.path.realpath(path)
            else:  # These act on a link itself.
                folder, name = os.path.split(os.path.abspath(path))
                real = os.path.join(os.path.realpath(folder), name)
            is_there = event == "os.mkdir" and os.path.exists(real)
            if not (is_there or os.path.join(real, "").startswith(folders)):
                on_refusal(real)
                raise PermissionError(errno.EACCES, REFUSAL, real)

    sys.addaudithook(audit)
