"""What all frameworks share. Any of them can define these anew. Python 3.6."""

import contextlib
import importlib
import os
import shutil
from typing import Any, Callable, Dict, List

import numpy as np

from weightproof.program.arrays import values  # noqa: F401


def flat(tree: Any, path: str = "item") -> Dict[str, Any]:
    """Copies of the arrays and numbers in nested dicts and lists, by path."""
    if isinstance(tree, (dict, list, tuple)):
        items = tree.items() if isinstance(tree, dict) else enumerate(tree)
        return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}
    if hasattr(tree, "detach"):
        local = tree.to_local() if hasattr(tree, "to_local") else tree
        tree = local.detach().double().numpy()
    return {path: np.array(tree)} if isinstance(tree, (np.ndarray, np.generic, int, float)) else {}


def truncated(path: str) -> str:
    """The path of a copy that ends halfway."""
    folder, name = os.path.split(path)
    copy = shutil.copy(path, os.path.join(folder, "cut_" + name))
    os.truncate(copy, os.path.getsize(copy) // 2)
    return str(copy)


def raises(action: Callable[[], Any]) -> bool:
    try:
        action()
    except Exception:
        return True
    return False


def reset() -> None:
    """Called before each program."""


def missing() -> List[str]:
    """The words that the installed release is too old for."""
    return []


def catalogue() -> Dict[str, Any]:
    return {}


def settings(handle: Any) -> Dict[str, str]:
    return {}


def rest_of_state(handle: Any) -> Dict[str, Any]:
    """The state that has no canonical name."""
    return {}


def compile_quickly(quickly: bool) -> None:
    """Switch the compiler's optimizations off or on. Most frameworks have none."""


def assemblies() -> Dict[str, Any]:
    return {}


def preload(module: str) -> None:
    with contextlib.suppress(Exception):  # It is optional, and may not suit a pinned release.
        importlib.import_module(module)


def versions_of(*modules: str) -> Dict[str, str]:
    """As the imported modules state them, which package metadata need not agree with."""
    return {m.replace("_", "-"): str(importlib.import_module(m).__version__) for m in modules}
