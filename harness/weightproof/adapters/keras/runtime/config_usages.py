"""Usages of Keras's configs and clones. See `weightproof.adapters.runtime.observing`."""

import functools
import json
from typing import Any

import keras
import numpy as np

from weightproof.adapters.keras.runtime.saving_usages import without_addresses
from weightproof.adapters.keras.runtime.training_usages import reloaded, two_layers
from weightproof.adapters.runtime.observing import Observations, outcome
from weightproof.adapters.runtime.settings import attribute_settings
from weightproof.program.arrays import batch


def usage_values_in_configs() -> Observations:
    """`serialize_keras_object` takes what a config may hold through JSON."""
    things = {
        "bytes": b"text",
        "a slice": slice(1, 8, 2),
        "an ellipsis": ...,
        "a list": [1, [2, "3"]],
        "a dict": {"a": [None]},
        "an array": np.arange(3, dtype="int16"),
        "a scalar": np.float32(0.5),
        "a tensor": keras.ops.array([0.5], "float16"),
        "a function": keras.activations.relu,
    }
    for name, thing in things.items():
        config = keras.saving.serialize_keras_object({"thing": thing})
        loaded = keras.saving.deserialize_keras_object(json.loads(json.dumps(config)))["thing"]
        yield f"the config of {name}", config
        yield f"{name} from its config", repr(loaded), repr(0.5 if name == "a scalar" else thing)
    config = keras.saving.serialize_keras_object(lambda x: x + 1)
    yield "a lambda", keras.saving.deserialize_keras_object(config, safe_mode=False)(1), 2
    symbol = keras.KerasTensor((None, 2), "int8")
    loaded = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(symbol))
    yield "a symbolic tensor", [loaded.shape, loaded.dtype], [symbol.shape, symbol.dtype]


def halved(x: Any, *_: Any, **options: Any) -> Any:
    return x / 2


def usage_own_functions(folder: str) -> Observations:
    """Functions are found in `custom_objects`. A lambda loads only without `safe_mode`."""
    x, layer = batch(0)[0], keras.layers.Lambda(lambda x: x * 3, lambda shape: shape)
    model = keras.Sequential([keras.Input((4,)), layer, keras.layers.Dense(4, halved)])
    model.compile("sgd", halved, metrics=[halved])
    for suffix in (".keras", ".h5"):
        path = f"{folder}/functions{suffix}"
        model.save(path)
        load = functools.partial(keras.saving.load_model, path, {"halved": halved})
        loaded = load(safe_mode=False)
        yield f"the output after {suffix}", loaded(x), model(x)
        yield f"a lambda from {suffix} in safe mode", outcome(load), "refused"


def usage_lambda_with_a_default(folder: str) -> Observations:
    """A lambda is stored with the default values of its arguments."""
    model = keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x, by=3: x * by)])
    loaded, x = reloaded(model, f"{folder}/default.keras", safe_mode=False), batch(0)[0]
    yield "the output", loaded(x), model(x)


def usage_cloning_onto_other_inputs() -> Observations:
    """`clone_model` with `input_tensors` and with `call_function` makes the same function."""
    sequential, x, calls = two_layers(), batch(0)[0], []
    functional = keras.Model(sequential.inputs[0], sequential.outputs[0])

    def counted(layer: Any, *arguments: Any, **options: Any) -> Any:
        calls.append(layer.name)
        return layer(*arguments, **options)

    for name, model, options in [
        ("Sequential", sequential, {"input_tensors": keras.Input((4,), name="new")}),
        ("Sequential on a list", sequential, {"input_tensors": [keras.Input((4,), name="new")]}),
        ("Functional", functional, {"input_tensors": keras.Input((4,), name="new")}),
        ("Functional with a function", functional, {"call_function": counted}),
    ]:
        clone = keras.models.clone_model(model, **options)
        clone.set_weights(model.get_weights())
        yield f"the output of a {name}", clone(x), model(x)
        names = [layer.name for layer in clone._layers]
        yield f"the names in a {name}", [clone.name, clone.compiled, *names]
    yield "the layers that were called", calls, ["first", "second"]
    shared = keras.layers.Dense(4)
    inputs = [keras.Input((4,)) for _ in range(3)]
    inner = [keras.Model(inputs[0], shared(inputs[0])), keras.Sequential([inputs[1], shared])]
    whole = keras.Model(inputs[2], shared(inner[1](inner[0](inner[1](inner[0](inputs[2]))))))
    clone = keras.models.clone_model(whole, recursive=True)
    yield "the weights of a recursive clone that shares", len(clone.weights), len(whole.weights)


def usage_configs_with_parts() -> Observations:
    """Classes whose arguments cannot be guessed come back from their configs too."""
    layers = keras.layers
    things = [
        layers.Pipeline([layers.Rescaling(0.5, name="inner")], name="pipeline"),
        layers.StackedRNNCells(
            [layers.GRUCell(2, name="a"), layers.LSTMCell(3, name="b")], name="cells"
        ),
        layers.RandomPosterization(4, (0, 1), seed=7, name="posterization"),
        layers.MaxNumBoundingBoxes(3, 7, name="boxes"),
        layers.Lambda(halved, (4,), halved, {"by": 2}, name="lambda"),
        layers.InputSpec("int8", (None, 2), 2, 3, 1, {1: 2}, optional=True),
        keras.metrics.AUC(thresholds=[0.25, 0.5], name="auc"),
        keras.metrics.MeanMetricWrapper(halved, name="wrapper", by=2),
    ]
    for thing in things:
        name, config = type(thing).__name__, keras.saving.serialize_keras_object(thing)
        loaded = keras.saving.deserialize_keras_object(config, {"halved": halved})
        yield f"the config of {name}", without_addresses(config)
        got, expected = (attribute_settings(one, name) for one in (loaded, thing))
        yield f"{name} from its config", got, expected
