"""Changes of a script's source that may mend it. None is shown until a copy has passed with it."""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)
_LOOPS = (ast.For, ast.While)

Additions = Mapping[str, tuple[str, str]]
"""By key in the checkpoint: the expression to save, and the statement that loads `saved`."""


class Splice(NamedTuple):
    """Offsets count bytes, as the columns of Python's syntax trees do."""

    start: int
    end: int
    text: str


class Source:
    def __init__(self, text: str) -> None:
        self.text, self._data = text, text.encode()
        self._tree = ast.parse(text)
        self._lines = self._data.splitlines(keepends=True)
        self._newline = "\r\n" if self._lines[0].endswith(b"\r\n") else "\n"
        nodes = ast.walk(self._tree)
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    def with_(self, splices: Sequence[Splice]) -> str:
        data = self._data
        for _, (start, end, text) in sorted(enumerate(splices), key=lambda s: (-s[1].start, -s[0])):
            data = data[:start] + text.replace("\n", self._newline).encode() + data[end:]
        return data.decode()

    def saving_more(
        self, saves: Sequence[int], loads: Sequence[int], additions: Additions
    ) -> Iterator[list[Splice]]:
        """Load them at the end of the resume, or else just before the training loop.

        `saves` and `loads` are the lines that were running as the checkpoint was written and read.
        """
        names = {
            n for get, _ in additions.values() for n in re.findall(r"(?<![\w.'])[^\W\d]\w*", get)
        }
        payloads = (one for line in saves for one in self._payloads(line) if self._sees(one, names))
        assignments = (one for line in loads for one in self._assignments(line))
        payload = next(payloads, None)
        load = next((one for one in assignments if self._sees(one, names)), None)
        if payload is None or load is None:
            return
        if isinstance(payload, ast.Tuple | ast.List) and payload.elts:
            splices, saved = self._by_position(payload, load, additions)
        else:
            splices, saved = self._by_key(payload, load, additions)
        resume = next((up for up in self._up(load) if isinstance(up, (ast.If, *_SCOPES))), None)
        last = self._last_beside(load, resume) if isinstance(resume, ast.If) else load
        puts = [put.replace("saved", saved[key]) for key, (_, put) in additions.items()]
        yield [*splices, self._after(last, puts)]
        scope = next(up for up in self._up(load) if isinstance(up, _SCOPES))
        later = (
            node
            for node in ast.walk(scope)
            if isinstance(node, _LOOPS) and node.lineno > last.lineno
        )
        loop = max(later, key=lambda node: (node.end_lineno or 0) - node.lineno, default=None)
        if loop and isinstance(resume, ast.If) and not self._is_elif(resume):
            entries = ", ".join(f'"{key}": {saved[key]}' for key in additions)
            puts = [
                f'    {put.replace("saved", f"""restored["{key}"]""")}'
                for key, (_, put) in additions.items()
            ]
            yield [
                *splices,
                self._before(resume, ["restored = None"]),
                self._after(load, [f"restored = {{{entries}}}"]),
                self._before(loop, ["if restored:", *puts]),
            ]

    def bound_together(self, names: Sequence[str]) -> list[str]:
        """The names that are also assigned before a loop, each with the rest of `x, y = ...`."""
        found: list[str] = []
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Assign) and not any(
                isinstance(up, _LOOPS) for up in self._up(node)
            ):
                targets = [
                    ast.unparse(one) for one in getattr(node.targets[0], "elts", node.targets[:1])
                ]
                found += targets if set(targets) & set(names) else []
        return found

    def counting_otherwise(self, loads: Sequence[int]) -> Iterator[list[Splice]]:
        """Each count that the resume takes from the checkpoint and a loop starts at, off by one."""
        ranges = (node for node in ast.walk(self._tree) if isinstance(node, ast.For))
        starts = {
            ast.unparse(call.args[0])
            for call in (part for loop in ranges for part in ast.walk(loop.iter))
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "range" and call.args[1:]
        }
        for load in (one for line in loads for one in self._assignments(line)):
            for node in ast.walk(self._parents[load]):
                if (
                    isinstance(node, ast.Assign)
                    and node.lineno >= load.lineno
                    and ast.unparse(node.targets[0]) in starts
                ):
                    value = self._code(node.value)
                    if isinstance(node.value, ast.BinOp) and value.endswith("+ 1"):
                        yield [self._replacing(node.value, self._code(node.value.left))]
                    else:
                        value = f"({value})" if isinstance(node.value, ast.IfExp) else value
                        yield [self._replacing(node.value, f"{value} + 1")]

    def saving_aside(self, saves: Sequence[int]) -> Iterator[list[Splice]]:
        """`save(state, path)` writes beside that path, and then renames."""
        for statement in (one for line in saves[:1] for one in self._statements(line)):
            call = statement.value if isinstance(statement, ast.Expr) else None
            if isinstance(call, ast.Call) and len(call.args) == 2:
                path = self._code(call.args[1])
                draft = f'os.fspath({path}) + ".tmp"'
                renaming = self._after(statement, [f"os.replace({draft}, {path})"])
                first = next(
                    n
                    for n in self._tree.body
                    if isinstance(n, ast.Import | ast.ImportFrom)
                    and getattr(n, "module", "") != "__future__"
                )
                importing = (
                    [] if self._sees(statement, {"os"}) else [self._before(first, ["import os"])]
                )
                yield [*importing, self._replacing(call.args[1], draft), renaming]

    def _by_key(
        self, payload: ast.expr, load: ast.Assign, additions: Additions
    ) -> tuple[list[Splice], dict[str, str]]:
        """What the script saves already is only loaded."""
        dicts = [node for node in ast.walk(self._tree) if isinstance(node, ast.Dict)]
        pairs = (pair for node in dicts for pair in zip(node.keys, node.values, strict=True))
        there = {ast.unparse(v): str(k.value) for k, v in pairs if isinstance(k, ast.Constant)}
        keys = {
            key: there.get(get, key) if "(" in get else key for key, (get, _) in additions.items()
        }
        new = ", ".join(
            f'"{key}": {get}'
            for key, (get, _) in additions.items()
            if not ("(" in get and get in there)
        )
        saved = {key: f'{self._code(load.targets[0])}["{keys[key]}"]' for key in additions}
        if not new:
            return [], saved
        if isinstance(payload, ast.Dict) and payload.values:
            return [self._appending(payload.values[-1], [new])], saved
        return [self._replacing(payload, f"{{**{self._code(payload)}, {new}}}")], saved

    def _by_position(
        self, payload: ast.Tuple | ast.List, load: ast.Assign, additions: Additions
    ) -> tuple[list[Splice], dict[str, str]]:
        there, target = [ast.unparse(one) for one in payload.elts], load.targets[0]
        new = {key: get for key, (get, _) in additions.items() if get not in there}
        places = {key: [*there, *new.values()].index(get) for key, (get, _) in additions.items()}
        splices = [self._appending(payload.elts[-1], new.values())]
        if not isinstance(target, ast.Tuple):
            return splices, {key: f"{self._code(target)}[{n}]" for key, n in places.items()}
        names = [*map(self._code, target.elts), *(f"saved_{key}" for key in new)]
        splices.append(self._appending(target.elts[-1], names[len(target.elts) :]))
        return splices, {key: names[min(n, len(names) - 1)] for key, n in places.items()}

    def _appending(self, last: ast.expr, items: Iterable[str]) -> Splice:
        end = self._offsets(last)[1]
        return Splice(end, end, "".join(f", {item}" for item in items))

    def _statements(self, line: int) -> list[ast.stmt]:
        """The simple statements on a line. For `with open(...)`, those in its block."""
        spanning = (
            n
            for n in ast.walk(self._tree)
            if isinstance(n, ast.stmt) and n.lineno <= line <= (n.end_lineno or 0)
        )
        found: list[ast.stmt] = []
        for node in spanning:
            if isinstance(node, ast.With) and line < node.body[0].lineno:
                found += node.body
            elif not hasattr(node, "body"):
                found.append(node)
        return found

    def _payloads(self, line: int) -> Iterator[ast.expr]:
        for statement in self._statements(line):
            value = statement.value if isinstance(statement, ast.Expr) else None
            while isinstance(value, ast.Call) and value.args:
                value = value.args[0]
                is_dict = isinstance(value, ast.Call) and ast.unparse(value.func) == "dict"
                if is_dict or isinstance(
                    value, ast.Dict | ast.Tuple | ast.List | ast.Name | ast.BinOp
                ):
                    yield value
                    break

    def _assignments(self, line: int) -> Iterator[ast.Assign]:
        return (one for one in self._statements(line) if isinstance(one, ast.Assign))

    def _sees(self, node: ast.AST, names: set[str]) -> bool:
        """Whether each name that the file binds anywhere is bound in a scope around the node."""
        scopes = {up for up in self._up(node) if isinstance(up, _SCOPES)}
        bound: dict[str, bool] = dict.fromkeys(names & {"os"}, False)
        for other in ast.walk(self._tree):
            is_store = isinstance(getattr(other, "ctx", None), ast.Store)
            name = getattr(other, "id", "") if is_store else getattr(other, "arg", "")
            name = (other.asname or other.name) if isinstance(other, ast.alias) else name
            if name in names and not isinstance(other, ast.keyword):
                scope = next(up for up in self._up(other) if isinstance(up, _SCOPES))
                bound[name] = bound.get(name, False) or scope in scopes
        return all(bound.values())

    def _up(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _last_beside(self, load: ast.stmt, resume: ast.If) -> ast.stmt:
        return (
            resume.body[-1]
            if load.lineno <= (resume.body[-1].end_lineno or 0)
            else resume.orelse[-1]
        )

    def _is_elif(self, node: ast.If) -> bool:
        return self._code(node).startswith("elif")

    def _offsets(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        start = self._start_of(node.lineno) + node.col_offset
        return start, self._start_of(node.end_lineno or 0) + (node.end_col_offset or 0)

    def _start_of(self, line: int) -> int:
        return sum(map(len, self._lines[: line - 1]))

    def _code(self, node: ast.expr | ast.stmt) -> str:
        return self._data[slice(*self._offsets(node))].decode()

    def _replacing(self, node: ast.expr, text: str) -> Splice:
        return Splice(*self._offsets(node), text)

    def _indent(self, node: ast.stmt) -> str:
        line = self._lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip())].decode()

    def _before(self, node: ast.stmt, lines: Sequence[str]) -> Splice:
        start = self._start_of(node.lineno)
        return Splice(start, start, "".join(f"{self._indent(node)}{line}\n" for line in lines))

    def _after(self, node: ast.stmt, lines: Sequence[str]) -> Splice:
        """Behind `if x: y`, they have to stay on that line."""
        parent = self._parents[node]
        if getattr(parent, "lineno", 0) == node.lineno:
            end = self._offsets(node)[1]
            return Splice(end, end, "".join(f"; {line}" for line in lines))
        last = node.end_lineno or 0
        end = self._start_of(last) + len(self._lines[last - 1].rstrip(b"\r\n"))
        return Splice(end, end, "".join(f"\n{self._indent(node)}{line}" for line in lines))


def diff(name: str, old: str, new: str) -> str:
    """As `git apply` takes it."""
    old_lines, new_lines = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    lines = difflib.unified_diff(old_lines, new_lines, f"a/{name}", f"b/{name}")
    return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
