"""Random generators: those of Python and NumPy, and the global ones of every library."""

import json
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from weightproof.state import arrays, support
from weightproof.state.support import Lost
from weightproof.state.walk import Place, Walk

GLOBAL = "random"
"""The variable that the global generators count as parts of."""


def is_generator(value: object) -> bool:
    ours = random.Random | np.random.Generator | np.random.RandomState
    return isinstance(value, ours) or support.is_a(value, "torch", "Generator")


def read(walk: Walk, value: Any, place: Place) -> bool:
    """A generator is changed by moving it on, in a way that depends on where it stood."""
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        add(walk, place, value, np.array(value.getstate()[1]), lambda: value.seed(value.random()))
        _add_detail(walk, place, "gauss_next", value.getstate()[2])
    elif isinstance(value, np.random.Generator):
        add(walk, place, value, value.bit_generator.state, partial(value.bytes, 40))
        seeds = getattr(value.bit_generator, "seed_seq", None)
        _add_detail(walk, place, "spawned", getattr(seeds, "n_children_spawned", 0))
    elif isinstance(value, np.random.BitGenerator):
        add(walk, place, value, value.state, partial(value.random_raw, 5))
    elif isinstance(value, np.random.SeedSequence):
        state = [str(value.entropy), value.n_children_spawned]
        add(walk, place, value, state, partial(value.spawn, 1))
    elif isinstance(value, np.random.RandomState):
        add(walk, place, value, value.get_state(legacy=False), partial(value.bytes, 40))
    else:
        return False
    return True


def add(
    walk: Walk, place: Place, source: object, state: Any, move_on: Callable[[], object]
) -> None:
    if isinstance(state, np.ndarray):
        data = state.tobytes()
    else:
        data = json.dumps(state, default=lambda array: array.tobytes().hex()).encode()
    if place.kind != "random":  # Otherwise it is one of several that make up a component.
        place = place.owning("held")
    place = walk.own(place, "generator", source, support.package_of(type(source)))
    walk.add(place.being("held"), arrays.of_generator(data), "random", lambda _: move_on())


def visit_global(walk: Walk) -> None:
    sources = {
        "python": getattr(random.random, "__self__", None),
        "numpy": getattr(np.random.rand, "__self__", None),
    }
    for library in support.imported():
        sources |= library.generators()
    for name, source in sources.items():
        if source is not None:
            walk.visit(source, Place(f"{GLOBAL}.{name}", f"{GLOBAL}.{name}", "held", GLOBAL))


def seed_global(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for library in support.imported():
        library.seed(seed)


def remedy(lost: Lost) -> str | None:
    """NumPy's states are given as lists, since `torch.load` refuses NumPy's arrays by default."""
    if lost.owner is None or lost.owner.kind != "generator":
        return None
    source = lost.owner.access
    match lost.owner.type:
        case "Random":
            source = source or "random"
            return lost.lines(f"{source}.getstate()", f"{source}.setstate(saved)")
        case "RandomState":
            source = source or "np.random"
            state = f"[np.asarray(part).tolist() for part in {source}.get_state()]"
            return lost.lines(state, f"{source}.set_state(tuple(saved))")
        case "Generator" if lost.owner.library == "numpy":
            state = f"{source}.bit_generator.state"
            return lost.lines(state, f"{state} = saved")
    return None


def _add_detail(walk: Walk, place: Place, name: str, value: object) -> None:
    """A part of a generator's state that is usually unset."""
    if value:
        here = place.owning("declared").at(f"{place.path}.{name}")
        walk.add(here, arrays.of_text(repr(value)))
