"""Having the kernel keep a command from writing outside its scratch folder, by accident."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Sequence

# From linux/landlock.h. The calls have these numbers on every architecture but Alpha and MIPS.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_NO_NEW_PRIVS = 38
_WRITING = 0b111_1111_1111_0010
"""Writing to a file, and removing, making, moving or truncating anything."""
_FIRST_VERSION_WITH_TRUNCATE = 3


def can_confine() -> bool:
    """Whether the kernel can refuse writes, also those of compiled code and of other programs."""
    if sys.platform != "linux":
        return False
    return bool(_call(_CREATE_RULESET, None, 0, 1) >= _FIRST_VERSION_WITH_TRUNCATE)


def confine(writable: Sequence[str]) -> None:
    """Have the kernel refuse other writes by this process and its descendants, if it can."""
    if not can_confine():
        return
    rules = _call(_CREATE_RULESET, struct.pack("=Q", _WRITING), 8, 0)
    for folder in filter(os.path.isdir, writable):
        opened = os.open(folder, os.O_PATH)
        _call(_ADD_RULE, rules, 1, struct.pack("=Qi", _WRITING, opened), 0)
        os.close(opened)
    ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if _call(_RESTRICT_SELF, rules, 0):
        raise OSError("The kernel did not accept the limit on what the command may write.")
    os.close(rules)


def _call(number: int, *arguments: int | bytes | None) -> int:
    with contextlib.suppress(AttributeError):
        values = (ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments))
        return int(ctypes.CDLL(None).syscall(*values))
    return -1
