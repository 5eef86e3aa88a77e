"""Property-based checks that training state means the same after any sequence of operations."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weightproof.check.forms import Command, Job, Loop
    from weightproof.check.replay import reproduce
    from weightproof.check.suite import assert_resumes, suite
    from weightproof.check.watch import Watch

__all__ = ["Command", "Job", "Loop", "Watch", "assert_resumes", "reproduce", "suite"]

# Imported on first use, since the command line and pytest import this package at every start.
_MODULES = {
    **dict.fromkeys(["Command", "Job", "Loop"], "forms"),
    **dict.fromkeys(["assert_resumes", "suite"], "suite"),
    **{"Watch": "watch", "reproduce": "replay"},
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.check.{_MODULES[name]}"), name)
