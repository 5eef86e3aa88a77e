"""Flax NNX. Its variables are plain objects that hold an array; its random streams are not."""

from typing import Any

from weightproof.state import arrays, randomness
from weightproof.state.libraries import jax
from weightproof.state.support import Announcer, Lost, Support, is_a
from weightproof.state.walk import Place, Walk


def _read(walk: Walk, value: Any, place: Place) -> bool:
    if not is_a(value, "flax.nnx", "RngStream"):
        return False

    def move_on() -> None:
        value.count[...] = value.count[...] + 1

    state = [arrays.on_host(variable[...])[0] for variable in (value.key, value.count)]
    randomness.add(walk, place, value, state, move_on)
    return True


def _observe(flax: Any, steps: Announcer) -> None:
    steps.after_import("flax.nnx", lambda nnx: setattr(nnx, "jit", jax.observed(nnx.jit, steps)))


def _remedy(lost: Lost) -> str:
    return "save and restore nnx.state(model) whole, or add nnx.RngState to its filter"


SUPPORT = Support(_read, observe=_observe, remedy=_remedy)
