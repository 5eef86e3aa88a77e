"""Property-based checks that training state means the same after any sequence of operations."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weightproof.check.forms import Command, Job, Loop
    from weightproof.check.replay import reproduce
    from weightproof.check.suite import assert_resumes, suite
    from weightproof.check.watch import Watch
    from weightproof.framework import Framework, programs

__all__ = [
    "Command",
    "Framework",
    "Job",
    "Loop",
    "Watch",
    "assert_resumes",
    "programs",
    "reproduce",
    "suite",
]

# Imported on first use, since the command line and pytest import this package at every start.
_MODULES = {
    **dict.fromkeys(["Command", "Job", "Loop"], "check.forms"),
    **dict.fromkeys(["assert_resumes", "suite"], "check.suite"),
    **dict.fromkeys(["Framework", "programs"], "framework"),
    **{"Watch": "check.watch", "reproduce": "check.replay"},
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
