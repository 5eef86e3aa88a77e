"""State in ordinary Python: containers, attributes, `state_dict`, arrays and pytrees."""

import argparse
import dataclasses
import enum
import inspect
import itertools
import math
import operator
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping, Set
from functools import partial
from typing import Any

import numpy as np

from weightproof.state import arrays, support
from weightproof.state.support import is_known
from weightproof.state.walk import Place, Turn, Walk

MAX_NUMBERS, MAX_ITEMS, ITEMS_SAMPLED = 10_000, 1000, 32
"""Of a container with more numbers, or with more other items, only the first few are read."""

_VALUES = {"pathlib", "datetime", "decimal", "fractions", "uuid", "re", "numpy"}
"""Packages whose objects are fully described by their `repr`."""


def read(walk: Walk, value: Any, place: Place) -> bool:
    package = support.package_of(type(value))
    if arrays.is_array(value):
        walk.later(Turn.ARRAYS, place, lambda: _array(walk, value, place))
    elif isinstance(value, dict) and id(value) in walk.names:  # It is an optimizer's own group.
        walk.add_link(place, place.path, walk.names[id(value)])
        _container(walk, value, place)
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        visit_attributes(walk, value, place, dict(zip(value._fields, value, strict=True)))
    elif isinstance(value, type | types.ModuleType) or package in support.STATELESS:
        pass
    elif isinstance(value, Mapping | list | tuple | deque | np.ndarray | Set):
        _container(walk, value, place)
    elif isinstance(value, enum.Enum | range | slice | bytearray) or (
        package in _VALUES and " at 0x" not in repr(value)
    ):
        walk.add(place.being("incidental"), arrays.of_text(repr(value)))
    elif inspect.isroutine(value) or isinstance(value, partial):
        _function(walk, value, place)
    elif isinstance(value, Iterator) and not attributes(value):
        return _iterator(walk, value, place)
    else:
        return _object(walk, value, place)
    return True


def attributes(value: object) -> dict[str, Any]:
    """What an object stores. Properties are left alone, since they could change it."""
    found = dict(vars(value)) if type(value).__dictoffset__ else {}
    for base in type(value).__mro__:
        if not is_known(base):  # A default on the class stands for the attribute until that is set.
            found = {
                k: v for k, v in vars(base).items() if arrays.is_scalar(v) and k[:2] != "__"
            } | found
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if inspect.ismemberdescriptor(slot) and hasattr(value, name):
                found[name] = slot.__get__(value)
    return found


def visit_attributes(walk: Walk, owner: object, place: Place, members: Mapping[str, Any]) -> None:
    for name in sorted(members):
        if not name.startswith("__") and (walk.private or not name.startswith("_")):
            assign = None if isinstance(owner, tuple) else partial(setattr, owner, name)
            walk.visit(members[name], place.child(name, attribute=True), assign)


def public(members: Mapping[str, Any]) -> dict[str, Any]:
    return {name: member for name, member in members.items() if not name.startswith("_")}


def _array(walk: Walk, value: Any, place: Place) -> None:
    if id(value) in walk.names:
        return
    if math.prod(value.shape) == 1 and place.role == "held":
        place = place.being("incidental")  # It is as likely a running loss as a counter.
    if isinstance(value, np.memmap):
        walk.unread[place.path] = "it is a file, and is taken for data"
    else:
        walk.add_array(place._replace(thorough=place.thorough and place.role == "held"), value)


def _container(walk: Walk, value: Any, place: Place) -> None:
    """Its length is read too: shortening it in an experiment tells a replay buffer from a log."""

    def shorten(text: str) -> None:
        while len(value) > int(text):
            value.popitem() if isinstance(value, dict) else value.pop()

    can_grow = isinstance(value, list | deque | set | dict)
    if can_grow and walk.private and not place.top and place.role != "declared":
        here = place.at(f"len({place.path})").being("incidental")
        walk.add(here, arrays.of_text(str(len(value))), "length", shorten, about=place.path)
    items = list(itertools.islice(value, MAX_NUMBERS + 1))
    if not isinstance(value, Mapping) and all(map(arrays.is_scalar, items)):
        if len(items) > MAX_NUMBERS:
            walk.unread[place.path] = f"it has more than {MAX_NUMBERS} items"
            return
        if isinstance(value, Set) or len(items) > 4:
            texts = (sorted if isinstance(value, Set) else list)(map(arrays.literal, items))
            here = place if place.role == "declared" else place.being("incidental")
            fingerprint = arrays.of_text(f"[{', '.join(texts)}]")
            walk.add(here, fingerprint, "position" if place.kind == "position" else "value")
            return
    if isinstance(value, Set):
        walk.unread[place.path] = "the members of a set have no order to name them by"
        return
    if len(items) > (MAX_NUMBERS if place.thorough or place.role == "declared" else MAX_ITEMS):
        walk.unread[place.path] = f"only its first {ITEMS_SAMPLED} items are read"
        del items[ITEMS_SAMPLED:]
    (_mapping if isinstance(value, Mapping) else _sequence)(walk, value, items, place)


def _mapping(walk: Walk, value: Any, keys: list[Any], place: Place) -> None:
    # An object or an address as a key means nothing in another run; its position does.
    named = {key if _is_name(key) else f"#{n}": key for n, key in enumerate(keys)}
    for name in sorted(named, key=str):
        assign = partial(operator.setitem, value, named[name])
        walk.visit(value[named[name]], place.child(name), assign)


def _is_name(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_name, key))
    return abs(key) < 1 << 32 if isinstance(key, int) else arrays.is_scalar(key)


def _sequence(walk: Walk, value: Any, items: list[Any], place: Place) -> None:
    for index, item in enumerate(items):
        assign = None if isinstance(value, tuple) else partial(operator.setitem, value, index)
        walk.visit(item, place.child(index), assign)


def _function(walk: Walk, value: Any, place: Place) -> None:
    """A function may be all that holds the model, or an average: it can be a closure."""
    if isinstance(value, partial):
        parts = [("func", value.func), *enumerate(value.args), *value.keywords.items()]
        for key, argument in parts:
            walk.visit(argument, place.child(key))
    elif inspect.ismethod(value):
        walk.visit(value.__self__, place.child("self"))
    elif inspect.isfunction(value) and not is_known(value):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            if cell != types.CellType():
                assign = partial(setattr, cell, "cell_contents")
                walk.visit(cell.cell_contents, place.child(name, attribute=True), assign)


def _iterator(walk: Walk, value: Any, place: Place) -> bool:
    """It is never advanced. Two at different places can yield the same, so its role is weak."""
    place = place if place.top else place.being("incidental")
    if inspect.isgenerator(value):
        variables = value.gi_frame.f_locals.items() if value.gi_frame else ()
        for name, variable in sorted(variables):
            walk.visit(variable, place.child("source" if name == ".0" else name))
    elif (left := operator.length_hint(value, -1)) >= 0:
        walk.add(place, arrays.of_text(f"an iterator with {left} items left"))
    else:
        return False
    return True


def _object(walk: Walk, value: Any, place: Place) -> bool:
    members = attributes(value)
    is_machinery = is_known(type(value)) and not _is_record(value)
    declares = place.role != "incidental" and not place.top and _has_state_dict(value)
    if declares:
        if place.owner != place.path:
            place = walk.own(place, "object", value)
        place = place.owning("held")
        declared = _state_dict(walk, value, place, members)
        members = public(members) if is_machinery else members
        # Where both have a name, the attribute is read, and counts as declared.
        names = declared.keys() & members.keys() if isinstance(declared, Mapping) else ()
        vouched = {name: members.pop(name) for name in names}
        visit_attributes(walk, value, place.owning("declared"), vouched)
        if declared is not None:
            walk.visit(declared, place.owning("declared"))
    elif is_machinery and callable(value) and not place.top:
        return True  # A compiled function or a transform, whose insides are caches.
    visit_attributes(walk, value, place.being("incidental") if is_machinery else place, members)
    return declares or bool(members or type(value).__dictoffset__) or type(value) is object


def _is_record(value: object) -> bool:
    """A library's class that only holds what its user puts in."""
    jax = sys.modules.get("jax")
    pytree = jax is not None and not jax.tree_util.all_leaves([value])
    namespace = isinstance(value, types.SimpleNamespace | argparse.Namespace)
    return pytree or namespace or dataclasses.is_dataclass(value)


def _has_state_dict(value: object) -> bool:
    return callable(getattr(type(value), "state_dict", None))


def _state_dict(walk: Walk, value: Any, place: Place, members: Mapping[str, Any]) -> Any:
    if any(map(_has_state_dict, members.values())):
        # What it passes on from a model or an optimizer is better read there, with names. Nor is
        # it called, since gathering a sharded model is an exchange between the ranks.
        used = getattr(getattr(type(value).state_dict, "__code__", None), "co_names", ())
        own = {name: members[name] for name in used if name in members}
        return {k.lstrip("_"): v for k, v in own.items() if not _has_state_dict(v)}
    try:
        return value.state_dict()
    except Exception as error:  # Its attributes are still read.
        walk.unread[place.path] = f"its state_dict() raised {type(error).__name__}"
        return None
