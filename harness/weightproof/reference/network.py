"""A whole model: its weights, its output, its loss and the gradients of that."""

from collections.abc import Callable

import numpy as np

from weightproof.program.history import Array
from weightproof.program.spec import WIDTH, ModelSpec
from weightproof.reference.layers import LAYERS, Backward, Pass, affine, embedding

STATISTICS = (".moving_mean", ".moving_variance")


def computable(model: ModelSpec) -> bool:
    plain = not any(layer.catalogued or layer.lora for layer in model.layers)
    return plain and model.precision == "float32"


def shapes(model: ModelSpec) -> dict[str, tuple[int, ...]]:
    """Every weight of a model, by owner."""
    vector = (WIDTH,)
    by_kind: dict[str, dict[str, tuple[int, ...]]] = {
        "dense": {"kernel": (WIDTH, WIDTH), "bias": vector},
        "conv": {"kernel": (3, 2, 2), "bias": (2,)},
        "layer_norm": dict.fromkeys(["gamma", "beta"], vector),
        "batch_norm": dict.fromkeys(["gamma", "beta", "moving_mean", "moving_variance"], vector),
        "dropout": {},
    }
    found: dict[str, tuple[int, ...]] = {"embed.embeddings": (5, 2)} if model.embedding else {}
    for layer in model.layers:
        for name, shape in by_kind[layer.kind].items():
            if name != "bias" or layer.options.get("use_bias", True):
                found[f"{layer.name}.{name}"] = shape
    if model.head:
        found |= {"head.kernel": (WIDTH, model.head), "head.bias": (model.head,)}
    return found


def is_trained(model: ModelSpec, owner: str) -> bool:
    layer = model.layer(owner.partition(".")[0])
    return not (owner.endswith(STATISTICS) or (layer and layer.frozen))


def unordered(model: ModelSpec) -> set[str]:
    """The layers with calls on parallel branches of a graph, which may run in either order."""
    upstream: list[set[int]] = [set()]  # for each value, the calls that it depends on
    found = set()
    for i, (name, source) in enumerate(model.wiring):
        earlier = {j for j in range(i) if model.calls[j].layer == name}
        if not earlier <= upstream[source]:
            found.add(name)
        upstream.append(upstream[source] | {i})
    return found if model.style == "functional" else set()


def forward(run: Pass, model: ModelSpec, x: Array) -> tuple[Array, Callable[[Array], object]]:
    """The output, and a function that takes its gradient and fills `run.gradients`."""

    def unchanged(dy: Array) -> Array:
        return dy

    first, into_input = embedding(run, "embed", x) if model.embedding else (x, unchanged)
    values = [first.astype(np.float64)]
    ways_back: list[tuple[int, Backward]] = []
    for name, source in model.wiring:
        layer = model.layer(name)
        assert layer
        value, back = LAYERS[layer.kind](run, layer, values[source])
        values.append(value)
        ways_back.append((source, back))
    merged = values[-1]
    for end in model.loose_ends:
        merged = run.rounded(merged - values[end])
    output, into_merged = affine(run, "head", merged) if model.head else (merged, unchanged)

    def backward(doutput: Array) -> object:
        dmerged = into_merged(doutput)
        dvalues = {len(ways_back): dmerged} | dict.fromkeys(model.loose_ends, -dmerged)
        for made, (source, back) in reversed(list(enumerate(ways_back, start=1))):
            dvalues[source] = dvalues.get(source, 0.0) + back(dvalues[made])
        return into_input(dvalues[0])

    return output, backward


def loss(run: Pass, model: ModelSpec, x: Array, y: Array) -> float:
    """The mean loss of a batch. Its gradients are left in `run.gradients`."""
    output, backward = forward(run, model, x)
    if model.loss == "mse":
        error = run.rounded(output - y)
        backward(2 * error / error.size)
        return float(np.mean(error**2))
    shifted = output - output.max(axis=1, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    log_p = run.rounded(log_p, 2 + np.abs(log_p))
    backward(run.rounded(np.exp(log_p) * y.sum(axis=1, keepdims=True) - y) / len(y))
    return float(-np.mean((y * log_p).sum(axis=1)))
