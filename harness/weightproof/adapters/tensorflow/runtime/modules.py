"""Plain TensorFlow: layers as `tf.Module`, and reading the state of a run."""

from types import SimpleNamespace  # noqa: F401
from typing import Any, Dict, List

import keras  # noqa: F401  (TensorFlow's optimizers)
import numpy as np
import tensorflow as tf

from weightproof.adapters.keras.runtime.optimizers import optimizer_variables, read
from weightproof.adapters.runtime.defaults import versions_of
from weightproof.adapters.tensorflow.runtime.grappler import compile_quickly  # noqa: F401
from weightproof.adapters.tensorflow.runtime.mirrors import mirrored  # noqa: F401
from weightproof.program.arrays import values


def versions() -> Dict[str, str]:
    return versions_of("tensorflow", "keras", "numpy")


class Dense(tf.Module):
    frozen = False

    def __init__(self, units: int = 4, activation: str = "", use_bias: bool = True) -> None:
        self.kernel = tf.Variable(tf.zeros((4, units)), name="kernel")
        self.bias = tf.Variable(tf.zeros(units), name="bias") if use_bias else None
        self.activation = activation

    def __call__(self, x: Any, training: bool) -> Any:
        z = x @ self.kernel if self.bias is None else x @ self.kernel + self.bias
        return getattr(tf.nn, self.activation)(z) if self.activation else z


class BatchNorm(tf.Module):
    frozen = False

    def __init__(self) -> None:
        self.gamma, self.beta = (tf.Variable(tf.ones(4), name=n) for n in ("gamma", "beta"))
        self.moving_mean = tf.Variable(tf.zeros(4), trainable=False)
        self.moving_variance = tf.Variable(tf.ones(4), trainable=False)

    def __call__(self, x: Any, training: bool) -> Any:
        mean, variance = self.moving_mean, self.moving_variance
        if training and not self.frozen:
            mean, variance = tf.nn.moments(x, [0])
            self.moving_mean.assign_add(0.01 * (mean - self.moving_mean))
            self.moving_variance.assign_add(0.01 * (variance - self.moving_variance))
        return tf.nn.batch_normalization(x, mean, variance, self.beta, self.gamma, 1e-3)


class Dropout(tf.Module):
    frozen = False

    def __init__(self, seed: int) -> None:
        self.generator = tf.random.Generator.from_seed(seed)

    def __call__(self, x: Any, training: bool) -> Any:
        if not training:
            return x
        return tf.nn.experimental.stateless_dropout(x, 0.5, self.generator.make_seeds(1)[:, 0])


class Counts(tf.Module):
    """Variables of the kind that metrics have. Each replica keeps its share, and a read sums up."""

    frozen = False

    def __init__(self, seed: int) -> None:
        on_read, summed = tf.VariableSynchronization.ON_READ, tf.VariableAggregation.SUM
        self.total = tf.Variable(0.0, False, synchronization=on_read, aggregation=summed)
        self.count = tf.Variable(0, False, synchronization=on_read, aggregation=summed)
        tf.distribute.get_strategy().run(self.count_some, (seed,))

    def count_some(self, seed: int) -> None:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        self.count.assign_add(seed % 89 + replica)


class Net(tf.Module):
    """Each node of `graph` is a block's name or "-", then its inputs."""

    def __init__(self, blocks: Dict[str, Any], graph: str) -> None:
        self.blocks, self.graph = blocks, graph

    def __call__(self, x: Any, training: bool = False) -> Any:
        h = [tf.convert_to_tensor(x)]
        for name, *inputs in (node.split() for node in self.graph.split(";")):
            a, *b = (h[int(i)] for i in inputs)
            h.append(a - b[0] if name == "-" else self.blocks[name](a, training))
        return h[-1]


def weights_of(model: Any, layer: str = "") -> Dict[str, Any]:
    return {
        f"{name}.{key}": value
        for name, block in model.blocks.items()
        for key, value in vars(block).items()
        if isinstance(value, tf.Variable) and layer in ("", name)
    }


def trained(model: Any) -> List[Any]:
    thawed = [name for name, block in model.blocks.items() if not block.frozen]
    return [w for name in thawed for w in weights_of(model, name).values() if w.trainable]


def averages_of(run: Any) -> Dict[str, Any]:
    weights = weights_of(run.model) if hasattr(run, "ema") else {}
    found = {name: run.ema.average(weight) for name, weight in weights.items()}
    return {name: average for name, average in found.items() if average is not None}


def state(run: Any) -> Dict[str, Any]:
    weights, trainable = weights_of(run.model), {id(w) for w in trained(run.model)}
    variables = {f"weight/{name}": weight for name, weight in weights.items()}
    variables.update({f"ema/{name}": average for name, average in averages_of(run).items()})
    variables.update(optimizer_variables(run.optimizer, weights))
    for name, block in run.model.blocks.items():
        variables.update(
            {f"rng/{name}": block.generator.state} if hasattr(block, "generator") else {}
        )
    found = {name: read(variable) for name, variable in variables.items()}
    found.update({f"trainable/{n}": np.array(id(w) in trainable) for n, w in weights.items()})
    found["structure/variables"] = np.array(len(run.model.variables))
    return found


def infer(run: Any, x: Any) -> Any:
    return run.model(x).numpy()


def new_values(model: Any, seed: int, layer: str = "", awkward: bool = False) -> Dict[str, Any]:
    weights = [(name, w) for name, w in weights_of(model, layer).items() if w.dtype.is_floating]
    return {name: values(f"weight/{name}", w.shape, seed, awkward) for name, w in weights}


def assign_all(model: Any, arrays: Dict[str, Any]) -> None:
    for name, array in arrays.items():
        weights_of(model)[name].assign(array)


def across_replicas(step: Any, x: Any, y: Any) -> Any:
    strategy = tf.distribute.get_strategy()
    return strategy.reduce("SUM", strategy.run(step, (x, y)), None)


def checkpoint(run: Any) -> Any:
    """Averages are named one by one, since a checkpoint does not follow them by itself."""
    return tf.train.Checkpoint(model=run.model, optimizer=run.optimizer, averages=averages_of(run))


def exported(model: Any, path: str) -> Any:
    box = tf.Module()
    box.model, box.serve = model, tf.function(model, [tf.TensorSpec((None, 4))])
    tf.saved_model.save(box, path)
    return tf.saved_model.load(path)
