"""A user's Optax transformation, on the parameters of one small layer."""

import copy  # noqa: F401
import inspect
import tempfile  # noqa: F401
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp  # noqa: F401
from flax import serialization  # noqa: F401

from weightproof.adapters.runtime.defaults import versions_of
from weightproof.models.runtime.leaves import leaf_of
from weightproof.models.runtime.own import own_maker

BUILD = """\
params = {{"kernel": jax.random.normal(jax.random.key(seed), (4, 4)), "bias": jnp.ones(4)}}
optimizer = {made}
return {{"optimizer": optimizer, "state": {{"params": params, "slots": optimizer.init(params)}}}}"""
ROUTES = {
    "orbax": (
        "with ocp.StandardCheckpointer() as saver:\n    saver.save({place}, model['state'])",
        "model = build(seed=1)\n"
        "model['state'] = ocp.StandardCheckpointer().restore({place}, model['state'])",
    ),
    "msgpack": (
        "saved = serialization.to_bytes(model['state'])",
        "model = build(seed=1)\nmodel['state'] = serialization.from_bytes(model['state'], saved)",
    ),
}


def versions() -> dict[str, str]:
    return versions_of("optax", "flax", "jax")


def recipe(name: str, place: list[str]) -> dict[str, Any]:
    maker = own_maker(place)
    rate = (
        {"learning_rate": 0.0625} if "learning_rate" in inspect.signature(maker).parameters else {}
    )
    optimizer, params = maker(**rate), {"kernel": jnp.eye(4), "bias": jnp.ones(4)}
    model = {"optimizer": optimizer, "state": {"params": params, "slots": optimizer.init(params)}}
    step(model)
    # msgpack holds no typed random keys, whoever keeps them.
    has_keys = any(map(is_key, jax.tree.leaves(model["state"])))
    return {
        "build": BUILD.format(made=f"{name}({'learning_rate=0.0625' * bool(rate)})"),
        "forward": "",
        "operations": {"train": "step(model)"},
        "routes": {key: route for key, route in ROUTES.items() if key == "orbax" or not has_keys},
        "assertion": "np.testing.assert_allclose(got, expected, rtol=0, atol={})",
    }


def step(model: Any) -> None:
    params, slots = model["state"]["params"], model["state"]["slots"]
    gradients = jax.grad(lambda p: jnp.sin(p["kernel"] + p["bias"]).sum())(params)
    updates, slots = model["optimizer"].update(gradients, slots, params)
    model["state"] = {"params": optax.apply_updates(params, updates), "slots": slots}


def is_key(value: Any) -> bool:
    return bool(jnp.issubdtype(getattr(value, "dtype", int), jax.dtypes.prng_key))


def leaves(model: Any, shapes: Any = None) -> list[Any]:
    found = []
    for keys, value in jax.tree_util.tree_flatten_with_path(model["state"])[0]:
        access = f"model['state']{jax.tree_util.keystr(keys)}"
        access = f"jax.random.key_data({access})" if is_key(value) else access
        array = np.asarray(jax.random.key_data(value) if is_key(value) else value)
        path = jax.tree_util.keystr(keys, simple=True, separator=".")
        found.append(leaf_of(path, "weight", "weight", array, access))
    return found
