"""Usages of what each backend does by itself. See `weightproof.adapters.runtime.observing`."""

import functools
from typing import Any

import keras
import numpy as np

from weightproof.adapters.runtime.observing import ROUNDING, Observations, copied
from weightproof.program.arrays import batch, batches, values


def filled(model: Any, seed: int = 0) -> Any:
    random = np.random.RandomState(seed)
    for weight in model.weights:
        weight.assign(random.uniform(-0.8, 0.8, weight.shape))
    return model


def two_layers(seed: int = 0, optimizer: Any = "adam", loss: Any = "mse", **options: Any) -> Any:
    layers = [keras.layers.Dense(4, "tanh", name="first"), keras.layers.Dense(4, name="second")]
    model = keras.Sequential([keras.Input((4,), name="x"), *layers], name="model")
    model.compile(optimizer, loss, **options)
    return filled(model, seed)


def fitted(model: Any, count: int = 1, **options: Any) -> Any:
    model.fit(*batches(0, count), **{"batch_size": 8, "shuffle": False, "verbose": 0, **options})
    return model


def everything(model: Any) -> Any:
    return {"weights": model.weights, "optimizer": model.optimizer.variables}


def reloaded(model: Any, path: str, **options: Any) -> Any:
    model.save(path)
    return keras.saving.load_model(path, **options)


def usage_steps_per_execution() -> Observations:
    """`compile`: several batches in one call train as single ones do, also with a remainder."""
    got = everything(fitted(two_layers(steps_per_execution=2), 3, epochs=2))
    expected = everything(fitted(two_layers(), 3, epochs=2))
    yield "the state with steps_per_execution", got, expected, ROUNDING


def usage_stateful_rnn(folder: str) -> Observations:
    """`RNN`: with `stateful`, a batch goes on from the last state of the one before it."""
    x = values("x", (2, 4, 3), 0)
    for cls in (keras.layers.GRU, keras.layers.LSTM):
        name = cls.__name__
        whole, model = (
            filled(keras.Sequential([keras.Input((None, 3), 2), cls(2, stateful=stateful)]))
            for stateful in (False, True)
        )
        first, expected = model.predict_on_batch(x[:, :2]), whole(x)
        yield f"the second half on a {name}", model.predict_on_batch(x[:, 2:]), expected, ROUNDING
        model.layers[0].reset_state()
        yield f"the output of a {name} that was reset", model.predict_on_batch(x[:, :2]), first
        loaded = reloaded(model, f"{folder}/stateful.keras")
        for one in (loaded, model):
            one.layers[0].reset_state()
        got, expected = ([one(x[:, :2]), one(x[:, 2:])] for one in (loaded, model))
        yield f"the outputs of a loaded {name}", got, expected


def usage_metrics() -> Observations:
    """A metric has seen all batches since it was reset, and a state tree holds that."""
    model, loaded = (two_layers(metrics=["mae"], weighted_metrics=["mse"]) for _ in range(2))
    x, y = batches(0, 2)
    evaluate = functools.partial(model.evaluate, batch_size=8, verbose=0, return_dict=True)
    got = evaluate(x, y)
    yield (
        "the error over two batches",
        got["mae"],
        np.abs(model.predict_on_batch(x) - y).mean(),
        ROUNDING,
    )
    yield "the same evaluation again", evaluate(x, y), got
    loaded.test_on_batch(*batch(5))
    loaded.set_state_tree(model.get_state_tree("numpy_array"))
    yield "metrics through a state tree", loaded.get_metrics_result(), model.get_metrics_result()
    model.reset_metrics()
    zeros = [np.zeros_like(variable) for variable in copied(model.metrics_variables)]
    yield "metrics that were reset", model.metrics_variables, zeros


def two_outputs(loss: Any, **options: Any) -> Any:
    x = keras.Input((4,))
    model = keras.Model(x, [keras.layers.Dense(4, name=name)(x) for name in ("z", "a")])
    model.compile("sgd", loss, **options)
    return filled(model)


def usage_loss_for_each_output(folder: str) -> Observations:
    """`compile`: losses, their weights and metrics go to outputs by name or by position."""
    x, y = batch(0)
    by_position = two_outputs(["mse", "mae"], loss_weights=[0.5, 2.0], metrics=[["mae"], ["mse"]])
    by_name = two_outputs(
        {"a": "mae", "z": "mse"},
        loss_weights={"a": 2.0, "z": 0.5},
        metrics={"a": ["mse"], "z": ["mae"]},
    )
    z, a = by_position.predict_on_batch(x)
    total = 0.5 * np.square(z - y).mean() + 2 * np.abs(a + y).mean()
    expected = by_position.test_on_batch(x, [y, -y], return_dict=True)
    yield "the weighted sum of the losses", expected["loss"], total, ROUNDING
    for way, model in {"position": by_position, "name": by_name}.items():
        for suffix in (".keras", ".h5"):
            got = reloaded(model, f"{folder}/outputs{suffix}").test_on_batch(
                x, [y, -y], return_dict=True
            )
            # A load from .h5 gives metrics their full names.
            got, wanted = ([one[key] for key in sorted(one)] for one in (got, expected))
            yield f"the results by {way} after {suffix}", got, wanted, ROUNDING
