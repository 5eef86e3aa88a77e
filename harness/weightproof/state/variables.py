"""The variables through which running code reaches its state, and what to call each.

Every frame counts, wherever its code is installed, except those of Python and of the supported
libraries. These say themselves what their trainers hold.
"""

import ctypes
import dis
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from weightproof.state import plain, support
from weightproof.state.support import is_a, is_known

CALLS_FOLLOWED = 3
"""How many functions away from a running one a module's or a class's variable can still be."""
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class Variable(NamedTuple):
    name: str
    value: Any
    access: str
    assign: Callable[[Any], object] | None = None
    thorough: bool = False
    place: str = ""
    """Where it is first assigned, such as `train.py:41`."""
    dormant: bool = False
    """The training loop never mentions it, as with weights that were loaded to start from."""


def running() -> list[FrameType]:
    """Innermost first."""
    return [frame for frame in support.frames() if not is_known(frame)]


def gather(parts: Mapping[str, Any], arguments: Mapping[str, Any]) -> list[Variable]:
    """The first to refer to an object names it. `arguments` come first, and `parts` last."""
    found = {name: Variable(name, value, name, thorough=True) for name, value in arguments.items()}
    frames = running()
    for scope, variable in (*_local(frames), *_global(frames), *_static(frames)):
        if (there := found.get(variable.name)) is None:
            found[variable.name] = variable
        elif there.value is variable.value:
            found[variable.name] = there._replace(place=there.place or variable.place)
        else:
            name = f"{scope}.{variable.name}"
            found.setdefault(name, variable._replace(name=name))
    for name, value in parts.items():
        if value is not None and not any(value is other.value for other in found.values()):
            name = f"{name}_" if name in found else name
            found[name] = Variable(name, value, name, thorough=True)
    return _without_submodules(list(found.values()))


def place_of(code: CodeType, line: int | None) -> str:
    return f"{os.path.basename(code.co_filename)}:{line}"


def _local(frames: Sequence[FrameType]) -> Iterator[tuple[str, Variable]]:
    loops = [_in_loop(frame.f_code, frame.f_lasti) for frame in frames]
    for depth, frame in enumerate(frames):
        scope, places = frame.f_code.co_name.strip("<>"), _assignments(frame.f_code)
        is_one_pass = not loops[depth] and any(loops[depth:])
        for name, value in list(frame.f_locals.items()):
            if name == "self":
                for key, member in _members(value).items():
                    assign = partial(setattr, value, key)
                    yield name, Variable(key.lstrip("_"), member, f"self.{key}", assign)
            elif _is_data(name, value):
                assign = partial(_assign_local, frame, name)
                dormant = not (is_one_pass or name in loops[depth])
                yield (
                    scope,
                    Variable(name, value, name, assign, False, places.get(name, ""), dormant),
                )


def _members(itself: object) -> dict[str, Any]:
    """A model is read as a whole, under the name that it has elsewhere."""
    is_model = is_a(itself, "torch.nn", "Module") or is_a(itself, "keras", "Layer")
    return {} if is_model else plain.attributes(itself)


def running_model() -> Any:
    """The outermost model whose method is running, since no variable may lead to it."""
    selves = (frame.f_locals.get("self") for frame in reversed(running()))
    return next((one for one in selves if is_a(one, "torch.nn", "Module")), None)


def _global(frames: Sequence[FrameType]) -> Iterator[tuple[str, Variable]]:
    for namespace in {id(frame.f_globals): frame.f_globals for frame in frames}.values():
        for name, value in list(namespace.items()):
            if _is_data(name, value):
                assign = partial(namespace.__setitem__, name)
                yield str(namespace.get("__name__")), Variable(name, value, name, assign)


def _is_data(name: str, value: object) -> bool:
    is_code = isinstance(value, type | ModuleType) or (
        type(value) is FunctionType and not value.__closure__
    )
    return not (is_code or name.startswith("__"))


def _assign_local(frame: FrameType, name: str, value: object) -> None:
    frame.f_locals[name] = value
    if sys.version_info < (3, 13):  # Until then, f_locals is a copy.
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)


def _static(frames: Sequence[FrameType]) -> Iterator[tuple[str, Variable]]:
    """The variables of other modules and of classes, as far as the running code leads to them."""
    for frame in frames:
        itself: Any = frame.f_locals.get("self")
        module = sys.modules.get(frame.f_globals.get("__name__", ""))
        for holder, key in _mentioned(frame.f_code, module, itself.__class__):
            if key in vars(holder) and vars(holder) is not frame.f_globals:
                name = f"{holder.__name__.rpartition('.')[2]}.{key}"
                assign = partial(setattr, holder, key)
                yield holder.__name__, Variable(name, vars(holder)[key], name, assign)


@cache
def _mentioned(code: CodeType, module: ModuleType | None, kind: Any) -> list[tuple[Any, str]]:
    """Each module or class, with the name of a variable in it that this code may come to use."""
    found: dict[tuple[Any, str], None] = {}
    seen, level = {code}, [(code, [module, kind])]
    for _ in range(CALLS_FOLLOWED + 1):
        level, current = [], level
        for code, holders in current:
            for holder in holders:  # The list grows by the modules and classes that are named.
                if holder is None or is_known(holder):
                    continue
                names = vars(holder) if isinstance(holder, type) else _names(code)
                for name in [name for name in names if name in vars(holder)]:
                    value = vars(holder)[name]
                    value = getattr(value, "__func__", value) if _is_wrapper(value) else value
                    if isinstance(value, type | ModuleType):
                        holders += [] if any(value is h for h in holders) else [value]
                    elif type(value) is FunctionType and value.__code__ not in seen:
                        seen.add(value.__code__)
                        level.append((value.__code__, [sys.modules.get(value.__module__)]))
                    elif _is_data(name, value) and not hasattr(type(value), "__get__"):
                        found[holder, name] = None
    return list(found)


def _is_wrapper(value: object) -> bool:
    return isinstance(value, staticmethod | classmethod)


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *code.co_freevars, *(name for one in inner for name in _names(one))]


@cache
def _in_loop(code: CodeType, offset: int) -> frozenset[str]:
    """The names that the loops around an instruction mention, or that a function in `code` does."""
    instructions = list(dis.get_instructions(code))
    jumps = [(one.argval, one.offset) for one in instructions if one.opcode in _JUMPS]
    loops = [(start, end) for start, end in jumps if start <= offset <= end]
    inside = [one.argval for one in instructions if any(a <= one.offset <= b for a, b in loops)]
    inner = [_names(one) for one in code.co_consts if isinstance(one, CodeType) and loops]
    groups = (one if isinstance(one, tuple | list) else [one] for one in (*inside, *inner))
    return frozenset(name for group in groups for name in group if isinstance(name, str))


@cache
def _assignments(code: CodeType) -> dict[str, str]:
    places: dict[str, str] = {}
    starts, line = dict(dis.findlinestarts(code)), None
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset, line)
        if instruction.opname.startswith("STORE_") and instruction.opname != "STORE_ATTR":
            places.setdefault(instruction.argval, place_of(code, line))
    return places


def _without_submodules(found: list[Variable]) -> list[Variable]:
    """A model that another holds is read there, such as the one that a parallel wrapper wraps."""
    models = [one.value for one in found if is_a(one.value, "torch.nn", "Module")]
    inner = {id(part) for model in models for part in model.modules() if part is not model}
    return [variable for variable in found if id(variable.value) not in inner]
