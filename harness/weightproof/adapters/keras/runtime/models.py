"""The parts that Keras models are built from, and reading their state."""

import re
from typing import Any, Dict, List

import keras
import numpy as np

from weightproof.adapters.keras.runtime.optimizers import optimizer_variables, read
from weightproof.adapters.runtime.signatures import seeded
from weightproof.program.arrays import values


def named_variables(model: Any, of_layer: Any) -> Dict[str, Any]:
    """What `of_layer` gives for each layer, named after the program's layer that it is part of."""
    found: Dict[str, Any] = {}

    def visit(layer: Any, owner: str) -> None:
        owner = layer.name if re.fullmatch(r"l\d(_mix)?|embed|head", layer.name) else owner
        for variable in of_layer(layer) if owner else ():
            if all(variable is not other for other in found.values()):
                name = owner + "." + re.sub(r".*/|(_\d+)?(:0)?$", "", variable.name)
                while name in found:
                    name += "'"
                found[name] = variable
        for child in layer._flatten_layers(include_self=False, recursive=False):
            visit(child, owner)

    visit(model, "")
    return found


def own_weights(layer: Any) -> Any:
    return [*layer._trainable_variables, *layer._non_trainable_variables]


def generator_states(layer: Any) -> Any:
    return [generator.state for generator in layer._seed_generators]


def weights_of(model: Any) -> Dict[str, Any]:
    found = named_variables(model, own_weights)
    order = {id(weight): i for i, weight in enumerate(model.weights)}
    return dict(sorted(found.items(), key=lambda item: order.get(id(item[1]), len(order))))


def rest_of_state(model: Any) -> Dict[str, Any]:
    """Each weight that trains and has a constraint, as that constraint would leave it."""
    trained = {id(w) for w in model.trainable_weights if getattr(w, "constraint", None)}
    weights = [(name, w) for name, w in weights_of(model).items() if id(w) in trained]
    return {f"constrained/{name}": constrained(w) for name, w in weights}


def constrained(weight: Any) -> Any:
    value = weight.constraint(weight)
    return np.array(value.detach().float() if hasattr(value, "detach") else value, "float32")


def state(model: Any) -> Dict[str, Any]:
    weights, trainable = weights_of(model), {id(w) for w in model.trainable_weights}
    variables = {f"weight/{name}": weight for name, weight in weights.items()}
    if getattr(model, "optimizer", None) is not None:
        variables.update(optimizer_variables(model.optimizer, weights))
    variables.update({f"rng/{n}": v for n, v in named_variables(model, generator_states).items()})
    found = {name: read(variable) for name, variable in variables.items()}
    found.update({f"trainable/{n}": np.array(id(w) in trainable) for n, w in weights.items()})
    found["structure/variables"] = np.array(len(model.weights))
    return found


def infer(model: Any, x: Any) -> Any:
    return keras.ops.convert_to_numpy(keras.ops.cast(model(x, training=False), "float32"))


def layer_of(model: Any, name: str) -> Any:
    return next(layer for layer in model._flatten_layers() if layer.name == name)


def new_values(model: Any, variables: Any, seed: int, awkward: bool = False) -> List[Any]:
    """For each of these variables of the model, new values if it holds floats."""
    names = {id(weight): name for name, weight in weights_of(model).items()}
    return [
        values(f"weight/{names[id(v)]}", v.shape, seed, awkward).astype(read(v).dtype)
        if id(v) in names and "float" in str(v.dtype)
        else read(v)
        for v in variables
    ]


def assign_all(model: Any, variables: Any, seed: int) -> None:
    for variable, value in zip(variables, new_values(model, variables, seed)):
        variable.assign(value)
    assigned = {id(variable) for variable in variables}
    for layer in model._flatten_layers():
        # Some layers compute from a copy of their weights, which this brings up to date.
        if hasattr(layer, "finalize_state") and assigned & set(map(id, own_weights(layer))):
            layer.finalize_state()


def build_optimizer(model: Any) -> None:
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)


def reshaped(layer: Any, shape: Any, inputs: int = 1, mix: bool = False) -> Any:
    """A model from 4 features to 4, around a layer that takes another shape."""
    x = keras.Input((4,))
    h = layer(*[keras.layers.Reshape(shape, name=f"{layer.name}_in")(x)] * inputs)
    h = keras.layers.Flatten(name=f"{layer.name}_out")(h)
    h = keras.layers.Dense(4, name=f"{layer.name}_mix")(h) if mix else h
    return keras.Model(x, h, name=f"{layer.name}_block")


def tokenized(layer: Any) -> Any:
    """Around a layer that takes tokens. Adding the input lets the layers before it train."""
    x = keras.Input((4,))
    h = layer(keras.ops.cast(x > 0, "int32"))
    h = keras.layers.Flatten(name=f"{layer.name}_out")(h)
    h = keras.layers.Dense(4, name=f"{layer.name}_mix")(h)
    return keras.Model(x, keras.layers.add([h, x]), name=f"{layer.name}_block")


def functional(layer: Any, name: str) -> Any:
    x = keras.Input((4,))
    return keras.Model(x, layer(x), name=name)


@keras.saving.register_keras_serializable()
class Holder(keras.layers.Layer):
    """A custom layer that keeps another in a Python container."""

    def __init__(self, layer: Any, container: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.container = container
        held = [layer] if container in ("nested_list", "list_in_dict") else layer
        self.held: Any = {"only": held} if "dict" in container else [held]

    def inner(self) -> Any:
        held = self.held["only" if "dict" in self.container else 0]
        return held if isinstance(held, keras.layers.Layer) else held[0]

    def call(self, x: Any) -> Any:
        return self.inner()(x)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Otherwise Keras on torch runs two batches of over 80, which takes some layers minutes."""
        return input_shape

    def get_config(self) -> Any:
        layer = keras.layers.serialize(self.inner())
        return {**super().get_config(), "layer": layer, "container": self.container}

    @classmethod
    def from_config(cls, config: Any) -> Any:
        return cls(**{**config, "layer": keras.layers.deserialize(config["layer"])})


@keras.saving.register_keras_serializable()
class Net(keras.Model):
    """A subclassed model. Each node of `graph` is a block's name or "-", then its inputs."""

    def __init__(self, blocks: Dict[str, Any], graph: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.graph, self.block_names = graph, " ".join(blocks)
        for name, block in blocks.items():
            setattr(self, name, block)

    def call(self, x: Any, training: Any = None) -> Any:
        h = [x]
        for name, *inputs in (node.split() for node in self.graph.split(";")):
            a, *b = (h[int(i)] for i in inputs)
            h.append(a - b[0] if name == "-" else getattr(self, name)(a))
        return h[-1]

    def get_config(self) -> Any:
        save = keras.saving.serialize_keras_object
        blocks = [[name, save(getattr(self, name))] for name in self.block_names.split()]
        policy = self.dtype_policy.name
        return {"name": self.name, "dtype": policy, "blocks": blocks, "graph": self.graph}

    @classmethod
    def from_config(cls, config: Any) -> Any:
        load = keras.saving.deserialize_keras_object
        return cls(**{**config, "blocks": {name: load(block) for name, block in config["blocks"]}})


def sharing_leaves(layer: Any) -> Any:
    """A clone function that makes sub-models anew and reuses every other layer."""
    return type(layer).from_config(layer.get_config()) if isinstance(layer, keras.Model) else layer


class Interrupted(Exception):
    pass


def interrupt(callback: Any) -> None:
    raise Interrupted


def look(callback: Any) -> None:
    state(callback.model)


def stop(callback: Any) -> None:
    callback.model.stop_training = True


class After(keras.callbacks.Callback):
    """Calls `action` after one epoch, or after that epoch's first batch.

    The action gets the callback, since merely asking for its model makes Keras on jax bring the
    variables up to date. A real interruption does not.
    """

    def __init__(self, epoch: int, action: Any, per_batch: bool = False) -> None:
        super().__init__()
        self.due, self.action, self.per_batch = epoch, action, per_batch

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.per_batch and (self.epoch, batch) == (self.due, 0):
            self.action(self)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self.per_batch and epoch == self.due:
            self.action(self)


def inner_part(parameter: str, choice: int) -> Any:
    """The arguments of catalogued layers that are not plain numbers.

    Without a seed, a generator would start elsewhere in each new model, and so in the twin's.
    """
    if parameter == "equation":
        return "ab,bc->ac"
    if parameter == "cell":
        return keras.layers.LSTMCell(2, **seeded(keras.layers.LSTMCell), name="inner")
    kind = keras.layers.GRU if choice else keras.layers.Dense
    return kind(2, **seeded(kind), name="inner")
