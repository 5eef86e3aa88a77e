"""accelerate, whose Accelerator saves what has been registered with it."""

from typing import Any

from weightproof.state.support import Lost, Support, is_a
from weightproof.state.walk import Place, Walk


def _read(walk: Walk, value: Any, place: Place) -> bool:
    if not is_a(value, "accelerate.accelerator", "Accelerator"):
        return False
    walk.own(place, "saver", value, "accelerate")
    walk.visit(value.scaler, place.child("scaler", attribute=True)._replace(path="scaler"))
    return True


def _remedy(lost: Lost) -> str | None:
    if lost.owner is None or lost.owner.kind not in ("average", "scheduler", "object"):
        return None
    name = lost.owner.access
    otherwise = lost.lines(f"{name}.state_dict()", f"{name}.load_state_dict(saved)")
    registering = f"call accelerator.register_for_checkpointing({name}) before load_state"
    return f"if save_state writes the checkpoint, {registering}. Otherwise {otherwise}"


SUPPORT = Support(_read, remedy=_remedy)
