"""Which lines and branches of the framework's code for state a program runs. Python 3.6."""

import ast
import dis
import hashlib
import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, List, Set, Tuple

FOLLOWED: Dict[str, Tuple[str, Set[int]]] = {}
"""By the path of a file: its name in the package, and the first lines of its followed functions."""
JUMPS: Set[Tuple[str, int, int]] = set()


def code_for_state(package: str, functions: Dict[str, str]) -> List[Dict[str, Any]]:
    """`functions` has, for globs of files, a pattern for the names of those to follow."""
    root, files = Path(str(importlib.import_module(package).__file__)).parent, {}
    for globs, pattern in functions.items():
        for path in (path for glob in globs.split() for path in sorted(root.glob(glob))):
            source, name = path.read_bytes(), path.relative_to(root).as_posix()
            tree = ast.parse(source)
            codes = inner_functions(compile(tree, str(path), "exec", dont_inherit=True))
            chosen = [code for code in codes if re.fullmatch(pattern, code.co_name)]
            if chosen and name not in files:
                starts = {code.co_firstlineno for code in chosen}
                lines = {line for code in chosen for _, line in dis.findlinestarts(code) if line}
                files[name] = {
                    "file": name,
                    "path": str(path),
                    "starts": sorted(starts),
                    "lines": sorted(lines - starts),
                    "digest": hashlib.sha256(source).hexdigest()[:12],
                    "classes": [node.name for node in tree.body if isinstance(node, ast.ClassDef)],
                }
    return list(files.values())


def folders_of(packages: List[str]) -> List[str]:
    return [next(iter(importlib.import_module(package).__path__)) for package in packages]


def inner_functions(code: Any) -> Iterator[Any]:
    for inner in filter(inspect.iscode, code.co_consts):
        yield from [inner] if inner.co_flags & inspect.CO_NEWLOCALS else []
        yield from inner_functions(inner)


def follow_call(frame: Any, event: str, argument: Any) -> Any:
    followed = FOLLOWED.get(frame.f_code.co_filename)
    if followed is None or frame.f_code.co_firstlineno not in followed[1]:
        return None
    file, last = followed[0], frame.f_lineno

    def follow_line(frame: Any, event: str, argument: Any) -> Any:
        nonlocal last
        JUMPS.add((file, last, frame.f_lineno))
        last = frame.f_lineno
        return follow_line

    return follow_line


def follow_code(files: List[Tuple[str, str, List[int]]]) -> None:
    FOLLOWED.update({path: (name, set(starts)) for path, name, starts in files})
    JUMPS.clear()
    sys.settrace(follow_call)


def jumps_taken() -> List[Any]:
    """From one line to the next, since `follow_code`."""
    sys.settrace(None)
    return sorted(JUMPS)
