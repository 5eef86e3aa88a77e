"""Every class of the installed Keras that has a config, at other values than its defaults."""

import operator
from typing import Any, Dict, List

import keras

from weightproof.adapters.keras.runtime.catalogue import (
    LAYER_ARGUMENTS,
    SCHEDULE_ARGUMENTS,
    with_parts,
)
from weightproof.adapters.runtime.other_values import other_values
from weightproof.adapters.runtime.settings import attribute_settings, flattened
from weightproof.adapters.runtime.signatures import (
    guesses,
    parameters,
    subclasses,
)

FAMILIES = {
    "layers": "Layer",
    "initializers": "Initializer",
    "regularizers": "Regularizer",
    "constraints": "Constraint",
    "losses": "Loss",
    "metrics": "Metric",
    "optimizers": "Optimizer",
    "optimizers.schedules": "LearningRateSchedule",
}
SPARE_ARGUMENTS = {
    **LAYER_ARGUMENTS,
    **SCHEDULE_ARGUMENTS,
    **dict.fromkeys(["input_dim", "n", "num_bins", "num_classes", "output_dim"], 3),
    **dict.fromkeys(["output_size", "num_tokens", "axes"], 2),
    **dict.fromkeys(["precision", "recall", "sensitivity", "specificity", "scale"], 0.5),
    **{"activation": "tanh", "dims": (2, 1), "target_shape": (2, 2), "target_class_ids": (0, 1)},
    "value_range": (0, 1),
}
EVERY_LAYER_TAKES = {"activity_regularizer": "l2", "dtype": "float64", "trainable": False}
COMPILE_VALUES = {"loss_weights": [0.5]}
COMPILED_BY_THE_PROGRAM = ("optimizer", "loss", "run_eagerly", "jit_compile")


@keras.saving.register_keras_serializable()
class Shelf(keras.layers.Layer):
    """Passes its input on, and has other objects in its config."""

    def __init__(self, parts: List[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Keras would track a list, and expect its layers to be built.
        self.parts: Any = lambda: parts

    def call(self, x: Any) -> Any:
        return x

    def get_config(self) -> Any:
        layers = all(isinstance(part, keras.layers.Layer) for part in self.parts())
        save = keras.layers.serialize if layers else keras.saving.serialize_keras_object
        parts = {str(i): save(part) for i, part in enumerate(self.parts())}
        return {"name": self.name, "layers": layers, **parts}

    @classmethod
    def from_config(cls, config: Any) -> Any:
        load = keras.saving.deserialize_keras_object
        load = keras.layers.deserialize if config["layers"] else load
        return cls([load(config[str(i)]) for i in range(len(config) - 2)], name=config["name"])


def settings(model: Any) -> Dict[str, str]:
    found: Dict[str, str] = {}

    def visit(layer: Any, place: str) -> None:
        if isinstance(layer, keras.Model):
            for inner in layer.layers:
                if not isinstance(inner, keras.layers.InputLayer):
                    visit(inner, f"{place}.get_layer({inner.name!r})")
        elif type(layer).__name__ == "Holder":
            visit(layer.inner(), f"{place}.inner()")
        elif type(layer).__name__ == "Shelf":
            for i, part in enumerate(layer.parts()):
                found.update(attribute_settings(part, f"{place}.parts()[{i}]", public=True))
        else:
            found.update(attribute_settings(layer, place))

    visit(model, "model")
    if getattr(model, "optimizer", None) is not None:
        found.update(attribute_settings(model.optimizer, "model.optimizer"))
        for name in (p.name for p in parameters(model.compile) if p.name != "optimizer"):
            if hasattr(model, name) and name not in (
                "loss",
                "metrics",
            ):  # A load turns names into objects.
                found.update(flattened(getattr(model, name), f"compile.{name}", f"model.{name}"))
            if name in ("metrics", "weighted_metrics", "loss_weights"):
                given = model.get_compile_config().get(name)
                place = f"model.get_compile_config().get({name!r})"
                found.update(flattened(given, f"compile.{name}", place))
    return found


def spare_parts() -> Dict[str, Any]:
    """Each class with as many options at once as it accepts, and again until none is left."""
    parts: List[Dict[str, Any]] = []
    set_aside: List[str] = []
    for family, base in FAMILIES.items():
        module = operator.attrgetter(family)(keras)
        for name, cls in subclasses(module, getattr(module, base)):
            try:
                arguments = working_arguments(cls)
            except Exception:
                set_aside.append(name)
                continue
            offered = best_values(cls, [*arguments, "autocast"])
            offered.update(EVERY_LAYER_TAKES if family == "layers" else {})
            groups = accepted_together(cls, arguments, offered)
            part = {"family": family, "kind": name, "arguments": arguments}
            parts += [dict(part, options=group) for group in groups]
            set_aside += [f"{name}.{key}" for key in offered if not any(key in g for g in groups)]
    offered = {**best_values(keras.Model.compile, COMPILED_BY_THE_PROGRAM), **COMPILE_VALUES}
    set_aside += [f"compile.{key}" for key, value in offered.items() if value is None]
    options = {key: value for key, value in offered.items() if value is not None}
    return {"parts": parts, "compile_options": options, "set_aside": set_aside}


def best_values(cls: Any, without: Any) -> Dict[str, Any]:
    """`None` stands for no idea."""
    found = other_values(cls, [p for p in parameters(cls) if p.name not in without])
    return {name: next(iter(values), None) for name, values in found.items()}


def constructs(cls: Any, arguments: Dict[str, Any]) -> bool:
    try:
        cls(**with_parts(arguments))
    except Exception:
        return False
    return True


def working_arguments(cls: Any) -> Dict[str, Any]:
    return next(guess for guess in guesses(cls, SPARE_ARGUMENTS) if constructs(cls, guess))


def accepted_together(cls: Any, arguments: Dict[str, Any], offered: Dict[str, Any]) -> List[Any]:
    """Groups of options that the constructor takes. One that it refuses in all is in none."""
    offered = {key: value for key, value in offered.items() if value is not None}
    if constructs(cls, {**arguments, **offered}):
        return [offered]
    groups: List[Dict[str, Any]] = [{}]
    for key, value in offered.items():
        for group in [*groups, {}]:
            if constructs(cls, {**arguments, **group, key: value}):
                groups += [] if any(group is other for other in groups) else [group]
                group[key] = value
                break
    return groups
