"""Which lines of some of the framework's functions a program runs. Python 3.6."""

import importlib
import sys
from typing import Any, Dict, List, Set, Tuple

FOLLOWED: Dict[str, Tuple[str, Set[int]]] = {}
"""By the path of a file: its name in the package, and the first lines of its followed functions."""
LINES_RUN: Set[Tuple[str, int]] = set()


def folders_of(packages: List[str]) -> List[str]:
    return [next(iter(importlib.import_module(package).__path__)) for package in packages]


def follow_call(frame: Any, event: str, argument: Any) -> Any:
    followed = FOLLOWED.get(frame.f_code.co_filename)
    if followed is None or frame.f_code.co_firstlineno not in followed[1]:
        return None

    def follow_line(frame: Any, event: str, argument: Any) -> Any:
        LINES_RUN.add((followed[0], frame.f_lineno))
        return follow_line

    return follow_line


def follow_code(files: List[Tuple[str, str, List[int]]]) -> None:
    FOLLOWED.update({path: (name, set(starts)) for path, name, starts in files})
    LINES_RUN.clear()
    sys.settrace(follow_call)


def lines_run() -> List[Any]:
    """Since `follow_code`."""
    sys.settrace(None)
    return sorted(LINES_RUN)
