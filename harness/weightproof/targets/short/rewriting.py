"""Rewriting an adapter's source into the framework's public API."""

import ast
import inspect
import re
from typing import Any

from weightproof.adapters import syntax
from weightproof.adapters.public import PublicApi
from weightproof.adapters.source import Code
from weightproof.program.spec import ASSEMBLED_PREFIX


class Expansion(ast.NodeTransformer):
    """Writes out each call that builds a model, and puts public API in the place of the runtime."""

    api: PublicApi

    def __init__(self) -> None:
        self._builders: dict[str, ast.FunctionDef] = {}
        self._before: list[ast.stmt] = []
        """What has to run before the statement that is being rewritten."""

    def statements(self, source: str, api: PublicApi) -> list[ast.stmt]:
        self.api = api
        module: ast.Module = self.visit(syntax.parse(source))
        return module.body

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr | ast.stmt):
            plain = self.api.in_place_of(ast.unparse(node))
            if plain is not None and isinstance(node, ast.stmt):
                return self.statements(plain, self.api)
            if plain is not None:
                return ast.parse(plain, mode="eval").body
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        outer, self._before = self._before, []
        rewritten = super().visit(node)
        before, self._before = self._before, outer
        gone = rewritten is None or (isinstance(node, ast.Expr) and not hasattr(node, "value"))
        return before if gone else [*before, rewritten]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | None:
        if [parameter.arg for parameter in node.args.args] == ["seed"]:
            self._builders[node.name] = node
            return None
        outer = dict(self._builders)
        self.generic_visit(node)
        self._builders = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST | None:
        self.generic_visit(node)
        name = getattr(node.func, "id", "")
        if name in self._builders:
            body = ast.unparse(ast.Module(self._builders[name].body, []))
            body = re.sub(r"\bseed\b(?!=)", ast.unparse(node.args[0]), body)
            statements = self.statements(re.sub(r"return (\w+)$", r"\1", body), self.api)
        elif (source := self._stand_in(name, node)) is None:
            return node
        elif name in ("batch", "batches"):  # The script defines its own `batch`.
            statements = syntax.parse(source).body
        else:
            statements = self.statements(source, self.api)
        result = statements.pop() if statements and isinstance(statements[-1], ast.Expr) else None
        self._before += statements
        return getattr(result, "value", None)

    def _stand_in(self, name: str, node: ast.Call) -> str | None:
        method = getattr(self.api, f"call_{name.lower()}", None)
        arguments = [*map(_argument, node.args)]
        keywords = {str(keyword.arg): _argument(keyword.value) for keyword in node.keywords}
        try:
            inspect.signature(method).bind(*arguments, **keywords)  # type: ignore[arg-type]
        except TypeError:
            return None
        return method(*arguments, **keywords)  # type: ignore[misc, no-any-return]


def _argument(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return Code(ast.unparse(node))


def without_names(tree: ast.Module) -> None:
    """Drop the names of layers, where nothing refers to them."""
    source = ast.unparse(tree)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        needs_name = ast.unparse(call.func).startswith(ASSEMBLED_PREFIX)
        call.keywords = [
            keyword
            for keyword in call.keywords
            if keyword.arg != "name"
            or needs_name
            or f"get_layer({ast.unparse(keyword.value)})" in source
        ]
        match call.args:
            case [ast.Call(ast.Name("OrderedDict"), [], layers)]:
                if not any(re.search(rf"[.']{layer.arg}\b", source) for layer in layers):
                    call.args = [layer.value for layer in layers]
