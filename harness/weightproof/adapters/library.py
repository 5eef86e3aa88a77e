"""The runtime modules as text: all of it for a worker, and what it needs for a script."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from weightproof.adapters import syntax
from weightproof.program.contract import UsageEntry

RUNTIME = "weightproof.adapters.runtime."
INLINED = re.compile(r"weightproof\.((adapters(\.\w+)?|models)\.runtime(\.\w+)?|program\.arrays)")


@dataclass(frozen=True)
class Statement:
    """A top-level statement. One that defines no name is a setting, which is always kept."""

    name: str | None
    source: str
    uses: frozenset[str]
    is_import: bool = False


class Library:
    def __init__(self, *modules: str) -> None:
        merged: dict[str, Statement] = {}
        # A module that is imported again must not undo what has replaced its definitions since.
        for statement in dict.fromkeys(s for module in modules for s in _statements(module)):
            merged[statement.name or statement.source] = statement
        self._statements = list(merged.values())

    def whole(self) -> str:
        return "\n\n\n".join(self._render(self._statements))

    def usages(self) -> dict[str, UsageEntry]:
        """By name, the functions that `runtime.observing` describes."""
        found = {}
        for statement in self._statements:
            if (name := statement.name or "").startswith("usage_"):
                nodes = list(ast.walk(tree := syntax.parse(statement.source).body[0]))
                assert isinstance(tree, ast.FunctionDef)
                names = {getattr(n, "attr", None) or getattr(n, "arg", None) or "" for n in nodes}
                parameters = tuple(parameter.arg for parameter in tree.args.args)
                found[name.removeprefix("usage_")] = UsageEntry(parameters, frozenset(names - {""}))
        return found

    def needed_by(self, source: str) -> tuple[str, str]:
        """The imports and the definitions that some source needs, directly or not."""
        tree = syntax.parse(source)
        own = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
        wanted, kept = set(_names(tree) - _variables(tree)), list[Statement]()
        offered = [s for s in self._statements if s.name not in own]
        while more := [s for s in offered if s not in kept and (not s.name or s.name in wanted)]:
            kept += more
            wanted = wanted.union(*(statement.uses for statement in more))
        return self._render([statement for statement in self._statements if statement in kept])

    def imports_for(self, source: str, variables: Mapping[str, str]) -> str:
        """The imports that some source needs, with these variables set before the framework's."""
        names = _names(syntax.parse(source)) | ({"os"} if variables else set())
        imports = [s.source for s in self._statements if s.is_import and s.name in names]
        imports = _joined(sorted(imports, key=_import_order))
        standard = [line for line in imports if line.split()[1] in sys.stdlib_module_names]
        settings = [f"os.environ[{key!r}] = {value!r}" for key, value in variables.items()]
        others = [line for line in imports if line not in standard]
        return "\n".join([*standard, *[""] * bool(standard), *settings, *others])

    @staticmethod
    def _render(statements: list[Statement]) -> tuple[str, str]:
        imports = sorted((s.source for s in statements if s.is_import), key=_import_order)
        return "\n".join(imports), "\n\n\n".join(s.source for s in statements if not s.is_import)


def _joined(imports: list[str]) -> list[str]:
    """What comes from one module stands in one line."""
    names: dict[str, list[str]] = {}
    for line in imports:
        origin, _, name = line.partition(" import ") if line.startswith("from") else (line, "", "")
        names.setdefault(origin, []).append(name)
    return [
        f"{origin} import {', '.join(found)}" if any(found) else origin
        for origin, found in names.items()
    ]


def _import_order(line: str) -> tuple[bool, str]:
    return line.startswith("from"), line


def _names(node: ast.AST) -> frozenset[str]:
    """The names that occur in a node, other than the local ones of its functions."""
    own = {node.id} if isinstance(node, ast.Name) else set()
    names = frozenset(own).union(*map(_names, ast.iter_child_nodes(node)))
    if isinstance(node, ast.FunctionDef):
        parameters = {n.arg for n in ast.walk(node.args) if isinstance(n, ast.arg)}
        return names - parameters - _variables(node) | _names(node.args)
    return names


def _variables(tree: ast.AST) -> set[str]:
    """The names that are assigned to and never called."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    called = {getattr(n.func, "id", "") for n in ast.walk(tree) if isinstance(n, ast.Call)}
    return {name.id for name in names if isinstance(name.ctx, ast.Store)} - called


@cache
def _statements(module: str) -> list[Statement]:
    spec = find_spec(module)
    assert spec, module
    assert spec.origin, module
    text = re.sub(r"  # (noqa|type: ignore).*", "", Path(spec.origin).read_text(encoding="utf-8"))
    tree, lines = syntax.parse(text), text.splitlines()
    inlined, own = list[Statement](), list[Statement]()
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and INLINED.fullmatch(node.module or ""):
            inlined += _statements(node.module)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            own += _imports(node)
        elif not isinstance(getattr(node, "value", None), ast.Constant) or _defined(node):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            source = "\n".join(lines[first - 1 : node.end_lineno])
            own.append(Statement(_defined(node), source, _names(node)))
    return inlined + own


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[Statement]:
    origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names:
        source = f"{origin}import {ast.unparse(alias)}"
        yield Statement(alias.asname or alias.name.partition(".")[0], source, frozenset(), True)


def _defined(node: ast.stmt) -> str | None:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None
