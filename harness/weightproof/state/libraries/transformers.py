"""The Hugging Face Trainer and its callbacks."""

from types import FrameType
from typing import Any

from weightproof.state import plain
from weightproof.state.support import Lost, Support, by_class, is_a, is_known
from weightproof.state.walk import Place, Walk


def _read(walk: Walk, value: Any, place: Place) -> bool:
    if is_a(value, "transformers.trainer_callback", "TrainerCallback"):
        return plain.read(walk, value, walk.own(place, "callback", value))
    if is_a(value, "transformers.trainer", "Trainer"):
        # A subclass may keep an average. What the Trainer itself holds is named by `_trainer`.
        members = {} if is_known(type(value)) else vars(value)
        plain.visit_attributes(walk, value, place, members)
        return True
    return is_a(value, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase") or is_a(
        value, "transformers.configuration_utils", "PretrainedConfig"
    )


def _trainer(frame: FrameType) -> tuple[dict[str, Any], dict[str, Any]] | None:
    trainer = frame.f_locals.get("self") if frame.f_code.co_name == "train" else None
    if trainer is None or not is_a(trainer, "transformers.trainer", "Trainer"):
        return None
    parts = {"model": trainer.model, "optimizer": trainer.optimizer}
    parts |= {"scheduler": trainer.lr_scheduler, "scaler": trainer.accelerator.scaler}
    callbacks = trainer.callback_handler.callbacks
    return parts, by_class([c for c in callbacks if hasattr(c, "state") or not is_known(type(c))])


def _remedy(lost: Lost) -> str | None:
    if lost.owner is None or lost.owner.kind != "callback":
        return None
    return (
        "set restore_callback_states_from_checkpoint=True. A callback of your own also has to "
        "implement ExportableState"
    )


_POSITION = "with the Trainer, leave ignore_data_skip=False"
SUPPORT = Support(_read, trainer=_trainer, remedy=_remedy, position=_POSITION)
