"""Having the kernel hold each file-changing call of a process until the controller has seen it.

This is seccomp's user notification, which needs Linux 5.5 and no privileges. The filter is written
out here because a binding would have to be installed in the user's environment.
"""

import ctypes
import os
import platform
import socket
import struct
from typing import NamedTuple


class SystemCall(NamedTuple):
    name: str
    """What it does, which several calls have in common."""
    x86_64: int
    aarch64: int | None
    descriptor: int | None = None
    """The argument that holds the descriptor of the file that it changes."""
    paths: tuple[tuple[int | None, int], ...] = ()
    """For each path, the argument with the folder that it starts from, and its own."""
    flags: int | None = None
    """The argument that tells whether a file is opened for writing."""
    follows: bool | int = False
    """Whether it acts on what a link points to, or the argument with the flag that says so."""


# The numbers are those of the kernel's syscall_64.tbl and asm-generic/unistd.h.
SYSTEM_CALLS = (
    SystemCall("write", 1, 64, 0),
    SystemCall("write", 18, 68, 0),  # pwrite64
    SystemCall("write", 20, 66, 0),  # writev
    SystemCall("write", 296, 70, 0),  # pwritev
    SystemCall("write", 328, 287, 0),  # pwritev2
    SystemCall("write", 40, 71, 0),  # sendfile
    SystemCall("write", 326, 285, 2),  # copy_file_range
    SystemCall("write", 275, 76, 2),  # splice
    SystemCall("write", 285, 47, 0),  # fallocate
    SystemCall("truncate", 77, 46, 0),  # ftruncate
    SystemCall("truncate", 76, 45, paths=((None, 0),)),
    SystemCall("fsync", 74, 82, 0),
    SystemCall("fsync", 75, 83, 0),  # fdatasync
    SystemCall("open", 85, None, paths=((None, 0),)),  # creat
    SystemCall("open", 2, None, paths=((None, 0),), flags=1),
    SystemCall("open", 257, 56, paths=((0, 1),), flags=2),  # openat
    SystemCall("open", 437, 437, paths=((0, 1),)),  # openat2, whose flags a filter cannot read
    SystemCall("rename", 82, None, paths=((None, 0), (None, 1))),
    SystemCall("rename", 264, 38, paths=((0, 1), (2, 3))),  # renameat
    SystemCall("rename", 316, 276, paths=((0, 1), (2, 3))),  # renameat2
    SystemCall("remove", 87, None, paths=((None, 0),)),  # unlink
    SystemCall("remove", 84, None, paths=((None, 0),)),  # rmdir
    SystemCall("remove", 263, 35, paths=((0, 1),)),  # unlinkat
    SystemCall("mkdir", 83, None, paths=((None, 0),)),
    SystemCall("mkdir", 258, 34, paths=((0, 1),)),  # mkdirat
    SystemCall("link", 86, None, paths=((None, 1),)),
    SystemCall("link", 265, 37, paths=((2, 3),)),  # linkat
    SystemCall("link", 88, None, paths=((None, 1),)),  # symlink
    SystemCall("link", 266, 36, paths=((1, 2),)),  # symlinkat
)
_AT, _PLAIN = ((0, 1),), ((None, 0),)
METADATA_CALLS = (
    SystemCall("chmod", 90, None, paths=_PLAIN, follows=True),
    SystemCall("chmod", 91, 52, 0),  # fchmod
    SystemCall("chmod", 268, 53, paths=_AT, follows=True),  # fchmodat
    SystemCall("chmod", 452, 452, paths=_AT, follows=3),  # fchmodat2
    SystemCall("chown", 92, None, paths=_PLAIN, follows=True),
    SystemCall("chown", 93, 55, 0),  # fchown
    SystemCall("chown", 94, None, paths=_PLAIN),  # lchown
    SystemCall("chown", 260, 54, paths=_AT, follows=4),  # fchownat
    SystemCall("utime", 132, None, paths=_PLAIN, follows=True),
    SystemCall("utime", 235, None, paths=_PLAIN, follows=True),  # utimes
    SystemCall("utime", 261, None, paths=_AT, follows=True),  # futimesat
    SystemCall("utime", 280, 88, paths=_AT, follows=3),  # utimensat
    SystemCall("xattr", 188, 5, paths=_PLAIN, follows=True),  # setxattr
    SystemCall("xattr", 189, 6, paths=_PLAIN),  # lsetxattr
    SystemCall("xattr", 190, 7, 0),  # fsetxattr
    SystemCall("xattr", 197, 14, paths=_PLAIN, follows=True),  # removexattr
    SystemCall("xattr", 198, 15, paths=_PLAIN),  # lremovexattr
    SystemCall("xattr", 199, 16, 0),  # fremovexattr
)
"""Landlock cannot refuse these, which change a file without writing to it."""
ARCHITECTURES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
"""Each one's name to a filter, and its number for the call `seccomp`."""

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _HOLD = 0x7FFF0000, 0x7FC00000
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
"""Offsets in the kernel's `seccomp_data`."""
_SET_MODE_FILTER, _NEW_LISTENER, _PR_SET_NO_NEW_PRIVS = 1, 8, 38
_WAIT_KILLABLE = 32
"""Since Linux 5.19, this keeps a signal from interrupting a held call, as on any local disk."""


def by_number(machine: str, *, writes: bool = True) -> dict[int, SystemCall]:
    calls = (*METADATA_CALLS, *SYSTEM_CALLS) if writes else METADATA_CALLS
    return {number: call for call in calls if (number := getattr(call, machine))}


def hold_file_calls(address: str, writes: bool) -> None:
    """From now on, also in new threads and children. The controller listens at `address`."""
    machine, libc = platform.machine(), ctypes.CDLL(None, use_errno=True)
    with socket.socket(socket.AF_UNIX) as controller:
        controller.connect(address)
        instructions = _filter(machine, writes)
        code = ctypes.create_string_buffer(b"".join(instructions))
        program = struct.pack("HP", len(instructions), ctypes.addressof(code))
        libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
            listener = libc.syscall(ARCHITECTURES[machine][1], _SET_MODE_FILTER, flags, program)
            if listener >= 0:
                break
        if listener < 0:
            controller.sendall(os.strerror(ctypes.get_errno()).encode())
        else:
            socket.send_fds(controller, [b"."], [listener])
            os.close(listener)


def _filter(machine: str, writes: bool) -> list[bytes]:
    def instruction(code: int, operand: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
        return struct.pack("HBBI", code, skip_if_so, skip_if_not, operand)

    allow, hold = instruction(_RETURN, _ALLOW), instruction(_RETURN, _HOLD)
    found = [instruction(_LOAD, _ARCHITECTURE)]
    found += [instruction(_IF_EQUAL, ARCHITECTURES[machine][0], 1), allow]
    found.append(instruction(_LOAD, _NUMBER))
    for number, call in by_number(machine, writes=writes).items():
        then = [hold]
        if call.flags is not None:
            writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
            load = instruction(_LOAD, _ARGUMENTS + 8 * call.flags)
            then = [load, instruction(_IF_ANY_BIT, writing, 0, 1), hold, allow]
        found += [instruction(_IF_EQUAL, number, 0, len(then)), *then]
    return [*found, allow]
