"""What happens as a process of the command starts.

Nothing here imports NumPy or a framework, since the command may still set variables that they
read as they are imported. Each is seeded and hooked right after the command has imported it.
"""

import faulthandler
import importlib
import importlib.util
import json
import os
import platform
import random
import re
import signal
import sys
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from weightproof.check.observer import guard, places
from weightproof.state import support

LOOP = Path(__file__).with_name("loop.py")
SAY_WHERE = signal.SIGURG
"""Makes a process write down where it is. Any process that is not Python ignores it."""
_IMPORTED_ONCE = support.SUPPORTED | {
    *("chex", "datasets", "diffusers", "equinox", "matplotlib", "numpy", "orbax", "pandas", "peft"),
    *("scipy", "sklearn", "sympy", "tensorboard", "torchdata", "torchmetrics", "torchvision"),
}
"""Importing these has no effect on a run, so that it can be done once for all runs."""
_VERSIONED = support.SUPPORTED - {"jaxlib"} | {"diffusers", "numpy", "torchdata"}
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
"""torch puts terminal codes into some of its messages."""


@cache
def read_plan() -> dict[str, Any]:
    """What the controller wants of this start. `run/commands.py` writes it."""
    return dict(json.loads(Path(os.environ["WEIGHTPROOF_PLAN"]).read_text()))


def scratch(name: str) -> Path:
    """A file through which the controller and this process talk."""
    return Path(read_plan()["scratch"], name)


def install() -> None:
    plan = read_plan()
    if plan["writable"]:
        guard.refuse_in_python(plan["writable"], partial(report, "refused"))
    places.follow_files(plan["folder"], report)
    faulthandler.register(SAY_WHERE, os.open(scratch("stacks"), os.O_WRONLY | os.O_APPEND), False)
    sys.excepthook = partial(_report_error, sys.excepthook)
    if plan["observed"]:
        random.seed(_seed())
        after_import("numpy.random", lambda module: module.seed(_seed()))
        for package in sorted(support.SUPPORTED):
            after_import(package, _observe)


def report(*event: object) -> None:
    """Leave a line for the controller, which gets it even if this process is killed."""
    with open(scratch("events"), "ab", buffering=0) as file:
        file.write(f"{json.dumps(event)}\n".encode())


def after_import(name: str, then: Callable[[Any], None]) -> None:
    if module := sys.modules.get(name):
        then(module)
    else:
        _after_import().awaited[name] = then


def imported_versions() -> dict[str, str]:
    imported = {name: sys.modules[name] for name in sorted(_VERSIONED) if sys.modules.get(name)}
    versions = {name: str(getattr(module, "__version__", "")) for name, module in imported.items()}
    return {"python": platform.python_version()} | versions


def report_imports() -> None:
    modules = [name for name in list(sys.modules) if name.partition(".")[0] in _IMPORTED_ONCE]
    variables = {
        k: v for k, v in os.environ.items() if k not in ("WEIGHTPROOF_PLAN", "PYTHONHASHSEED")
    }
    report("imported", [name for name in modules if not name.endswith("__main__")], variables)


def users_stack(dump: str) -> str:
    """What a process has written on `SAY_WHERE`, outermost first and without our own frames."""
    lines = dump.rpartition("Stack (most recent call first):")[2].splitlines()
    ours = str(Path(__file__).parents[2]), '"<string>"'
    return "\n".join(line for line in reversed(lines) if line and not any(o in line for o in ours))


def described(error: BaseException) -> tuple[str, str, str]:
    texts = str(error), users_traceback(error)
    return type(error).__name__, _COLOURS.sub("", texts[0]), _COLOURS.sub("", texts[1])


def users_traceback(error: BaseException) -> str:
    """The traceback without the frames through which weightproof got there."""
    ours, frames = str(Path(__file__).parent), error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((ours, "<frozen")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _seed() -> int:
    """What an unseeded command gets instead of the system's entropy."""
    return int(read_plan()["entropy"] + int(os.environ.get("RANK", 0))) % 2**32


def _observe(module: ModuleType) -> None:
    library = support.support_for(module.__name__)
    if module.__name__ == "torch":
        module.manual_seed(_seed())  # This reaches each GPU too, once that is initialised.
    library.observe(module, importlib.import_module(f"{__package__}.steps").of_this_process())


def _report_error(
    print_error: Callable[..., object],
    kind: type[BaseException],
    error: BaseException,
    at: TracebackType | None,
) -> None:
    """A launcher such as torchrun would print its own error over that of a rank."""
    report("error", *described(error))
    print_error(kind, error, at)


class _AfterImport:
    """A finder that leaves the finding to the others, and then sees the imported module."""

    def __init__(self) -> None:
        self.awaited: dict[str, Callable[[Any], None]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (then := self.awaited.pop(name, None)) is None:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.awaited[name] = then  # Being looked for is not yet being imported.
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if module.__spec__ is spec and name in self.awaited:
                    self.awaited.pop(name)(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


@cache
def _after_import() -> _AfterImport:
    sys.meta_path.insert(0, finder := _AfterImport())
    return finder
