"""What Keras users put together from several layers or calls, which no survey of its classes finds.

Each takes 4 features.
"""

from typing import Any, Dict, List

import keras

from weightproof.adapters.runtime.signatures import listings_of


def dense(name: str, **options: Any) -> Any:
    return keras.layers.Dense(4, "tanh", name=name, **options)


class InTurn(keras.layers.Layer):
    """Calls the layers in `held`, whatever containers they are in."""

    held: Any

    def in_order(self, held: Any) -> Any:
        if isinstance(held, keras.layers.Layer):
            return [held]
        items = [held[key] for key in sorted(held)] if hasattr(held, "keys") else held
        return [layer for item in items for layer in self.in_order(item)]

    def build(self, input_shape: Any) -> None:
        for layer in self.in_order(self.held):
            if not layer.built:
                layer.build(input_shape)

    def call(self, x: Any) -> Any:
        for layer in self.in_order(self.held):
            x = layer(x)
        return x


@keras.saving.register_keras_serializable()
class WithTwelveInAList(InTurn):
    """As text, item 10 sorts before item 2."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.held = [dense(f"item_{i}") for i in range(12)]


@keras.saving.register_keras_serializable()
class WithKeysInNoOrder(InTurn):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.held = {key: dense(f"item_{key}") for key in ("b", "a", "10", "9")}


@keras.saving.register_keras_serializable()
class WithNestedContainers(InTurn):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        a, b, c, d, e = map(dense, "abcde")
        self.held = [[a, b], (c,), {"pair": [d, e]}]


@keras.saving.register_keras_serializable()
class WithOneLayerTwice(InTurn):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first = dense("shared")
        self.held = [self.first, dense("between"), self.first]


def WithTwelveInAModel(name: str) -> Any:
    layers = [dense(f"item_{i}") for i in range(12)]
    return keras.Sequential([keras.Input((4,)), *layers], name=name)


def WithSubModelsThatShare(name: str) -> Any:
    shared, x, a, b = dense("shared"), *(keras.Input((4,)) for _ in range(3))
    first = keras.Model(a, shared(a), name="first")
    second = keras.Model(b, shared(dense("own")(b)), name="second")
    return keras.Model(x, second(first(x)), name=name)


def WithLayerUsedOutside(name: str) -> Any:
    layer, x = dense("used"), keras.Input((4,))
    layer(keras.Input((4,)))
    return keras.Model(x, layer(dense("own")(layer(x))), name=name)


def WithTwoInputsAndOutputs(name: str) -> Any:
    x, z, a = keras.Input((4,)), keras.Input((4,), name="z"), keras.Input((4,), name="a")
    pair = keras.Model({"z": z, "a": a}, {"y": dense("y")(z), "b": dense("b")(a)}, name="pair")
    both = pair({"z": x, "a": dense("own")(x)})
    return keras.Model(x, keras.layers.Subtract(name="gap")([both["y"], both["b"]]), name=name)


def WithOperations(name: str) -> Any:
    """Arithmetic on symbolic tensors puts operations into the graph that are no layers."""
    x = keras.Input((4,))
    return keras.Model(x, keras.ops.tanh(dense("own")(x) * 0.5) + x, name=name)


def quantized(layer: Any, mode: str) -> Any:
    layer.build((None, 4))
    layer.quantize(mode)
    return layer


def WithInt8Dense(name: str) -> Any:
    return quantized(dense(name), "int8")


def WithInt4Dense(name: str) -> Any:
    return quantized(dense(name), "int4")


def WithFloat8Dense(name: str) -> Any:
    return quantized(dense(name), "float8")


def einsum(name: str) -> Any:
    return keras.layers.EinsumDense("ab,bc->ac", 4, "tanh", bias_axes="c", name=name)


def WithInt8Einsum(name: str) -> Any:
    return quantized(einsum(name), "int8")


def WithInt4Einsum(name: str) -> Any:
    return quantized(einsum(name), "int4")


def WithFloat8Einsum(name: str) -> Any:
    return quantized(einsum(name), "float8")


def looked_up(embedding: Any, name: str) -> Any:
    """The signs of the input say which rows are taken."""
    x = keras.Input((4,))
    rows = embedding(keras.layers.Discretization([0.0], name="signs")(x))
    return keras.Model(x, keras.layers.Flatten(name="out")(rows), name=name)


def WithLoraEmbedding(name: str) -> Any:
    return looked_up(keras.layers.Embedding(3, 1, lora_rank=2, name="rows"), name)


def WithSpectralEmbedding(name: str) -> Any:
    rows = keras.layers.Embedding(3, 1, name="rows")
    return looked_up(keras.layers.SpectralNormalization(rows, name="spectral"), name)


def WithConstraint(name: str) -> Any:
    return dense(name, kernel_constraint=keras.constraints.MaxNorm(0.25))


def WithGivenStatistics(name: str) -> Any:
    return keras.layers.Normalization(mean=[0, 1, 2, 3], variance=[1, 4, 9, 16], name=name)


@keras.saving.register_keras_serializable()
def scaled(x: Any, factor: float = 1.0) -> Any:
    return x * factor


def WithOwnFunction(name: str) -> Any:
    return keras.layers.Lambda(scaled, (4,), arguments={"factor": 0.5}, name=name)


def assemblies() -> Any:
    quantizing = [WithInt8Dense, WithInt4Dense, WithFloat8Dense]
    quantizing += [WithInt8Einsum, WithInt4Einsum, WithFloat8Einsum]
    by_role: Dict[str, List[Any]] = {
        "layers": [
            *(WithTwelveInAList, WithKeysInNoOrder, WithNestedContainers, WithOneLayerTwice),
            *(WithTwelveInAModel, WithSubModelsThatShare, WithLayerUsedOutside),
            WithTwoInputsAndOutputs,
            *(quantizing if hasattr(keras.layers.EinsumDense, "quantize") else ()),
            *(WithLoraEmbedding, WithSpectralEmbedding, WithGivenStatistics, WithOwnFunction),
            *(WithOperations, WithConstraint),
        ]
    }
    return listings_of(by_role)
