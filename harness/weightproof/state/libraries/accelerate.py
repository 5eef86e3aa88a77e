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
    return (
        f"if the checkpoint is written by save_state, call register_for_checkpointing("
        f"{lost.owner.access}) before load_state. Otherwise "
    ) + lost.lines(
        f"{lost.owner.access}.state_dict()", f"{lost.owner.access}.load_state_dict(saved)"
    )


SUPPORT = Support(_read, remedy=_remedy)
