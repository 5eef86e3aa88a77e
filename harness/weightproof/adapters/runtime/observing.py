"""Running a usage, and keeping what it shows. Python 3.6.

A usage is a generator called `usage_NAME` that uses a framework as its docs describe. It yields

- a label, a value, and the value that the docs promise;
- the same with `ROUNDING`, where the two are computed in different ways; or
- only a label and a value, which can be compared with the base's.

Its parameters say what it is given: a `folder`, or `new_optimizer` or `new_scheduler`, which make
the program's own and take further options.
"""

import re
import warnings
from typing import Any, Callable, Dict, Iterable, Iterator, Tuple

import numpy as np

ROUNDING = 1e-5
"""Of the largest value in an array."""

Observations = Iterator[Tuple[Any, ...]]


def observed(usage: Iterable[Tuple[Any, ...]]) -> Dict[str, Any]:
    found: Dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for label, *trees in usage:
            for role, tree in zip(["got", "expected", "tolerance"], trees):
                found.update(by_path(copied(tree), f"{role}/{label}"))
    return found


def copied(tree: Any) -> Any:
    """Nested dicts and lists of NumPy arrays, and of texts without the addresses of objects."""
    if hasattr(tree, "items"):
        return {str(key): copied(item) for key, item in tree.items()}
    if isinstance(tree, (list, tuple)):
        return [copied(item) for item in tree]
    if hasattr(tree, "detach"):
        tree = tree.detach().to_dense()
    array = np.array(tree.numpy() if hasattr(tree, "numpy") else tree)
    return array if array.dtype.kind in "biuf" else re.sub(" at 0x[0-9a-f]+", "", str(tree))


def by_path(tree: Any, path: str) -> Dict[str, Any]:
    if not isinstance(tree, (dict, list)):
        return {path: tree}
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    found = {k: v for key, item in items for k, v in by_path(item, f"{path}[{key!r}]").items()}
    return found or {path: "empty"}


def outcome(action: Callable[[], Any]) -> Any:
    """What it returns, or "refused" if it raises one of the errors that frameworks refuse with."""
    try:
        return action()
    except (ValueError, RuntimeError, AssertionError):
        return "refused"


def unless_refused(label: str, action: Callable[[], Any], *promised: Any) -> Tuple[Any, ...]:
    """For what only some classes support."""
    got = outcome(action)
    return (label, got) if isinstance(got, str) else (label, got, *promised)
