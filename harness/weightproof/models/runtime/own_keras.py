"""A user's Keras 3 model."""

import copy  # noqa: F401
import tempfile  # noqa: F401
from typing import Any

import keras
import numpy as np

from weightproof.adapters.runtime.defaults import versions_of
from weightproof.models.runtime.leaves import leaf_of
from weightproof.models.runtime.own import model_and_batch, own_maker

BUILD = """\
keras.utils.set_random_seed(seed)
model = {name}()[0]
model(batch)
model.compile(keras.optimizers.SGD(0.1, clipnorm=1.0), "mse", run_eagerly=True, jit_compile=False)
return model"""
ROUTES = {
    "keras": (
        'model.save(folder + "/model.keras")',
        'model = keras.models.load_model(folder + "/model.keras", classes(model), safe_mode=False)',
    ),
    "weights": (
        'model.save_weights(folder + "/model.weights.h5")',
        'model = build(seed=1)\nmodel.load_weights(folder + "/model.weights.h5")',
    ),
    "get_weights": (
        "saved = model.get_weights()",
        "model = build(seed=1)\nmodel.set_weights(saved)",
    ),
}


def versions() -> dict[str, str]:
    return versions_of("keras", keras.backend.backend())


def recipe(name: str, place: list[str]) -> dict[str, Any]:
    model, batch = model_and_batch(own_maker(place), keras.Model)
    model(batch)
    return {
        "definitions": f"keras.utils.set_random_seed(0)\nbatch = {name}()[1]",
        "build": BUILD.format(name=name),
        "forward": "model(batch, training=False)",
        "operations": {"set_weights": "perturb(model)", "train": "train(model, batch)"},
        "routes": ROUTES,
        "assertion": "np.testing.assert_allclose(got, expected, rtol=0, atol={})",
    }


def classes(model: Any) -> dict[str, type]:
    return {type(layer).__name__: type(layer) for layer in model._flatten_layers()}


def perturb(model: Any) -> None:
    """Unless each value has moved, a load that initialises it again would not show."""
    for weight in model.weights:
        if "float" in weight.dtype:
            weight.assign_add(keras.ops.cast(0.02 * np.random.random(weight.shape), weight.dtype))


def train(model: Any, batch: Any) -> None:
    """Keras saves no random state, so each step starts from the same."""
    weights = {id(weight) for weight in model.weights}
    for state in (variable for variable in model.variables if id(variable) not in weights):
        state.assign(keras.ops.zeros_like(state))
    keras.utils.set_random_seed(0)
    model.train_on_batch(batch, keras.tree.map_structure(as_target, model(batch)))


def as_target(output: Any) -> Any:
    return np.ones(output.shape, "float32")


def evaluate(model: Any, forward: Any) -> Any:
    outputs = map(keras.ops.convert_to_numpy, keras.tree.flatten(forward(model)))
    return np.concatenate([output.astype("float32").ravel() for output in outputs])


def leaves(model: Any, shapes: Any = None) -> list[Any]:
    """By position, since Keras numbers the names of each new model's layers."""
    found = []
    for n, weight in enumerate(model.weights):
        name, access = f"weights[{n}] ({weight.name})", f"model.weights[{n}]"
        flag = weight.trainable, f"{access}.trainable"
        found.append(leaf_of(name, "weight", "weight", weight.numpy(), f"{access}.numpy()"))
        found.append(leaf_of(f"{name}.trainable", "trainable", "trainable", *flag, about=name))
    return found
