"""Flax NNX, with Optax's further optimizers as its catalogue."""

import contextlib
import copy  # noqa: F401
import inspect
import os
import tempfile
from typing import Any, Dict, List

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from weightproof.adapters.flax.runtime.meshes import place  # noqa: F401
from weightproof.adapters.flax.runtime.models import Net  # noqa: F401
from weightproof.adapters.flax.runtime.saving import SAVERS, finish
from weightproof.adapters.flax.runtime.training import infer, transformation  # noqa: F401
from weightproof.adapters.runtime.defaults import versions_of
from weightproof.adapters.runtime.repairs import REPAIRS_IN_USE
from weightproof.adapters.runtime.signatures import options

TRACED_WITH: List[Dict[str, Any]] = []


def versions() -> Dict[str, str]:
    found = versions_of("flax", "optax", "orbax.checkpoint", "jax", "numpy")
    return {name.replace(".", "-"): version for name, version in found.items()}


def missing() -> List[str]:
    lacking = [] if hasattr(nnx, "EMA") else ["optimizer.ema", "optimizer.ema_from_zero"]
    copies_arrays = "arrays" in inspect.signature(nnx.clone).parameters
    return lacking if copies_arrays else [*lacking, "route=clone_arrays"]


def reset() -> None:
    # The last program may have failed in the middle of a save.
    with contextlib.suppress(Exception):
        finish()
    SAVERS.clear()
    if TRACED_WITH != REPAIRS_IN_USE:  # A step that was traced holds the code of that time.
        transformation.cache_clear()
        TRACED_WITH[:] = REPAIRS_IN_USE


def compile_quickly(quickly: bool) -> None:
    jax.config.update("jax_disable_most_optimizations", quickly)
    jax.config.update("jax_compilation_cache_dir", os.path.join(tempfile.gettempdir(), "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)


def try_algorithm(make: Any) -> None:
    def update(rate: Any, weights: Any) -> Any:
        return make(rate).update(weights, make(rate).init(weights), weights)

    jax.eval_shape(update, 0.1, {"kernel": jnp.zeros((4, 4))})


def catalogue() -> Dict[str, Any]:
    """A kind is the name of Optax's function, with a capital letter."""
    algorithms: List[Dict[str, Any]] = []
    left_out: List[str] = []
    for name, make in inspect.getmembers(optax, inspect.isfunction):
        if next(iter(inspect.signature(make).parameters), "") != "learning_rate" or "scale" in name:
            continue
        try:
            try_algorithm(make)
        except Exception as error:
            left_out.append(f"{name}: {type(error).__name__}")
            continue
        usual = options(make, {"learning_rate": None})
        algorithms.append({"kind": name.capitalize(), "arguments": {}, "options": usual})
    return {"algorithms": algorithms, "left_out": left_out}
