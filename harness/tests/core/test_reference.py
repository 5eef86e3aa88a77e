"""The reference is the judge, so it is checked against arithmetic that owes it nothing."""

import numpy as np
import pytest

from weightproof.program.arrays import batch, values
from weightproof.program.dialect import Dialect
from weightproof.program.spec import Call, Layer, ModelSpec, OptimizerSpec, Part
from weightproof.reference import expect, network, optimizer
from weightproof.reference.layers import Pass


def chain(*layers, calls=None, **settings):
    layers = [Layer(name=f"l{i}", **fields) for i, fields in enumerate(layers)]
    calls = calls or [Call(layer=layer.name) for layer in layers]
    return ModelSpec(layers=layers, calls=calls, **settings)


def dense(activation):
    return {"options": {"activation": activation}}


MODELS = {
    "activations": chain(dense("tanh"), dense("relu"), dense("sigmoid"), head=3),
    "no bias": chain({"options": {"use_bias": False}}),
    "batch norm": chain(dense("tanh"), {"kind": "batch_norm"}, {}),
    "frozen batch norm": chain({}, {"kind": "batch_norm", "frozen": True}),
    "layer norm": chain({}, {"kind": "layer_norm"}, loss="cross_entropy"),
    "conv": chain({}, {"kind": "conv"}, {"kind": "conv"}),
    "embedding": chain(dense("tanh"), embedding=True, head=2, loss="cross_entropy"),
    "dropout": chain({}, {"kind": "dropout"}, {}),
    "tied, on two branches": chain(
        dense("tanh"),
        {},
        calls=[Call(layer="l0"), Call(layer="l1", back=1), Call(layer="l0")],
        style="functional",
    ),
}


def weights_of(model):
    shapes = network.shapes(model).items()
    return {owner: values(owner, shape, 1).astype(np.float64) for owner, shape in shapes}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_gradients_match_finite_differences(model, transposed):
    weights, data = weights_of(model), batch(0, **model.data)
    if transposed:
        weights = {o: w.T.copy() if o.endswith(".kernel") else w for o, w in weights.items()}

    def run():
        dialect, masks = Dialect(transposed_kernels=transposed), {"l1": np.random.default_rng(0)}
        trip = Pass(dict(weights), dialect, training=True, masks=masks)
        return network.loss(trip, model, *data), trip.gradients

    _, gradients = run()
    assert set(gradients) == {o for o in weights if not o.endswith(network.STATISTICS)}
    for owner, gradient in gradients.items():
        for index in np.ndindex(gradient.shape):
            weights[owner][index] += 1e-6
            above, _ = run()
            weights[owner][index] -= 2e-6
            below, _ = run()
            weights[owner][index] += 1e-6
            assert gradient[index] == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-8)


def descend(spec, steps, dialect=Dialect()):  # noqa: B008
    """The states of one weight that starts at 10, under a gradient of 1."""
    state, states = {"weight/w": np.array(10.0)}, []
    for _ in range(steps):
        state = state | optimizer.apply(spec, dialect, state, {"w": np.array(1.0)})
        states.append(state)
    return states


@pytest.mark.parametrize(
    ("copies", "averages"), [(True, [9, 8.75, 8.3125]), (False, [9.75, 9.3125, 8.734375])]
)
def test_an_average_starts_as_its_dialect_says(copies, averages):
    states = descend(OptimizerSpec(rate=1, ema=True), 3, Dialect(ema_starts_with_copy=copies))
    assert [state["ema/w"] for state in states] == averages


def test_accumulation_moves_the_weight_only_when_the_window_closes():
    states = descend(OptimizerSpec(rate=1, accumulation=2), 4)
    assert [state["weight/w"] for state in states] == [10, 9, 9, 8]
    assert [state["accumulator/w"] for state in states] == [1, 0, 1, 0]


def test_an_overflow_halves_the_scale_and_skips_the_step():
    state = {"weight/w": np.array(10.0), "scale/value": np.array(8.0)}
    new = optimizer.apply(OptimizerSpec(loss_scale=True), Dialect(), state, {"w": np.array(np.inf)})
    assert new == {"scale/value": 4, "scale/good_steps": 0, "counter/steps": 0}


@pytest.mark.parametrize("kind", ["sgd", "adam", "adamw", "rmsprop", "adagrad", "nadam"])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "dropout"])
def test_the_tolerance_admits_float32_but_not_a_one_percent_error(name, kind):
    model, spec = MODELS[name], OptimizerSpec(algorithm=Part(kind=kind))
    state = {f"weight/{owner}": w.astype(np.float32) for owner, w in weights_of(model).items()}
    estimates = expect.step(model, spec, Dialect(), state, *batch(0, **model.data))
    kernel, old = estimates["weight/l0.kernel"], state["weight/l0.kernel"]
    assert kernel.admits(kernel.value.astype(np.float32))
    assert not kernel.admits(old + 1.01 * (kernel.value - old))
    assert not kernel.admits(np.full_like(old, np.nan))


def first_step(model, weights, x, y):
    state = {f"weight/{owner}": weight.astype(np.float32) for owner, weight in weights.items()}
    return expect.step(model, OptimizerSpec(), Dialect(), state, x, y)


@pytest.mark.parametrize(
    ("back", "style", "judged"),
    [(0, "functional", True), (1, "subclass", True), (1, "functional", False)],
)
def test_shared_statistics_are_judged_unless_their_calls_have_no_order(back, style, judged):
    calls = [Call(layer="l0"), Call(layer="l1", back=back), Call(layer="l0")]
    model = chain({"kind": "batch_norm"}, {}, calls=calls, style=style)
    estimates = first_step(model, weights_of(model), *batch(0))
    assert ("weight/l0.moving_mean" in estimates) == judged
    assert "weight/l0.gamma" in estimates


def test_an_infinite_loss_is_not_judged_even_if_a_dead_relu_hides_it_from_the_gradients():
    model = chain(dense("relu"))
    dead = weights_of(model) | {"l0.bias": np.full(4, -9.0)}
    assert "loss" in first_step(model, dead, *batch(0))
    assert "loss" not in first_step(model, dead, *batch(0, overflow=True))
