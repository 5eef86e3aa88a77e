"""Each named check on a short history that is written by hand: once sound, and once not.

The model is one dense layer without a bias. With a kernel of zeros, its output is zero, and SGD
moves the kernel by a gradient that fits on one line.
"""

import re
from dataclasses import replace

import numpy as np
import pytest

from weightproof import oracles
from weightproof.adapters.reference import Reference
from weightproof.models import judge
from weightproof.program import arrays
from weightproof.program import operations as ops
from weightproof.program.contract import UsageEntry
from weightproof.program.history import Error, Event, History
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.plan import plan
from weightproof.program.spec import Call, Layer, ModelSpec, OptimizerSpec, Part
from weightproof.targets import coverage

USAGES = {"closure": UsageEntry((), frozenset())}
CONTRACT = replace(Reference().contract({}), published="keras", usages=USAGES)
CHECKS = {name: c for oracle in oracles.ORACLES for name, c in oracles.checks_of(oracle).items()}

MODEL = ModelSpec(layers=[Layer(name="l0", options={"use_bias": False})])
WITH_DROPOUT = MODEL.but(
    layers=[*MODEL.layers, Layer(name="l1", kind="dropout")],
    calls=[Call(layer="l0"), Call(layer="l1")],
)
EMA, ADAM = OptimizerSpec(ema=True), OptimizerSpec(algorithm=Part(kind="adam"))
W, AVERAGE, TRAINS = "weight/l0.kernel", "ema/l0.kernel", "trainable/l0.kernel"
M, V = "slot/l0.kernel/momentum", "slot/l0.kernel/velocity"
UNITS = "settings:Dense.units = model.layers[0].units"
X, Y = arrays.batch(0)
PROBE = arrays.batch(arrays.PROBE_SEED)[0]
ONE_STEP_FROM_ZERO = 0.0625 * 2 * X.T @ Y / Y.size
EYE, CLOSURE = np.eye(4), ops.Usage(name="closure")
BIAS, BEST_ONLY = "weight/l0.bias", Part(kind="ModelCheckpoint", options={"save_best_only": True})


def history(*lines, model=MODEL, optimizer=None, twin=None):
    """A line is an operation and what it changed. The first is the state after building.

    A name with a view, such as `result:output`, is seen only on its own line.
    """
    start, *lines = lines
    operations = [op for op, _ in lines]
    program = Program(model=model, optimizer=optimizer or OptimizerSpec(), operations=operations)
    live, events = {W: 0, TRAINS: True, "counter/steps": 0, "rate/0": 0.0625}, []
    for step, seen in zip(plan(program, CONTRACT), [start, *(s for _, s in lines)], strict=False):
        seen = dict(seen)
        error, warnings = seen.pop("error", None), seen.pop("warnings", ())
        live |= {name: value for name, value in seen.items() if ":" not in name}
        views = {"live": live, "probe": {"output": 0}}
        for view, name in (key.split(":") for key in seen if ":" in key):
            others = views.get(view, {}) if view == "usage" else {}
            views[view] = {**others, name: seen[f"{view}:{name}"]}
        views = {view: {n: array(n, v) for n, v in state.items()} for view, state in views.items()}
        events.append(Event(step, views, warnings, error))
    twins = [history(*twin)] * 2 if twin else []
    return History(tuple(events), tuple(twins))


def array(name, value):
    if isinstance(value, bool | str):
        return np.array(value)
    return np.full((4, 4), value, "float32") if "kernel" in name else np.array(value, "float32")


def trained(kernel):
    return {W: kernel, "counter/steps": 1, "result:loss": np.mean(Y**2)}


def sentinel(name):
    return arrays.values(name, (4, 4), seed=0)


SET_OPTIMIZER = ops.SetWeights(scope="optimizer")
STEPPED = (Train(), {W: 1, AVERAGE: EYE, "counter/steps": 1})
TWO_LAYERS = ModelSpec(
    layers=[Layer(name="l0", frozen=True), Layer(name="l1")],
    calls=[Call(layer="l0"), Call(layer="l1")],
)
FINE = np.linspace(0.1, 0.9, 16).reshape(4, 4)

# By check: a history around one value, the value with which it holds, and one with which it fires.
CASES = {
    "weight-round-trip/setting": (
        lambda kernel: history({}, (ops.SetWeights(), {W: kernel})),
        sentinel(W),
        np.nextafter(sentinel(W), np.float32(9)),
    ),
    "weight-round-trip/loading": (
        lambda kernel: history({W: -0.0}, (Save(), {}), (Load(), {W: kernel})),
        -0.0,
        0.0,
    ),
    "weight-round-trip/predicting": (
        lambda output: history({W: EYE}, (ops.Predict(), {"result:output": output})),
        PROBE,
        PROBE * 1.001,
    ),
    "weight-round-trip/damage": (
        lambda refused: history({}, (Save(), {}), (ops.LoadDamaged(), {"result:refused": refused})),
        True,
        False,
    ),
    "slot-order/layout": (
        lambda slots: history(slots, optimizer=ADAM),
        {M: 0, V: 0},
        {V: 0, M: 0},
    ),
    "slot-order/setting": (
        lambda momentum: history({}, (SET_OPTIMIZER, {M: momentum, V: sentinel(V)})),
        sentinel(M),
        sentinel(V),
    ),
    "slot-order/loading": (
        lambda slots: history({M: 1, V: 2}, (Save(), {}), (Load(), slots)),
        {M: 1, V: 2},
        {M: 2, V: 1},
    ),
    "slot-order/rolling_back": (
        lambda m: history({}, (Save(), {}), (Train(), {M: EYE}), (Load(into="live"), {M: m})),
        0,
        EYE,
    ),
    "ema-persistence/loading": (
        lambda average: history({AVERAGE: 3}, (Save(), {}), (Load(), {AVERAGE: average})),
        3,
        0,
    ),
    "ema-persistence/recurrence": (
        lambda average: history(
            {AVERAGE: 8, "counter/steps": 1}, (Train(), {W: 4, AVERAGE: average}), optimizer=EMA
        ),
        0.75 * 8 + 0.25 * 4,
        8,
    ),
    "ema-persistence/setting": (
        lambda average: history({}, (SET_OPTIMIZER, {AVERAGE: average}), optimizer=EMA),
        sentinel(AVERAGE),
        0,
    ),
    "ema-persistence/swapping": (
        lambda kernel: history(
            {}, STEPPED, (ops.SwapEma(), {W: kernel, "result:output": PROBE}), optimizer=EMA
        ),
        1,
        EYE,
    ),
    "ema-persistence/finalizing": (
        lambda kernel: history({}, STEPPED, (ops.FinalizeEma(), {W: kernel}), optimizer=EMA),
        EYE,
        1,
    ),
    "ema-persistence/empty_fit": (
        lambda kernel: history({W: 1, AVERAGE: 0}, (ops.Fit(epochs=0), {W: kernel}), optimizer=EMA),
        1,
        0,
    ),
    "training-step/reference": (
        lambda kernel: history({}, (Train(), trained(kernel))),
        ONE_STEP_FROM_ZERO,
        ONE_STEP_FROM_ZERO * 1.01,
    ),
    "training-step/formula": (
        lambda kernel: history(
            {BIAS: [0] * 4},
            (Train(), {W: kernel, BIAS: 0.0625 * np.sign(Y.sum(0)), "result:loss": 1}),
            model=ModelSpec(),
            optimizer=OptimizerSpec(algorithm=Part(kind="Lion")),
        ),
        0.0625 * np.sign(ONE_STEP_FROM_ZERO),
        ONE_STEP_FROM_ZERO,
    ),
    "training-step/callbacks": (
        lambda epochs: history(
            {},
            (ops.MonitoredFit(callback=BEST_ONLY), {"course:the epochs that were saved": epochs}),
            model=ModelSpec(),
        ),
        [1, 2, 4, 7],
        [1, 2, 3, 4, 7],
    ),
    "training-step/precision": (
        lambda kernel: history(
            {W: FINE}, (Train(), {W: kernel}), model=MODEL.but(precision="mixed_float16")
        ),
        FINE / 3,
        (FINE / 3).astype("float16"),
    ),
    "training-step/consequences": (
        lambda kernel: history({}, (Train(), {W: kernel, "rest:constrained/l0.kernel": 0.25})),
        0.25,
        0.26,
    ),
    "training-step/random_state": (
        lambda draws: history({"rng/l1": 0}, (Train(), {"rng/l1": draws}), model=WITH_DROPOUT),
        1,
        0,
    ),
    "resume/parts": (
        lambda count: history(
            {}, (ops.Save(), {"rest:scheduler/bad": 2}), (ops.Load(), {"rest:scheduler/bad": count})
        ),
        2,
        0,
    ),
    "resume/twin": (
        lambda kernel: history(
            {}, (Save(), {}), (Load(), {}), (Train(), {W: kernel}), twin=[{}, (Train(), {W: 1})]
        ),
        1,
        1.0000001,
    ),
    "reassignment/assigning": (
        lambda rate: history({}, (ops.SetRate(rate=0.5), {"rate/0": rate})),
        0.5,
        0.0625,
    ),
    "reassignment/using": (
        lambda kernel: history({W: 1}, (ops.RebindWeight(), {W: 0}), (Train(), trained(kernel))),
        ONE_STEP_FROM_ZERO,
        0,
    ),
    "structure/variables": (
        lambda added: history({}, (ops.Rebuild(), added)),
        {},
        {"weight/l0.kernel'": 0},
    ),
    "structure/loading": (
        lambda flag: history({TRAINS: False}, (Save(), {}), (Load(), {TRAINS: flag})),
        False,
        True,
    ),
    "structure/settings": (
        lambda units: history({}, (Save(), {UNITS: "4"}), (Load(), {UNITS: units})),
        "4",
        "2",
    ),
    "structure/options": (
        lambda use_bias: history({"settings:dense.use_bias = model.layers[0].use_bias": use_bias}),
        "False",
        "True",
    ),
    "structure/freezing": (
        lambda kernel: history({W: 1}, (Train(), {W: kernel}), model=TWO_LAYERS),
        1,
        0.9,
    ),
    "isolation/own_state": (
        lambda steps: history({}, (ops.Predict(), {"counter/steps": steps})),
        0,
        1,
    ),
    "isolation/other_objects": (
        lambda kernel: history(
            {},
            (ops.Copy(route="deepcopy"), {f"previous:{W}": 0}),
            (Train(), {W: 1, f"previous:{W}": kernel}),
        ),
        0,
        1,
    ),
    "isolation/new_slots": (
        lambda step: history({}, (Save(), {"slot/l0.bias/step": step})),
        0,
        1,
    ),
    "equivalence/usages": (
        lambda loss: history({}, (CLOSURE, {"usage:got/loss": loss, "usage:expected/loss": 1})),
        1,
        1.0000001,
    ),
    "replicas/agreement": (
        lambda kernel: history({}, (Train(), {W: 1, f"replicas:{W}": kernel})),
        1,
        1.0000001,
    ),
    "no-crash/errors": (
        lambda error: history({}, (Train(), {"error": error})),
        None,
        Error("KeyError", "'momentum'"),
    ),
}


def looks(name, seen):
    return list(CHECKS[name](seen, CONTRACT))


@pytest.mark.parametrize("name", CASES)
def test_it_looks_at_a_sound_history_and_does_not_fire(name):
    around, right, _ = CASES[name]
    assert set(looks(name, around(right))) == {None}


@pytest.mark.parametrize("name", CASES)
def test_it_fires_at_the_last_step_of_a_broken_history(name):
    around, _, wrong = CASES[name]
    broken = around(wrong)
    assert [v.step for v in looks(name, broken) if v] == [broken.events[-1].step.number]


@pytest.mark.parametrize(("warning", "refused"), [("Unused variable", True), ("Slow", False)])
def test_only_a_warning_about_what_was_replaced_excuses_ignoring_it(warning, refused):
    rebinding = (ops.RebindWeight(), {W: 0, "warnings": (warning,)})
    stale = history({W: 1}, rebinding, (Train(), trained(0)))
    assert bool(looks("reassignment/refusing", stale)) == refused
    assert any(looks("reassignment/using", stale)) != refused


@pytest.mark.parametrize(
    ("seen", "fires"),
    [
        ({"got/x": 1.000001, "expected/x": 1, "tolerance/x": 1e-5}, [False]),
        ({"got/x": 1.001, "expected/x": 1, "tolerance/x": 1e-5}, [True]),
        ({"got/x": np.nan, "expected/x": np.nan, "tolerance/x": 1e-5}, [True]),
        ({"got/x": "refused", "expected/x": 1, "tolerance/x": 1e-5}, [True]),
        ({"got/x[0]": 1, "got/x[1]": 1, "expected/x[0]": 1}, [False, True]),
        ({"got/x[0]": 1, "expected/x[0]": 1, "expected/x[1]": 1}, [False, True]),
        ({"got/x": 1}, []),
    ],
)
def test_a_usage_is_held_to_what_it_promises_and_to_no_more(seen, fires):
    shown = history({}, (CLOSURE, {f"usage:{name}": value for name, value in seen.items()}))
    assert list(map(bool, looks("equivalence/usages", shown))) == fires


def test_a_difference_from_a_twin_that_does_not_repeat_itself_is_no_violation():
    around, _, wrong = CASES["resume/twin"]
    noisy = history({}, (Train(), {W: 2}))
    assert looks("resume/twin", replace(around(wrong), twins=(around(1), noisy))) == []


def test_every_check_has_a_history_here_and_a_promise_in_the_properties(pytestconfig):
    assert {*CASES, "reassignment/refusing"} == CHECKS.keys() == coverage.CHECKED.keys()
    text = "".join(path.read_text() for path in pytestconfig.rootpath.glob("properties/test_*.py"))
    # One test of `no-crash/errors` serves whole models too. Their other checks have their own.
    promised = [*CHECKS, *(judge.CHECKS.keys() - {"no-crash/errors"}), "behaviour"]
    assert sorted(re.findall(r'holds\("(.*)"\)', text)) == sorted(promised)
