"""Making a script shorter without changing what it does."""

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from weightproof.targets.short.layout import WIDTH

HOLDER = "run"
"""The namespace in which an adapter keeps the model, the optimizer and their like."""
KEPT = ("got", "expected", "before", "folder", "model")
"""These variables stay, because they say what the script is about."""
_WITHOUT_EFFECT = ("item", "float", "function", "rand", "RandomState", "uniform", "astype")
_RUN_LATER = (ast.Lambda, ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.IfExp, ast.BoolOp)

Block = list[ast.stmt]


def tidy(tree: ast.Module) -> None:
    drop_annotations(tree)
    before = ""
    while before != (before := ast.unparse(ast.fix_missing_locations(tree))):
        _drop_unread_attributes(tree, before)
        for block, later in list(_blocks(tree.body, [])):
            _drop_temporaries(block, later, tree)
        _write_out_functions(tree)
        _open_holder(tree)
    tree.body = ast.parse(re.sub(r"lambda ([\w, ]+): (\w+)\(\1\)", r"\2", before)).body


def drop_annotations(tree: ast.Module) -> None:
    """Of each docstring, only the first line stays."""
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
            node.body[0] = ast.Expr(ast.Constant(text.partition("\n")[0]))
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                ast.Assign([s.target], s.value) if isinstance(s, ast.AnnAssign) and s.value else s
                for s in body
            ]


def _blocks(body: Block, later: Block) -> Iterator[tuple[Block, Block]]:
    """Each list of statements outside any loop, with the statements that run after it."""
    yield body, later
    for index, statement in enumerate(body):
        if isinstance(statement, ast.FunctionDef):
            yield from _blocks(statement.body, [])
        elif isinstance(statement, ast.Try | ast.With):
            yield from _blocks(statement.body, [*body[index + 1 :], *later])


def _uses(node: ast.AST, name: str, context: type = ast.Load) -> list[ast.Name]:
    """Inside a function, a variable of its own is another variable."""
    if isinstance(node, ast.FunctionDef) and name in _own_variables(node):
        return []
    if isinstance(node, ast.Name):
        return [node] if node.id == name and isinstance(node.ctx, context) else []
    return [use for child in ast.iter_child_nodes(node) for use in _uses(child, name, context)]


def _own_variables(function: ast.FunctionDef) -> set[str]:
    names = (n for n in ast.walk(function) if isinstance(n, ast.Name))
    stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return stored | {parameter.arg for parameter in function.args.args}


def _readers(name: str, statements: Block, tree: ast.Module) -> Block:
    """The statement of each read of a variable until it is assigned again, and of any function."""
    found: Block = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and _uses(node, name)
        if not any(statement in ast.walk(node) for statement in statements[:1])
    ]
    found += [ast.Expr(n) for n in ast.walk(tree) if isinstance(n, ast.Lambda) and _uses(n, name)]
    for statement in statements:
        adds_to_it = isinstance(statement, ast.AugAssign) and _uses(statement, name, ast.Store)
        found += [statement] * len(_uses(statement, name) + (adds_to_it or []))
        if isinstance(statement, ast.Assign) and _uses(statement, name, ast.Store):
            break
    return found


def _replaced(node: ast.AST, replacements: Mapping[ast.AST, ast.expr]) -> ast.AST:
    """A copy. `deepcopy` takes what its memo holds for a node as that node's copy."""
    return copy.deepcopy(node, {id(old): new for old, new in replacements.items()})


def _comes_first(part: ast.expr, statement: ast.stmt) -> bool:
    """Whether a simple statement evaluates this part exactly once, and before any call."""
    if isinstance(statement, ast.For):
        return statement.iter is part
    if not isinstance(statement, ast.Expr | ast.Assign | ast.Return) or statement.value is None:
        return False
    node: ast.AST = statement.value
    while node is not part and not isinstance(node, _RUN_LATER):
        for child in ast.iter_child_nodes(node):
            if part in ast.walk(child):
                node = child
                break
            if _has_effect(child):
                return False
        else:
            return False
    return node is part


def _has_effect(node: ast.AST) -> bool:
    called = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else None
    inner = () if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)
    return called not in (None, *_WITHOUT_EFFECT) or any(map(_has_effect, inner))


def _is_constructor(value: ast.expr) -> bool:
    """A call of a class that depends on no variable, and so means the same further down."""
    names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    called = ast.unparse(value.func).rpartition(".")[2] if isinstance(value, ast.Call) else ""
    return called[:1].isupper() and names <= {"keras", "nn", "torch"}


def _drop_temporaries(block: Block, later: Block, tree: ast.Module) -> None:
    """Drop variables that nothing reads, and compute a value where it is used, if that is once."""
    for index, statement in reversed(list(enumerate(block))):
        match statement:
            case ast.Expr(ast.Call(ast.Name("float"), [inner])):
                block[index] = ast.Expr(inner)
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(value) if not _has_effect(value):
                del block[index]
            case ast.Assign([target], value) if ast.unparse(target) == ast.unparse(value):
                del block[index]
            case ast.Assign([ast.Tuple(parts)], value) if all(type(p) is ast.Name for p in parts):
                after = [*block[index + 1 :], *later]
                if not any(_readers(ast.unparse(part), after, tree) for part in parts):
                    block[index] = ast.Expr(value)
            case ast.Assign([ast.Name(name)], value) if name not in KEPT:
                readers = _readers(name, [*block[index + 1 :], *later], tree)
                if not readers:
                    block[index] = ast.Expr(value)
                elif len(readers) == 1 and readers[0] in block[index + 1 :]:
                    _move_value(block, index, name, value, block.index(readers[0]))


def _move_value(block: Block, index: int, name: str, value: ast.expr, to: int) -> None:
    receivers = [n.value for n in ast.walk(block[to]) if isinstance(n, ast.Attribute)]
    for use in _uses(block[to], name):
        if _is_constructor(value) and use in receivers:
            return
        if _is_constructor(value) or (to == index + 1 and _comes_first(use, block[to])):
            merged = _replaced(block[to], {use: value})
            first, *more = ast.unparse(ast.fix_missing_locations(merged)).splitlines()
            is_once = not more or getattr(block[to], "iter", None) is use
            if isinstance(merged, ast.stmt) and len(first) <= WIDTH - 4 and is_once:
                block[to] = merged
                del block[index]


def _drop_unread_attributes(tree: ast.Module, source: str) -> None:
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    read = {node.attr for node in attributes if isinstance(node.ctx, ast.Load)}
    read |= set(re.findall(r"'(\w+)'", source))

    def is_unread(statement: ast.stmt) -> bool:
        found = re.match(rf"{HOLDER}\.(\w+) \+?= ", ast.unparse(statement))
        return found is not None and found[1] not in read

    # Any other object that holds a value may be saved or copied with it.
    if f"{HOLDER} = SimpleNamespace(" in source and "vars(" not in source:
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [statement for statement in body if not is_unread(statement)] or body


def _write_out_functions(tree: ast.Module) -> None:
    """Drop a function that nothing calls, and put the body of one in the place of its only call."""
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    definitions = Counter(function.name for function in functions)
    for function in (function for function in functions if not function.decorator_list):
        uses = _uses(tree, function.name)
        is_trivial = len(function.body) == 1 and bool(
            re.fullmatch(r"[\w.]+ = .*|return \w+\([\w, ]*\)", ast.unparse(function.body[0]))
        )
        if definitions[function.name] == 1 and uses and (len(uses) == 1 or is_trivial):
            _write_out(function, uses[0], tree)
        if not _uses(tree, function.name):
            tree.body.remove(function)
        elif _result_is_unused(function, tree):
            function.body.pop()


def _result_is_unused(function: ast.FunctionDef, tree: ast.Module) -> bool:
    calls = [getattr(n.value, "func", None) for n in ast.walk(tree) if isinstance(n, ast.Expr)]
    *others, last = function.body
    is_idle = isinstance(last, ast.Return) and bool(others) and not _has_effect(last)
    return is_idle and all(use in calls for use in _uses(tree, function.name))


def _write_out(function: ast.FunctionDef, use: ast.Name, tree: ast.Module) -> None:
    call = next((n for n in ast.walk(tree) if isinstance(n, ast.Call) and n.func is use), None)
    if call is None or (bound := _body_for(function, call)) is None:
        return
    body, result = bound
    changed = {n.id for s in body for n in ast.walk(s) if isinstance(n, ast.Name)}
    changed = {name for name in changed if any(_uses(s, name, ast.Store) for s in body)}
    for block, later in list(_blocks(tree.body, [])):
        for index, statement in enumerate(block):
            if _comes_first(call, statement):
                rest = _replaced(statement, {call: ast.Constant(None)})
                assert isinstance(rest, ast.stmt)
                after = [rest, *block[index + 1 :], *later]
                if not any(_readers(name, after, tree) for name in changed):
                    ending = _replaced(statement, {call: result})
                    assert isinstance(ending, ast.stmt)
                    block[index : index + 1] = [*body, ending]
                return


def _body_for(function: ast.FunctionDef, call: ast.Call) -> tuple[Block, ast.expr] | None:
    """The statements and the result of one call. `None` if it may return early."""
    body = copy.deepcopy(function.body[bool(ast.get_docstring(function)) :])
    result = getattr(body.pop(), "value", None) if isinstance(body[-1], ast.Return) else None
    whole = ast.Module([*body, ast.Expr(result or ast.Constant(None))], [])
    signature, names = function.args, [parameter.arg for parameter in function.args.args]
    leaves_early = any(isinstance(n, ast.Return | ast.Yield) for n in ast.walk(whole))
    if leaves_early or signature.vararg or signature.kwarg or signature.kwonlyargs:
        return None
    arguments = dict(zip(reversed(names), reversed(signature.defaults), strict=False))
    arguments |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    first: Block = []
    for index, argument in enumerate(call.args):
        if isinstance(argument, ast.Starred):
            unpacked = [name for name in names[index:] if name not in arguments]
            first += ast.parse(f"{', '.join(unpacked)} = {ast.unparse(argument.value)}").body
        else:
            arguments[names[index]] = argument
    replacements: dict[ast.AST, ast.expr] = {}
    for name, value in arguments.items():
        is_fixed = isinstance(value, ast.Constant) or (
            isinstance(value, ast.Name) and not _uses(whole, value.id, ast.Store)
        )
        if is_fixed and not _uses(whole, name, ast.Store):
            replacements |= dict.fromkeys(_uses(whole, name), value)
        elif ast.unparse(value) != name:
            first += ast.parse(f"{name} = {ast.unparse(value)}").body
    *body, last = _Settling().visit(ast.parse(ast.unparse(_replaced(whole, replacements)))).body
    assert isinstance(last, ast.Expr)
    return [*first, *body], last.value


class _Settling(ast.NodeTransformer):
    """Takes the branch that a constant chooses."""

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST | Block:
        self.generic_visit(node)
        if isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        return node

    visit_IfExp = visit_If


def _open_holder(tree: ast.Module) -> None:
    """`run.model` becomes `model`, if the namespace is only ever used for its attributes."""
    source = ast.unparse(ast.fix_missing_locations(tree))
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    assigns = (re.search(rf"{HOLDER}\.\w+ [-+]?= ", ast.unparse(f)) for f in functions)
    if f"{HOLDER} = SimpleNamespace(" not in source or any(assigns):
        return
    for function in functions:
        source = re.sub(rf"\b{function.name}\({HOLDER}\b(?!\.)(, )?", f"{function.name}(", source)
    source = re.sub(rf"{HOLDER} = SimpleNamespace\(model=(.*)\)", rf"{HOLDER}.model = \1", source)
    opened = ast.parse(re.sub(rf"(?<![\w.]){HOLDER}\.(?=\w)", "", source))
    # A variable of the same name is no obstacle if it is what the attribute is set to.
    names = {n for n in re.findall(rf"\b{HOLDER}\.(\w+)", source) if f".{n} = {n}\n" not in source}
    taken = {function.name for function in functions}
    clashes = names & taken or any(_uses(tree, name, ast.Store) for name in names)
    if not (clashes or _uses(opened, HOLDER)):
        tree.body = opened.body
