"""Lightning's Trainer and its callbacks."""

from types import FrameType
from typing import Any

from weightproof.state import plain, randomness
from weightproof.state.support import Lost, Support, by_class, is_a, is_known
from weightproof.state.walk import Place, Walk


def parts(trainer: Any, model: Any) -> dict[str, Any]:
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    found = {"model": model, "scaler": getattr(trainer.precision_plugin, "scaler", None)}
    for kind, members in (("optimizer", trainer.optimizers), ("scheduler", schedulers)):
        found |= {f"{kind}{number or ''}": member for number, member in enumerate(members)}
    return found


def _is(value: object, *names: str) -> bool:
    return is_a(value, "lightning.pytorch", *names) or is_a(value, "pytorch_lightning", *names)


def _read(walk: Walk, value: Any, place: Place) -> bool:
    """A checkpoint callback's state is about files, and is written before it is final."""
    if _is(value, "Trainer", "callbacks.Checkpoint", "callbacks.ProgressBar", "callbacks.Timer"):
        return True
    return _is(value, "Callback") and plain.read(walk, value, walk.own(place, "callback", value))


def _trainer(frame: FrameType) -> tuple[dict[str, Any], dict[str, Any]] | None:
    trainer: Any = frame.f_locals.get("self") if frame.f_code.co_name == "fit" else None
    if not _is(trainer, "Trainer"):
        return None
    callbacks = [one for one in trainer.callbacks if one.state_dict() or not is_known(type(one))]
    return parts(trainer, trainer.lightning_module), by_class(callbacks)


def _remedy(lost: Lost) -> str | None:
    leaf = lost.leaves[0]
    if lost.owner and lost.owner.kind == "callback":
        return f"give the callback a state_dict whose dict has {leaf.path}, and a load_state_dict"
    if leaf.variable == randomness.GLOBAL:
        return (
            f"in the LightningModule, add the state of {leaf.component} to the checkpoint in "
            "on_save_checkpoint, and set it in on_load_checkpoint"
        )
    return None


_POSITION = "save at the ends of epochs, or use torchdata's StatefulDataLoader"
SUPPORT = Support(_read, trainer=_trainer, remedy=_remedy, position=_POSITION)
