"""Usages of Keras's files and configs. See `weightproof.adapters.runtime.observing`."""

import functools
import json
import zipfile
from pathlib import Path
from typing import Any, Dict

import h5py
import keras
import numpy as np

from weightproof.adapters.keras.runtime.training_usages import (
    everything,
    filled,
    fitted,
    reloaded,
    two_layers,
)
from weightproof.adapters.runtime.observing import Observations, copied, outcome
from weightproof.adapters.runtime.settings import attribute_settings
from weightproof.program.arrays import batch


def contents_of(path: str) -> Dict[str, Any]:
    """Of an HDF5 file. The release and the configs in it are left out."""
    found: Dict[str, Any] = {}

    def note(name: str, item: Any) -> None:
        kept = (key for key in item.attrs if not key.endswith(("_version", "_config")))
        found[name] = [
            item[()] if hasattr(item, "shape") else "group",
            {k: item.attrs[k] for k in kept},
        ]

    with h5py.File(path, "r") as file:
        note("/", file)
        file.visititems(note)
    return found


def usage_layout_of_files(folder: str) -> Observations:
    """Other releases and tools read these files, so what stands where in them must stay."""
    model = fitted(two_layers(0, keras.optimizers.Adam(name="adam")))
    model.save_weights(f"{folder}/layout.weights.h5")
    model.save(f"{folder}/layout.h5")
    model.save(f"{folder}/layout.keras")
    for name in ("layout.weights.h5", "layout.h5"):
        yield f"the contents of {name}", contents_of(f"{folder}/{name}")
    model.save_weights(f"{folder}/layout.weights.json", max_shard_size=2e-7)
    yield "the index of the shards", json.loads(Path(folder, "layout.weights.json").read_text())
    with zipfile.ZipFile(f"{folder}/layout.keras") as archive:
        yield "the files in the archive", sorted(archive.namelist())
        yield "its metadata", sorted(json.loads(archive.read("metadata.json")))
        yield "its config", without_addresses(json.loads(archive.read("config.json")))
    with h5py.File(f"{folder}/layout.h5", "r") as file:
        for name in ("model_config", "training_config"):
            yield f"the {name} in layout.h5", without_addresses(json.loads(file.attrs[name]))


def without_addresses(config: Any) -> Any:
    if isinstance(config, dict):
        return {k: without_addresses(v) for k, v in config.items() if k != "shared_object_id"}
    return list(map(without_addresses, config)) if isinstance(config, (list, tuple)) else config


class Vocabulary(keras.layers.Layer):
    """A layer with state in a file of its own."""

    text = ""

    def call(self, x: Any) -> Any:
        return x

    def save_assets(self, folder: str) -> None:
        Path(folder, "words.txt").write_text(self.text)

    def load_assets(self, folder: str) -> None:
        self.text = Path(folder, "words.txt").read_text()


def usage_folders_and_assets(folder: str) -> Observations:
    """A model is saved zipped or as a folder, with what its layers write in `save_assets`."""
    model = keras.Sequential([keras.Input((4,)), two_layers(), Vocabulary(), Vocabulary()])
    model.layers[1].text, model.layers[2].text = "one", "two"
    model.compile("adam", "mse")
    fitted(model)
    for path, zipped in [(f"{folder}/assets.keras", True), (f"{folder}/assets", False)]:
        model.save(path, zipped=zipped)
        loaded = keras.saving.load_model(path, {"Vocabulary": Vocabulary})
        yield f"the state, zipped={zipped}", everything(loaded), everything(model)
        yield (
            f"the assets, zipped={zipped}",
            [layer.text for layer in loaded.layers[1:]],
            ["one", "two"],
        )
    Path(path, "assets").rename(Path(path, "other"))
    lacking = functools.partial(keras.saving.load_model, path, {"Vocabulary": Vocabulary})
    yield "a folder that lacks its assets", type(outcome(lacking)).__name__
    plain = fitted(two_layers())
    plain.save(f"{folder}/plain", zipped=False)
    loaded = keras.saving.load_model(f"{folder}/plain")
    yield "a folder without assets", everything(loaded), everything(plain)


class TwoArguments(keras.Model):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.dense = keras.layers.Dense(2)

    def call(self, x: Any, shift: Any) -> Any:
        return self.dense(x + shift)


class TwoArgumentsAndBuild(TwoArguments):
    def build(self, x_shape: Any, shift_shape: Any) -> None:
        self.dense.build(x_shape)


def usage_model_with_two_arguments(folder: str) -> Observations:
    """A subclassed model is built from the shapes of all that it was called with."""
    for cls in (TwoArgumentsAndBuild, TwoArguments):
        model, name, (x, shift) = cls(), cls.__name__, batch(0)
        model(x, shift=shift)
        loaded = reloaded(filled(model), f"{folder}/two.keras", custom_objects={name: cls})
        yield f"the weights of {name}", loaded.weights, model.weights


def usage_saving_over_a_folder(folder: str) -> Observations:
    """`Model.save` overwrites by default, also with `zipped=False`."""
    for seed in range(2):
        model = two_layers(seed)
        model.save(f"{folder}/again", zipped=False)
    yield "the weights", keras.saving.load_model(f"{folder}/again").weights, model.weights


def usage_loading_only_weights(folder: str) -> Observations:
    """`load_weights` takes files of whole models too. `compile=False` loads no optimizer."""
    model = fitted(two_layers())
    for suffix in (".keras", ".h5"):
        path, loaded = f"{folder}/whole{suffix}", two_layers(1)
        bare = reloaded(model, path, compile=False)
        yield f"{suffix} without compiling", [bare.weights, bare.compiled], [model.weights, False]
        loaded.load_weights(path)
        yield f"the weights of {suffix}", loaded.weights, model.weights
    model.save(f"{folder}/light.h5", include_optimizer=False)
    yield "a file without the optimizer", list(contents_of(f"{folder}/light.h5"))


def usage_partial_load(folder: str) -> Observations:
    """`skip_mismatch`, `by_name` and `objects_to_skip` load the layers that they leave."""
    model = two_layers()
    model.save_weights(f"{folder}/part.weights.h5")
    for suffix in (".keras", ".h5"):
        model.save(f"{folder}/part{suffix}")
    for suffix, options in [
        (".weights.h5", {}),
        (".keras", {}),
        (".h5", {}),
        (".h5", {"by_name": True}),
    ]:
        layers = [keras.layers.Dense(4, name="first"), keras.layers.Dense(3, name="second")]
        wider, way = (
            filled(keras.Sequential([keras.Input((4,)), *layers]), 1),
            " ".join([suffix, *options]),
        )
        expected, path = copied(model.weights[:2] + wider.weights[2:]), f"{folder}/part{suffix}"
        strict = outcome(lambda: wider.load_weights(path, **options))  # noqa: B023
        yield f"a layer of another size from {way}", strict, "refused"
        filled(wider, 1).load_weights(path, skip_mismatch=True, **options)
        yield f"skip_mismatch from {way}", wider.weights, expected
    layers = [keras.layers.Dense(4, name=name) for name in ("second", "other", "first")]
    turned = filled(keras.Sequential([keras.Input((4,)), *layers]), 1)
    expected = copied(model.weights[2:] + turned.weights[2:4] + model.weights[:2])
    turned.load_weights(f"{folder}/part.h5", by_name=True)
    yield "layers in another order, by name", turned.weights, expected
    loaded = two_layers(1)
    expected = copied(loaded.weights[:2] + model.weights[2:])
    loaded.load_weights(f"{folder}/part.weights.h5", objects_to_skip=loaded.layers[:1])
    yield "objects_to_skip", loaded.weights, expected


def usage_weights_of_the_model_itself(folder: str) -> Observations:
    """Weights that are in no layer are saved too, in each kind of file."""
    model, loaded = (
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, name="a")]) for _ in range(2)
    )
    for one in (model, loaded):
        one._tracker.unlock()  # as it is in the constructor of a subclass
        one.add_weight((2,), name="own")
    filled(model).save(f"{folder}/own.h5")
    model.save_weights(f"{folder}/own.weights.h5")
    model.save_weights(f"{folder}/shards.weights.h5", max_shard_size=1e-7)
    for name, options in [
        *[(name, {}) for name in ("own.h5", "own.weights.h5", "shards.weights.json")],
        ("own.h5", {"by_name": True}),
    ]:
        filled(loaded, 1).load_weights(f"{folder}/{name}", **options)
        yield f"the weights from {' '.join([name, *options])}", loaded.weights, model.weights


def usage_files_of_keras_2(folder: str) -> Observations:
    """What Keras 2 spelt in other ways is still read, and so are very long names."""
    layers = [
        keras.layers.Dense(4, name="a" * 40_000),
        keras.layers.BatchNormalization(name="b" * 40_000),
    ]
    model = filled(keras.Sequential([keras.Input((4,)), *layers], name="model"))
    model.compile(keras.optimizers.SGD(0.25), "mse", metrics=["accuracy"])
    path = f"{folder}/older.h5"
    model.save(path)
    with h5py.File(path, "r+") as file:
        text = file.attrs["model_config"].replace("batch_shape", "batch_input_shape")
        file.attrs["model_config"] = text.replace('"axis": -1', '"axis": [1]')
        training = json.loads(file.attrs["training_config"])
        training["optimizer_config"]["class_name"] = "Custom>SGD"
        training["optimizer_config"]["config"].update(jit_compile=False, is_legacy_optimizer=False)
        file.attrs["training_config"] = json.dumps(training)
    loaded = keras.saving.load_model(path)
    yield (
        "the state from .h5",
        [loaded.weights, loaded.optimizer.learning_rate],
        [model.weights, np.float32(0.25)],
    )
    model = two_layers()
    path = f"{folder}/older.weights.h5"
    model.save_weights(path)
    with h5py.File(path, "r+") as file:
        file.move("layers", "_layer_checkpoint_dependencies")
    loaded = two_layers(1)
    loaded.load_weights(path)
    yield "the weights from .weights.h5", loaded.weights, model.weights


def usage_values_in_configs() -> Observations:
    """`serialize_keras_object` takes what a config may hold through JSON."""
    things = {
        **{
            "bytes": b"text",
            "a slice": slice(1, 8, 2),
            "an ellipsis": ...,
            "a list": [1, [2, "3"]],
        },
        **{
            "an array": np.arange(3, dtype="int16"),
            "a scalar": np.float32(0.5),
            "a dict": {"a": [None]},
        },
        **{"a tensor": keras.ops.array([0.5], "float16"), "a function": keras.activations.relu},
    }
    for name, thing in things.items():
        config = keras.saving.serialize_keras_object({"thing": thing})
        loaded = keras.saving.deserialize_keras_object(json.loads(json.dumps(config)))["thing"]
        yield f"the config of {name}", config
        yield (
            f"{name} from its config",
            repr(loaded).partition(" at ")[0],
            repr(thing.item() if name == "a scalar" else thing).partition(" at ")[0],
        )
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
        yield (
            f"the names in a {name}",
            [clone.name, clone.compiled, *(layer.name for layer in clone._layers)],
        )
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
