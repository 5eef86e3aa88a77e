"""Usages that change what a Keras layer holds. See `weightproof.adapters.runtime.observing`."""

import collections
import operator
from typing import Any, Dict

import keras
import numpy as np

from weightproof.adapters.keras.runtime.training_usages import filled, reloaded, two_layers
from weightproof.adapters.runtime.observing import ROUNDING, Observations, copied
from weightproof.program.arrays import values

Pair = collections.namedtuple("Pair", "first second")


def usage_containers() -> Observations:
    """A layer's weights are the variables that its lists, dicts and sets hold now."""
    kind: Any
    changes: Any
    for kind in (list, dict, collections.OrderedDict, set):
        make = keras.layers.Identity if kind is set else lambda name: keras.Variable(0.0, name=name)
        layer, (a, b, c, d, e) = keras.layers.Layer(), (make(name=name) for name in "abcde")
        call = operator.methodcaller
        if kind is list:
            layer.held = [a]
            changes = [call("append", b), call("insert", 0, c), call("extend", [d, e]), call("pop")]
            changes += [call("pop", 0), call("__delitem__", 0), call("remove", b), call("clear")]
        elif kind is set:
            layer.held = {a}
            changes = [call("add", b), call("update", {c}), call("remove", a), call("clear")]
            changes += [call("add", d), call("pop")]
        else:
            layer.held = kind(z=a)
            changes = [
                call("__setitem__", "y", b),
                call("update", {"x": c, "w": d}),
                call("pop", "z"),
            ]
            changes += [call("pop", "absent", None), call("popitem"), call("clear")]
        for number, change in enumerate([len, *changes]):
            change(layer.held)
            held = list(layer.held.values() if isinstance(layer.held, dict) else layer.held)
            tracked = layer._layers if kind is set else layer.weights
            got, expected = (sorted(item.name for item in some) for some in (tracked, held))
            yield f"what a {kind.__name__} holds after change {number}", got, expected
            yield f"the items of a {kind.__name__} after change {number}", expected
            if kind is not set:
                mapped = keras.tree.map_structure(lambda item: item.name, layer.held)
                plain = keras.tree.map_structure(lambda item: item.name, kind(layer.held))
                yield f"a {kind.__name__} as a tree after change {number}", mapped, plain
                paths = (
                    keras.tree.flatten_with_path(layer.held),
                    keras.tree.flatten_with_path(kind(layer.held)),
                )
                got, expected = ([f"{path} {item.name}" for path, item in some] for some in paths)
                yield f"the paths in a {kind.__name__} after change {number}", got, expected
    layer = keras.layers.Layer()
    layer.pair = Pair(keras.Variable(0.0, name="a"), [keras.Variable(0.0, name="b")])
    layer.single = keras.Variable(0.0, name="c")
    del layer.single
    yield "the weights in a named tuple", [weight.name for weight in layer.weights], ["a", "b"]


def usage_adding_weights() -> Observations:
    """`add_weight` by position and by name, and how each kind of variable is listed."""
    keras.utils.set_random_seed(0)
    layer = keras.layers.Layer(name="layer")
    yield (
        "a weight by position",
        layer.add_weight((2,), "ones", "float16", name="a"),
        np.ones(2, "float16"),
    )
    yield (
        "a weight with an initializer",
        layer.add_weight((2,), "ones", name="b"),
        np.ones(2, "float32"),
    )
    yield "a counter", layer.add_weight(dtype="int32", trainable=False, name="c"), np.int32(0)
    yield "a weight by default", layer.add_variable((2, 2), None, name="d")
    layer.generator = keras.random.SeedGenerator(7, name="generator")
    lists = ("weights", "trainable_weights", "non_trainable_weights", "variables")
    lists += ("trainable_variables", "non_trainable_variables")  # type: ignore[assignment]
    for trainable in (None, False, True):
        if trainable is not None:
            layer.trainable = trainable
        names = {name: [variable.name for variable in getattr(layer, name)] for name in lists}
        yield f"the lists with trainable={trainable}", names


def usage_spectral_normalization() -> Observations:
    """`SpectralNormalization`: training scales the kernel down to a largest singular value of 1."""
    keras.utils.set_random_seed(0)
    layer, x = keras.layers.SpectralNormalization(keras.layers.Dense(3), 32), values("x", (2, 4), 0)
    layer(x)
    before = copied(filled(layer).weights)
    layer(x, training=False)
    yield "the weights after a prediction", layer.weights, before
    layer(x, training=True)
    yield (
        "the largest singular value",
        np.linalg.norm(copied(layer.layer.kernel), 2),
        np.float32(1),
        ROUNDING,
    )


def usage_seed_generators() -> Observations:
    """A `SeedGenerator` moves on with each draw, and the global seed repeats what has none."""
    generator = keras.random.SeedGenerator(7)
    seeds = [copied(generator.next(ordered)) for ordered in (True, False, True)]
    yield "the seeds", seeds
    yield "whether the seeds differ", len({seed.tobytes() for seed in seeds}), 3
    yield (
        "a generator from its config",
        type(generator).from_config(generator.get_config()).next(),
        seeds[0],
    )
    draws = []
    for _ in range(2):
        keras.utils.set_random_seed(0)
        draws.append(
            [
                keras.random.normal((2,), seed=s)
                for s in (None, None, 7, keras.random.SeedGenerator())
            ]
        )
    yield ("draws after the same global seed", *draws)


def usage_lora(folder: str) -> Observations:
    """LoRA starts as no change. Its file holds the merged kernel, which a plain layer loads."""
    kinds: Dict[str, Any] = {
        "Dense": lambda **options: keras.layers.Dense(2, **options),
        "EinsumDense": lambda **options: keras.layers.EinsumDense("abc,cd->abd", (3, 2), **options),
        "Conv1D": lambda **options: keras.layers.Conv1D(2, 2, **options),
        "Embedding": lambda **options: keras.layers.Embedding(3, 2, **options),
    }
    x = np.abs(values("x", (2, 3, 4), 0)) * 3
    for name, make in kinds.items():
        keras.utils.set_random_seed(0)
        model, plain, adapted = (
            keras.Sequential([keras.Input((3, 4)), make(name="layer", **options)])
            for options in ({}, {}, {"lora_rank": 2, "lora_alpha": 3})
        )
        layer, expected = model.layers[0], model(x)
        layer.enable_lora(2, 3)
        yield f"the output of a {name} with new LoRA", model(x), expected
        yield f"what a {name} trains with LoRA", [weight.name for weight in layer.trainable_weights]
        config = layer.get_config()
        yield f"LoRA in the config of a {name}", [config["lora_rank"], config["lora_alpha"]], [2, 3]
        path = f"{folder}/lora.weights.h5"
        filled(model).save_weights(path)
        for kind, loaded in {"a plain": plain, "an adapted": filled(adapted, 1)}.items():
            loaded.load_weights(path)
            yield f"the output of {kind} {name}", loaded(x), model(x), ROUNDING


def usage_state_tree_of_tensors() -> Observations:
    """`get_state_tree` in the backend's tensors, and `stateless_call`, which changes nothing."""
    model, loaded, x = two_layers(), two_layers(1), values("x", (2, 4), 0)
    output, _ = loaded.stateless_call([weight.value for weight in model.weights], [], x)
    yield "the output with another model's weights", output, model(x)
    yield "the weights after that call", loaded.weights, two_layers(1).weights
    loaded.set_state_tree({"trainable_variables": model.get_state_tree()["trainable_variables"]})
    yield "the weights from a tree of tensors", loaded.weights, model.weights


def unchanged_text(text: Any) -> Any:
    return text


def usage_adapted_layers(folder: str) -> Observations:
    """What `adapt` has learned is saved with the model, and adapting again starts anew."""
    layers, numbers = keras.layers, np.array([[1, 5, 5, 2], [7, 5, 1, 1], [9, 9, 9, 9]])
    kinds: Dict[str, Any] = {
        "Normalization": layers.Normalization,
        "Discretization": lambda: layers.Discretization(num_bins=3),
        "IntegerLookup": layers.IntegerLookup,
        "IntegerLookup with tf_idf": lambda: layers.IntegerLookup(output_mode="tf_idf"),
    }
    for name, make in kinds.items():
        layer, once = make(), make()
        layer.adapt(numbers[::-1] * 3)
        layer.reset_state() if hasattr(layer, "reset_state") else None
        for one in (layer, once):
            one.adapt(numbers)
        expected = once(numbers)
        yield f"the output of {name} that was adapted twice", layer(numbers), expected
        x = keras.Input((4,), dtype="int64")
        loaded = reloaded(keras.Model(x, once(x)), f"{folder}/adapted.keras")
        yield f"the output of a loaded {name}", loaded.layers[1](numbers), expected
    given = layers.IntegerLookup(vocabulary=np.array([5, 1]))
    loaded = type(given).from_config(given.get_config())
    yield "a vocabulary that was given", loaded(numbers), given(numbers)
    text = layers.TextVectorization(ngrams=(1, 2), standardize=unchanged_text, name="text")
    config = keras.saving.serialize_keras_object(text)
    loaded = keras.saving.deserialize_keras_object(config, {"unchanged_text": unchanged_text})
    for one in (loaded, text):
        one.adapt(["A b", "b c"])
    yield "the vocabulary of a text", loaded.get_vocabulary(), text.get_vocabulary()


def usage_feature_space(folder: str) -> Observations:
    """An adapted `FeatureSpace` is saved with its features and their crosses."""
    import tensorflow as tf

    space_of, rows = keras.utils.FeatureSpace, {"a": np.array([1, 2, 2]), "b": np.array([3, 4, 5])}
    features = {"a": space_of.integer_categorical(), "b": "integer_hashed", "c": "float_normalized"}
    rows["c"] = np.array([0.5, 1.0, 4.0], "float32")
    crosses = [space_of.cross(("a", "b"), 5, "int")]
    space = space_of(
        features, "dict", crosses, crossing_dim=3, hashing_dim=4, num_discretization_bins=6
    )
    space.adapt(tf.data.Dataset.from_tensor_slices(rows))
    loaded = reloaded(space, f"{folder}/space.keras")
    yield "the output", loaded(rows), space(rows)
    names = ("output_mode", "crossing_dim", "hashing_dim", "num_discretization_bins", "name")
    yield ("the settings", *[[getattr(one, name) for name in names] for one in (loaded, space)])
