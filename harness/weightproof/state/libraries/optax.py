"""Optax's states."""

from typing import Any

from weightproof.state import arrays
from weightproof.state.support import Support
from weightproof.state.walk import Place, Walk


def _read(walk: Walk, value: Any, place: Place) -> bool:
    """Its states are named tuples, in which an array without dimensions is a counter."""
    if not (isinstance(value, tuple) and hasattr(value, "_fields") and place.role == "held"):
        return False
    for name, member in sorted(zip(value._fields, value, strict=True)):
        child = place.child(name, attribute=True)
        is_counter = arrays.is_array(member) and not member.ndim
        walk.visit(member, child.being("declared") if is_counter else child)
    return True


SUPPORT = Support(_read)
