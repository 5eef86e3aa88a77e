"""The ways into a run: an object that the user hands over, variables, or what a step gave."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from weightproof.state import plain, randomness, support, variables
from weightproof.state.variables import Variable
from weightproof.state.walk import Place, Turn, Walk

_POSITIONS = ("batch", "epoch", "global_step")
"""The outputs by which a step says where in its data it is."""


class Discovery(NamedTuple):
    ignore: Sequence[str] = ()
    readers: Mapping[type, Callable[[Any], Any]] = {}

    def of_run(self, run: Any) -> Walk:
        walk = Walk(_read, *self)
        walk.visit(run, Place("run", "run", "held", access="run", top=True))
        randomness.visit_global(walk)
        return walk.finish()

    def of_variables(
        self, found: Sequence[Variable], called: Mapping[str, Any], familiar: Container[str]
    ) -> Walk:
        """What was `called` is read under those names if nothing else leads to it."""
        walk = Walk(_read, *self, familiar)
        randomness.visit_global(walk)
        for name, value, access, assign, thorough, *_ in found:
            place = Place(name, name, "held", name, access, thorough=thorough, depth=1)
            walk.visit(value, place, assign)
        for name, value in called.items():
            name = f"{name}_" if any(name == variable.name for variable in found) else name
            place = Place(name, name, "held", name, name, depth=1)
            walk.later(Turn.OBJECTS_WITHOUT_A_NAME, place, partial(walk.visit, value, place))
        return walk.finish()

    def of_generators(self) -> dict[str, str]:
        """The states of the global generators, and of those that running code has a name for."""
        walk = Walk(_read, *self)
        randomness.visit_global(walk)
        for frame in variables.running():
            for name, value in list(frame.f_locals.items()):
                if randomness.is_generator(value):
                    walk.visit(value, Place(name, name, "held"))
        return {path: leaf.value for path, leaf in walk.finish().state.items()}

    def of_output(self, value: Any) -> Walk:
        walk = Walk(_read, *self, private=False)
        place = Place("output", "output", "declared", sealed=True)
        if type(value) is dict:
            for name in (name for name in _POSITIONS if name in value):
                walk.visit(value[name], place.child(name)._replace(kind="position"))
            value = {name: member for name, member in value.items() if name not in _POSITIONS}
        walk.visit(value, place)
        return walk.finish()


def _read(walk: Walk, value: Any, place: Place) -> bool:
    return (
        randomness.read(walk, value, place)
        or any(library.read(walk, value, place) for library in support.of_value(value))
        or plain.read(walk, value, place)
    )
