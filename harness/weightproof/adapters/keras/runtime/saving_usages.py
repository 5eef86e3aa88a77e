"""Usages of Keras's files. See `weightproof.adapters.runtime.observing`."""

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
        texts = [layer.text for layer in loaded.layers[1:]]
        yield f"the assets, zipped={zipped}", texts, ["one", "two"]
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
        wider = filled(keras.Sequential([keras.Input((4,)), *layers]), 1)
        path, way = f"{folder}/part{suffix}", " ".join([suffix, *options])
        expected = copied(model.weights[:2] + wider.weights[2:])
        strict = outcome(functools.partial(wider.load_weights, path, **options))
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
    yield "the weights from .h5", loaded.weights, model.weights
    yield "the rate from .h5", loaded.optimizer.learning_rate, np.float32(0.25)
    model = two_layers()
    path = f"{folder}/older.weights.h5"
    model.save_weights(path)
    with h5py.File(path, "r+") as file:
        file.move("layers", "_layer_checkpoint_dependencies")
    loaded = two_layers(1)
    loaded.load_weights(path)
    yield "the weights from .weights.h5", loaded.weights, model.weights
