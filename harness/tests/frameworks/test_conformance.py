"""What every adapter must do, as far as its contract says it can."""

from contextlib import closing

import pytest

from weightproof import environments
from weightproof.adapters import registry
from weightproof.errors import NotInstalled
from weightproof.known import baseline
from weightproof.program import operations as ops
from weightproof.program import words
from weightproof.program.history import component_of, identical, select
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.plan import without_skipped
from weightproof.program.spec import Call, Layer, ModelSpec, OptimizerSpec, Part
from weightproof.search.findings import Entry
from weightproof.targets import generator
from weightproof.targets.target import Target

ADAM = OptimizerSpec(algorithm=Part(kind="adam"), ema=True)
TWO_LAYERS = ModelSpec(
    layers=[Layer(name="l0", options={"activation": "tanh"}), Layer(name="l1", kind="batch_norm")],
    calls=[Call(layer="l0"), Call(layer="l1")],
)
PROGRAMS = {
    "set and read": Program(operations=[ops.SetWeights(), ops.Assign(seed=1)]),
    "train": Program(operations=[Train(steps=2)]),
    "round trip": Program(operations=[Train(), Save(), Load(), Train(seed=1)]),
    "adam, ema and batch norm": Program(
        model=TWO_LAYERS, optimizer=ADAM, operations=[Train(steps=2), Save(), Load(), Train(seed=2)]
    ),
    "new process": Program(operations=[Train(), Save(), Load(into="process")]),
    "freeze": Program(model=TWO_LAYERS, operations=[ops.Freeze(), Train(), ops.SetRate(), Train()]),
    "fit": Program(operations=[ops.Fit(epochs=2, batches=2)]),
}
OLD = {
    "keras-mxnet": ["keras-mxnet==2.2.4"],
    "singa": ["singa==3.0.0.dev1"],
    "tf-estimator": ["tensorflow-cpu==2.15.1"],
}
"""These exist only in pinned environments, so they are tested with the founding bugs."""
TARGETS = [pytest.param(n, marks=[pytest.mark.history] * (n in OLD)) for n in registry.names()]


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    name = request.param
    environment = environments.resolve(OLD.get(name, []), None, name)
    with closing(Target(registry.adapter(name), environment)) as target:
        try:
            target.start()
        except NotInstalled as error:
            if name in OLD:
                raise
            pytest.skip(str(error))
        yield target


def runnable(target, program):
    if lacking := words.unsupported(program, target.runner.contract):
        pytest.skip(f"not in the contract: {', '.join(lacking)}")
    return without_skipped(program, target.runner.contract)


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_ordinary_program_shows_nothing_new(target, name):
    examination = target.examine(runnable(target, PROGRAMS[name]))
    known = [Entry.stored(k) for k in baseline.shipped() if k.witness.target == target.name]
    assert [f.summary for f in examination.failures if not any(k.shows_in(f) for k in known)] == []
    assert examination.checks["weight-round-trip"] > 0


def test_state_has_canonical_names_and_training_moves_it(target):
    built, trained, _ = target.runner.run(runnable(target, Program(operations=[Train()]))).events
    assert {"weight/l0.kernel", "trainable/l0.kernel", "structure/variables"} <= set(built.state)
    assert {component_of(name) for name in trained.state} <= {
        *("weight", "trainable", "structure", "counter", "rate", "scale"),
        *("slot", "accumulator", "ema", "rng"),
    }
    assert not identical(built.state["weight/l0.kernel"], trained.state["weight/l0.kernel"])


def test_a_program_repeats_bit_for_bit(target):
    program = runnable(target, Program(operations=[Train(steps=2)]))
    one, other = (select(target.runner.run(program).events[-1].state, "weight") for _ in "ab")
    assert all(identical(value, other[name]) for name, value in one.items())


def test_every_operation_in_the_contract_can_be_written(target):
    names = target.runner.contract.vocabulary & words.OPERATIONS.keys()
    assert [name for name in names if not hasattr(target.runner.adapter, name)] == []


def test_the_opening_program_gives_every_oracle_something_to_check(target):
    checks = target.examine(generator.opening(target.runner.contract, seed=0)).checks
    idle = {oracle for oracle in target.start().oracles if not checks.get(oracle)}
    assert idle <= {"equivalence"}  # Its usages come with the sweep.
