"""Keras 3, on the backend that the environment names."""

import contextlib  # noqa: F401
import copy  # noqa: F401
import importlib.util
import inspect
import pickle  # noqa: F401
from typing import Any, Dict, List

import keras

from weightproof.adapters.keras.runtime.assemblies import assemblies  # noqa: F401
from weightproof.adapters.keras.runtime.callback_usages import usage_monitored_metrics  # noqa: F401
from weightproof.adapters.keras.runtime.catalogue import catalogue  # noqa: F401
from weightproof.adapters.keras.runtime.config_usages import usage_own_functions  # noqa: F401
from weightproof.adapters.keras.runtime.layer_usages import usage_containers  # noqa: F401
from weightproof.adapters.keras.runtime.monitoring import course_of_fit  # noqa: F401
from weightproof.adapters.keras.runtime.saving_usages import usage_partial_load  # noqa: F401
from weightproof.adapters.keras.runtime.shelf import spare_parts  # noqa: F401
from weightproof.adapters.keras.runtime.users import user_layers  # noqa: F401
from weightproof.adapters.runtime.defaults import versions_of


def versions() -> Dict[str, str]:
    return versions_of("keras", keras.backend.backend(), "numpy")


def takes(function: Any, parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def missing() -> List[str]:
    """The words that this release is too old for."""
    there = {
        "layer.lora": hasattr(keras.layers.Dense, "enable_lora"),
        "route=state_tree": hasattr(keras.Model, "get_state_tree")
        and takes(keras.Model.get_state_tree, "value_format"),
        "route=shards": takes(keras.Model.save_weights, "max_shard_size"),
        "route=shared_clone": takes(keras.models.clone_model, "recursive"),
        "callback.double_checkpoint": takes(keras.callbacks.BackupAndRestore, "double_checkpoint"),
        "optimizer.accumulation": hasattr(keras.optimizers.SGD(), "gradient_accumulation_steps"),
    }
    for word in ("swap_ema", "callback=swap_ema", "callback=swap_ema_on_epoch"):
        there[word] = hasattr(keras.callbacks, "SwapEMAWeights")
    # The lookup layers need TensorFlow on every backend.
    for word in ("usage=adapted_layers", "usage=feature_space"):
        there[word] = importlib.util.find_spec("tensorflow") is not None
    for word in ("usage=several_optimizers", "usage=callbacks_on_several_optimizers"):
        there[word] = hasattr(keras.optimizers, "MultiOptimizer")
    return [word for word, present in there.items() if not present]


def reset() -> None:
    quick = {"free_memory": False} if takes(keras.backend.clear_session, "free_memory") else {}
    keras.backend.clear_session(**quick)
    keras.config.disable_traceback_filtering()  # It hides the frame in which an error arose.
