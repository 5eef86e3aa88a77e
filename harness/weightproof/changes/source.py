"""Which functions of a package differ from the base's, and on which lines."""

import ast
import difflib
import filecmp
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FILES_FOLLOWED = 150
"""A larger change, such as a release, points nowhere, and comparing it would take minutes."""

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CODE = (".py", ".so", ".dylib", ".pyd")


class ChangedCode(NamedTuple):
    path: Path
    file: str
    """Its path from the folder above the package."""
    name: str
    """Of a function or method. Code outside any has its class's name, or none."""
    lines: frozenset[int]
    """The first lines of its new and changed statements, and of those beside a removed one."""
    starts: tuple[int, ...] = ()
    """The first lines of the function and of those inside it. Other code runs only on import."""
    names: frozenset[str] = frozenset()
    """What those statements and the conditions around them mention, before and after."""


class _Statement(NamedTuple):
    text: str
    """With its depth, and without its block, its comments or its layout."""
    line: int
    names: frozenset[str]


def changed_code(old: Path, new: Path) -> list[ChangedCode]:
    """Both are the folders of one package."""

    def differs(path: Path) -> bool:
        before = old / path.relative_to(new)
        return path.suffix in _CODE and not (before.is_file() and filecmp.cmp(before, path, False))

    paths = list(filter(differs, sorted(new.rglob("*")))) if old.resolve() != new.resolve() else []
    if len(paths) > FILES_FOLLOWED:
        return [ChangedCode(new, f"{len(paths):,} files of {new.name}", "", frozenset())]
    found: list[ChangedCode] = []
    for path in paths:
        file = path.relative_to(new.parent).as_posix()
        if path.suffix == ".py":
            found += _in_file(old / path.relative_to(new), path, file)
        else:
            found.append(ChangedCode(path, file, "", frozenset()))
    return found


def _in_file(before: Path, path: Path, file: str) -> Iterator[ChangedCode]:
    old, new = _scopes(before), _scopes(path)
    for key, scope in new.items():
        was = list(_statements(old[key])) if key in old else []
        now, lines, names = list(_statements(scope)), set[int](), set[str]()
        matcher = difflib.SequenceMatcher(None, [x.text for x in was], [x.text for x in now], False)
        for tag, a, b, c, d in matcher.get_opcodes():
            if tag != "equal":
                beside = now[c:d] or now[max(0, c - 1) :][:1]
                lines.update(statement.line for statement in beside)
                names.update(*(statement.names for statement in (*was[a:b], *now[c:d])))
        is_function = isinstance(scope, _FUNCTIONS)
        inner = (n for n in ast.walk(scope) if is_function and isinstance(n, _FUNCTIONS))
        starts = tuple(min(n.lineno for n in (f, *f.decorator_list)) for f in inner)
        if lines:
            yield ChangedCode(path, file, key[0], frozenset(lines), starts, frozenset(names))
    # Whatever called a function that is gone, or one that it overrode, now does something else.
    if gone := [name for name, number in old if (name, number) not in new]:
        yield ChangedCode(path, file, gone[0], frozenset())


def _scopes(path: Path) -> dict[tuple[str, int], ast.AST]:
    """By name and number, since a property's getter and setter have one name."""
    found: dict[tuple[str, int], ast.AST] = {}

    def add(scope: ast.AST, name: str) -> None:
        found[name, sum(other == name for other, _ in found)] = scope
        for inner in () if isinstance(scope, _FUNCTIONS) else _definitions(scope):
            add(inner, f"{name}.{inner.name}".lstrip("."))

    try:
        add(ast.parse(path.read_bytes()), "")
    except (FileNotFoundError, SyntaxError):  # It is new, or a template that is never imported.
        return {}
    return found


def _definitions(node: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (*_FUNCTIONS, ast.ClassDef)):
            yield child
        else:
            yield from _definitions(child)


def _statements(scope: ast.AST) -> Iterator[_Statement]:
    """A function's own signature comes first, and stands on the line of its first statement."""
    is_function = isinstance(scope, _FUNCTIONS)

    def within(node: ast.AST, depth: int, around: frozenset[str]) -> Iterator[_Statement]:
        for field, value in ast.iter_fields(node):
            for child in filter(_is_block, value) if isinstance(value, list) else ():
                is_own = is_function or not isinstance(child, (*_FUNCTIONS, ast.ClassDef))
                if is_own and not _is_docstring(child):
                    own = _head(child, f"{depth} {field}", around)
                    yield own
                    yield from within(child, depth + 1, own.names)

    body = list(within(scope, 0, frozenset()))
    yield from (_head(scope, "", frozenset())._replace(line=one.line) for one in body[:is_function])
    yield from body


def _head(node: ast.AST, place: str, around: frozenset[str]) -> _Statement:
    parts = [child for child in ast.iter_child_nodes(node) if not _is_block(child)]
    nodes = [inner for part in parts for inner in ast.walk(part)]
    values = (getattr(n, field, None) for n in nodes for field in ("id", "attr", "arg", "value"))
    names = around.union(value for value in values if isinstance(value, str))
    text = " ".join([place, type(node).__name__, *map(ast.dump, parts)])
    line = getattr(node, "lineno", None) or getattr(parts[0], "lineno", 0)
    return _Statement(text, line, names)


def _is_block(node: object) -> bool:
    return isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
