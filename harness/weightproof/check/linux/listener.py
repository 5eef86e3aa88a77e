"""Seeing each file operation of the user's processes before it happens. See `seccomp.py`."""

import contextlib
import ctypes
import errno
import fcntl
import os
import platform
import re
import select
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from weightproof.check.linux import seccomp
from weightproof.check.recording import FileCall

# From linux/seccomp.h.
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_FIRST_RELEASE = (5, 5)
_CURRENT_FOLDER, _PATH_MAX, _NO_FOLLOW = -100, 4096, 0x100

Handler = Callable[[FileCall], int | None]
"""It runs while the call is held. If it returns an error number, the call fails with that."""


def why_unavailable() -> str:
    if sys.platform != "linux" or platform.machine() not in seccomp.ARCHITECTURES:
        return f"it needs Linux on x86-64 or arm64, not {platform.system()} on {platform.machine()}"
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return f"it needs Linux 5.5, not {platform.release()}" if release < _FIRST_RELEASE else ""


class Listener:
    """A thread that answers each held call, and first shows those in one folder to a handler."""

    def __init__(self, home: Path, writable: Sequence[str]) -> None:
        """If there are `writable` folders, no other file's mode, owner or times can change."""
        self.address = str(home / "listener")
        self._writable = tuple(os.path.join(folder, "") for folder in writable)
        self._refused: list[str] = []
        self.problem = ""
        """Why calls cannot be seen, once a process has tried to have them held."""
        self._server = socket.create_server(self.address, family=socket.AF_UNIX)
        self._calls = seccomp.by_number(platform.machine())
        self._watched: tuple[str, Handler] | None = None
        self._error: BaseException | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @contextlib.contextmanager
    def watching(self, folder: Path, handler: Handler) -> Iterator[None]:
        self._watched, self._error = (os.path.realpath(folder), handler), None
        try:
            yield
        finally:
            self._watched = None
        if self._error:
            raise self._error

    def take_refused(self) -> list[str]:
        refused, self._refused = self._refused, []
        return refused

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self._server.close()

    def _serve(self) -> None:
        poll, listeners = select.poll(), set[int]()
        poll.register(self._server, select.POLLIN)
        while not self._closed:
            for descriptor, event in poll.poll(100):
                if descriptor not in listeners:
                    for listener in self._accept():
                        listeners.add(listener)
                        poll.register(listener, select.POLLIN)
                elif event & select.POLLIN:
                    self._answer(descriptor)
                else:  # Its last process has ended.
                    poll.unregister(descriptor)
                    listeners.remove(descriptor)
                    os.close(descriptor)
        for listener in listeners:
            os.close(listener)

    def _accept(self) -> list[int]:
        with self._server.accept()[0] as connection:
            message, listeners, _, _ = socket.recv_fds(connection, 200, 1)
        if not listeners:
            self.problem = f"the kernel refused seccomp's user notification ({message.decode()})"
        return listeners

    def _answer(self, listener: int) -> None:
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notification)
        except OSError:  # The caller was killed meanwhile.
            return
        key, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        error, call = None, self._calls[number]
        try:
            error = self._decide(call, thread, _paths(call, thread, arguments))
        except PermissionError as raised:
            self.problem = f"the paths of file operations cannot be read ({raised})"
        except (FileNotFoundError, ProcessLookupError):
            pass  # The caller has ended, or the call is bound to fail.
        except Exception as raised:  # The caller must get its answer whatever happens here.
            self._error = raised
        response = _RESPONSE.pack(key, 0, -(error or 0), 0 if error else _CONTINUE)
        with contextlib.suppress(OSError):
            fcntl.ioctl(listener, _SEND, response)

    def _decide(self, call: seccomp.SystemCall, thread: int, paths: list[str]) -> int | None:
        """The error with which the call is to fail, if any."""
        if call in seccomp.METADATA_CALLS:
            files = (path for path in paths if self._writable and os.path.lexists(path))
            outside = [path for path in files if not f"{path}/".startswith(self._writable)]
            self._refused += outside
            return errno.EACCES if outside else None
        folder, handler = self._watched or ("", None)
        if not (handler and any(path.startswith(folder + os.sep) for path in paths)):
            return None
        process = re.findall(r"Tgid:\s*(\d+)", Path(f"/proc/{thread}/status").read_text())[0]
        names = [path.removeprefix(folder + os.sep) for path in paths]
        return handler(FileCall(call.name, names, int(process)))


def _paths(call: seccomp.SystemCall, thread: int, arguments: list[int]) -> list[str]:
    def opened(descriptor: int) -> str:
        number = ctypes.c_int(descriptor).value
        link = "cwd" if number == _CURRENT_FOLDER else f"fd/{number}"
        return os.readlink(f"/proc/{thread}/{link}")

    def named(start: int | None, address: int) -> str:
        base = opened(_CURRENT_FOLDER if start is None else arguments[start])
        text = b""
        with open(f"/proc/{thread}/mem", "rb", 0) as memory, contextlib.suppress(OSError):
            text = os.pread(memory.fileno(), _PATH_MAX, arguments[address] % (1 << 63))
        given = os.fsdecode(text.partition(b"\0")[0]).replace("/proc/self/", f"/proc/{thread}/")
        parent, name = os.path.split(path := os.path.join(base, given))
        flag = call.follows
        follows = flag if isinstance(flag, bool) else not arguments[flag] & _NO_FOLLOW
        whole = os.path.realpath(path) if follows else os.path.join(os.path.realpath(parent), name)
        return os.path.normpath(whole)

    paths = [named(*path) for path in call.paths]
    return paths if call.descriptor is None else [*paths, opened(arguments[call.descriptor])]
