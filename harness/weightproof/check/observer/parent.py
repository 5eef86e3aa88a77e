"""The parent of each run of a command.

A line of JSON on standard input starts a run, and the next line ends it, with every process that
it has started. When the run's first process has ended, its exit status is written back.

Once a run has shown which libraries the command imports, a parent in the command's own interpreter
imports those, and each run is a fork of it. That saves the seconds which they take in each run.
"""

import atexit
import contextlib
import ctypes
import gc
import importlib
import io
import json
import os
import runpy
import select
import signal
import sys
import threading
import time
import types
from pathlib import Path
from typing import Any, NoReturn

from weightproof.check.linux import landlock, seccomp
from weightproof.check.observer import startup
from weightproof.workers import forking

OUTPUT_KEPT = 2000
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if sys.platform == "linux":  # A process whose parent ends becomes ours, whatever its group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    writable, modules, variables = json.loads(Path(os.fsdecode(_read_line()[:-1])).read_text())
    if writable:
        landlock.confine(writable)
    can_fork = bool(modules) and _preload(modules, variables)
    while line := _read_line():
        sys.stdout.flush()
        request, (output, its_end) = json.loads(line), os.pipe()
        if (child := os.fork()) == 0:
            replies.close()
            _become(request, its_end, can_fork)
        os.close(its_end)
        status, said = _wait_for(child, output)
        last_word = _read_line() if status is None else None
        if last_word == b"where\n":
            with contextlib.suppress(OSError):
                os.killpg(child, startup.SAY_WHERE)
            time.sleep(0.2)
        _end_descendants(child)
        os.close(output)
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([status, said.decode(errors="replace").strip()]), file=replies)
        if last_word is None:
            _read_line()
    os._exit(0)


def _preload(modules: list[str], variables: dict[str, str]) -> bool:
    """Import them with the variables that the command had set. False if it cannot fork then."""
    original = dict(os.environ)
    os.environ.update(variables)
    gc.disable()  # Importing a framework makes many objects, and hardly any garbage.
    for module in modules:
        with contextlib.suppress(Exception, SystemExit):  # Some are made by others, on demand.
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    for name in variables:
        del os.environ[name]
    os.environ.update(original)
    return forking.is_safe()


def _become(request: dict[str, Any], output: int, can_fork: bool) -> NoReturn:
    os.setsid()
    os.dup2(os.open(request["input"], os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(request["folder"])
    os.environ["WEIGHTPROOF_PLAN"] = request["plan"]
    status, words = 1, request["words"]
    try:
        if request["listener"]:
            seccomp.hold_file_calls(*request["listener"])
        if not (can_fork and request["in_python"]):
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them; others do not.
                signal.signal(ignored, signal.SIG_DFL)
            os.execvp(words[0], words)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        startup.install()
        _run_as_main(request["in_python"])
        status = 0
    except SystemExit as request_to_exit:
        code = request_to_exit.code
        status = code if isinstance(code, int) else int(code is not None)
        if isinstance(code, str):
            print(code, file=sys.stderr)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        _exit(status)


def _run_as_main(words: list[str]) -> None:
    """As Python would with these arguments. The module stays for what is registered at exit."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    if words[0] == "-m":
        sys.argv = ["-m", *words[2:]]
        sys.path.insert(0, os.getcwd())
        runpy._run_module_as_main(words[1])  # type: ignore[attr-defined]
    else:
        sys.argv, module.__file__ = words, os.path.abspath(words[0])
        sys.path.insert(0, os.path.dirname(os.path.realpath(words[0])))
        exec(compile(Path(words[0]).read_bytes(), module.__file__, "exec"), vars(module))


def _exit(status: int) -> NoReturn:
    """What Python does as it ends, short of taking every library apart, which takes a second."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        files = [found for found in gc.get_objects() if issubclass(type(found), io.IOBase)]
        for file in (*files, sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                file.flush()
    finally:
        os._exit(status)


def _wait_for(child: int, output: int) -> tuple[int | None, bytes]:
    """Its exit status, or `None` if the controller has spoken first; and the end of its output."""
    said, status, sources = b"", None, [0, output]
    while 0 not in (ready := select.select(sources, [], [], 0.01 if status is None else 0)[0]):
        if ready and not (more := os.read(output, 1 << 16)):
            sources.remove(output)
        said = (said + more if ready else said)[-OUTPUT_KEPT:]
        if status is not None:
            break
        if (ended := os.waitpid(child, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
    return status, said


def _end_descendants(child: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:  # Each that ends hands its own children on to this process.
            for process in _children():
                os.kill(process, signal.SIGKILL)
            os.wait()


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found


def _read_line() -> bytes:
    """Without a buffer, which would hide from `select` that the next line has come."""
    line = b""
    while not line.endswith(b"\n") and (byte := os.read(0, 1)):
        line += byte
    return line
