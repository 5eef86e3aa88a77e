"""The parent of each run of a command. It runs in the command's interpreter.

A line of JSON on standard input starts a run, and the next line ends it, with every process that
it has started. When the run's first process has ended, its exit status is written back.

Given a Python script, the parent imports the libraries that the script begins with, and runs the
script in a fork of itself. That saves the seconds which those imports take in each run.
"""

import ast
import atexit
import contextlib
import ctypes
import gc
import importlib.machinery
import io
import json
import os
import re
import select
import signal
import sys
import sysconfig
import threading
import types
from pathlib import Path
from typing import Any, NoReturn

from weightproof.check.linux import landlock, seccomp
from weightproof.check.observer import startup
from weightproof.workers import forking

_PR_SET_CHILD_SUBREAPER = 36
_SETS_A_VARIABLE = re.compile(r"os\.environ(\['\w+'\] = |\.setdefault\('\w+', )'[^']*'\)?")


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    address, script, *arguments = sys.argv[1:]
    if address:
        seccomp.hold_file_calls(address)
    if sys.platform == "linux":  # A process whose parent ends becomes ours, whatever its group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if script and not preload(Path(script), arguments):
        script = ""
    while line := _read_line():
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            replies.close()
            become(json.loads(line), script)
        status = wait_for(child)
        end_descendants(child)
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(status), file=replies)
        _read_line()
    os._exit(0)


def preload(script: Path, arguments: list[str]) -> bool:
    """Import the libraries that the script begins with. False if it cannot be forked then."""
    gc.disable()  # Importing a framework makes many objects, and hardly any garbage.
    with contextlib.suppress(Exception):  # The script will run into the same error.
        if script == startup.LOOP:
            importlib.import_module(f"{__package__}.loop").load(*arguments)
        else:
            sys.path.insert(0, str(script.resolve().parent))
            _run_imports(script, set())
        if "torch" in sys.modules:  # Making the first optimizer imports this, which takes seconds.
            importlib.import_module("torch._dynamo")
            # Trainers import this as they start to log, and it imports TensorFlow if that is there.
            if b"tensorboard" in script.read_bytes().lower():
                importlib.import_module("torch.utils.tensorboard")
    gc.freeze()
    gc.enable()
    return forking.is_safe()


def _run_imports(file: Path, visited: set[Path]) -> bool:
    """Whether the file has nothing that might decide how a later import behaves.

    The user's own modules are not imported, since they may write files or draw random numbers.
    """
    visited.add(file)
    statements = ast.parse(file.read_bytes()).body
    for number, statement in enumerate(statements):
        modules = _imported_by(statement)
        own = [path for path in map(_own_file, modules) if path]
        if own:
            if not all(path in visited or _run_imports(path, visited) for path in own):
                return False
        elif modules or _SETS_A_VARIABLE.fullmatch(ast.unparse(statement)):
            exec(ast.unparse(statement), {"os": os})
        elif not isinstance(getattr(statement, "value", None), ast.Constant):
            return not re.search(
                "environ|sys.path", ast.unparse(ast.Module(statements[number:], []))
            )
    return True


def _imported_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [] if statement.level else [str(statement.module)]
    return [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []


def _own_file(module: str) -> Path | None:
    """Raises `ValueError` for a package of the user's that has no source of its own."""
    spec = importlib.machinery.PathFinder.find_spec(module.partition(".")[0])
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    homes = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    if not place or place.startswith(homes) or module == "weightproof":
        return None
    if not place.endswith(".py"):
        raise ValueError(module)
    return Path(place)


def become(request: dict[str, Any], script: str) -> NoReturn:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(request["folder"])
    os.environ["WEIGHTPROOF_PLAN"] = request["plan"]
    status, words = 1, request["words"]
    try:
        if writable := startup.read_plan()["writable"]:
            landlock.confine(writable)
        if not script or not request["fork"]:
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them; others do not.
                signal.signal(ignored, signal.SIG_DFL)
            os.execvp(words[0], words)
        startup.install()
        sys.argv = words[1:]
        if Path(script) == startup.LOOP:
            sys.modules[f"{__package__}.loop"].main(*words[2:])
        else:
            run_as_main(os.path.abspath(words[1]))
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


def run_as_main(script: str) -> None:
    """Unlike runpy, this leaves the module in place for what the script has registered at exit."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = script
    exec(compile(Path(script).read_bytes(), script, "exec"), vars(module))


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


def wait_for(child: int) -> int | None:
    """Its exit status, or `None` if the controller has spoken or gone away first."""
    while not select.select([0], [], [], 0.01)[0]:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    return None


def end_descendants(child: int) -> None:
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
