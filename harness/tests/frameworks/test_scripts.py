"""A short script reads what the worker read, fails for that reason, and passes otherwise."""

import itertools
import os
import re
import statistics
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from weightproof.adapters import registry
from weightproof.errors import NotInstalled
from weightproof.known import baseline
from weightproof.known.bugs import SourceEdit
from weightproof.oracles import expectations
from weightproof.oracles.violation import Probe, Violation
from weightproof.program import describe
from weightproof.program import operations as ops
from weightproof.program.history import component_of, identical, select
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.spec import Call, Layer, ModelSpec, OptimizerSpec, Part
from weightproof.program.twin import twin
from weightproof.reference.expect import Estimate, is_in_range
from weightproof.targets import script
from weightproof.targets.short.draft import drafts
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

TWO_LAYERS = ModelSpec(
    layers=[Layer(name="l0"), Layer(name="l1", wrappers=["sequential"])],
    calls=[Call(layer="l0"), Call(layer="l1")],
)
ROUND_TRIP = Program(
    model=TWO_LAYERS,
    optimizer=OptimizerSpec(algorithm=Part(kind="adam")),
    operations=[Train(steps=2), Save(), Load(), Train(seed=5)],
)
FORGETS_SLOTS = SourceEdit(
    file="keras/src/optimizers/base_optimizer.py",
    old="variable.assign(store[str(i)])",
    new="pass",
)
RAISES_ON_SAVE = SourceEdit(
    file="keras/src/optimizers/base_optimizer.py",
    old="store[str(i)] = variable.numpy()",
    new="store[str(i)] = [1 // 0 for _ in 'a']",
)


def started(name):
    with closing(Target(registry.adapter(name), Environment(), catalogue=False)) as target:
        try:
            target.start()
        except NotInstalled as error:
            pytest.skip(str(error))
        yield target


@pytest.fixture(scope="module")
def keras():
    yield from started("keras-torch")


@pytest.fixture(scope="module", params=["keras-torch", "torch"])
def target(request):
    if request.param == "keras-torch":
        yield request.getfixturevalue("keras")
    else:
        yield from started(request.param)


def is_short(source):
    return "def story" not in source


def promises_kept(target, program):
    """A history, and claims about it that hold, each in the form of a violation."""
    history = target.runner.run(program)
    end, claims = history.events[-1], []
    if end.error or not all(is_in_range(event.state.values()) for event in history.events):
        return history, []
    step, name = end.step.number, next(iter(select(end.state, "weight")))
    if program.model.precision == "float32":
        value = Estimate(end.state[name].astype(float), np.array(1e-4))
        claims.append(Violation("weight", step, "a literal", Probe(step, name), value))
    for saved, _, loaded in expectations.loads(history):
        step, route = loaded.step.number, loaded.step.source.route
        for kept in [*select(saved.state, "weight")][:1] + [*select(saved.state, "slot")][-1:]:
            component, earlier = component_of(kept), Probe(saved.step.number, kept)
            if route.keeps(component) and identical(saved.state[kept], loaded.state.get(kept)):
                claims.append(Violation(component, step, "a load", Probe(step, kept), earlier))
    if other := twin(program, history, target.runner.contract):
        history = replace(history, twins=(target.runner.run(other, watch=False),))
        got = Probe(end.step.number, name)
        expected = Probe(history.twins[0].events[-1].step.number, name, twin=True)
        if identical(got.value(history), expected.value(history)):
            claims.append(Violation("weight", got.step, "a twin", got, expected))
    return history, claims


def statuses(target, history, claims):
    return [
        (claim.summary, script.run(target.runner, draft.source), draft.source)
        for claim in claims
        for draft in drafts(target.runner.adapter, history, claim)
    ]


def test_the_script_of_a_promise_that_is_kept_passes(target):
    results = statuses(target, *promises_kept(target, ROUND_TRIP))
    assert {result[:2] for result in results} == {("a literal", 0), ("a load", 0), ("a twin", 0)}


def test_each_public_expression_reads_what_the_worker_read(target):
    history = target.runner.run(ROUND_TRIP)
    end = history.events[-1]
    names = [name for name in select(end.state, "weight", "slot") if not name.endswith("/step")]
    assert len(names) == 12
    for name in names:
        got, wrong = Probe(end.step.number, name), end.state[name] + np.float32(1e-4)
        violation = Violation(component_of(name), got.step, "off", got, wrong)
        source = script.standalone(target.runner, history, violation, verify=False)
        assert is_short(source), name
        assert "def state" not in source, name


def test_a_short_script_runs_by_itself(keras, tmp_path):
    case = next(k for k in baseline.shipped() if k.id == "e1594861")
    program = Program.model_validate(case.witness.program)
    source = keras.script(program, keras.examine(program).failures[0])
    assert len(source.splitlines()) <= 25
    (path := tmp_path / "finding.py").write_text(source)
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "KERAS_BACKEND")}
    variables["TMPDIR"] = str(tmp_path)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, env=variables)
    assert (done.returncode, done.stderr.splitlines()[-1].split(":")[0]) == (1, "AssertionError")


@pytest.mark.parametrize("fault", [FORGETS_SLOTS, RAISES_ON_SAVE], ids=["lost", "crash"])
def test_a_script_fails_with_a_planted_bug_and_passes_without(keras, fault):
    with keras.runner.repaired([fault]):
        source = keras.script(ROUND_TRIP, keras.examine(ROUND_TRIP).failures[0])
        assert script.run(keras.runner, source) == 1
    assert is_short(source)
    assert script.run(keras.runner, source) == 0


def test_a_script_passes_once_a_load_warns_that_it_skips_the_optimizer(keras):
    known = next(k for k in baseline.shipped() if k.id == "2d9b6293")
    program = Program.model_validate(known.witness.program)
    source = keras.script(program, keras.examine(program).failures[0])
    assert script.run(keras.runner, source) == 1
    with keras.runner.repaired(known.bug.repair_on(keras.name)):
        assert script.run(keras.runner, source) == 0


def test_a_script_that_does_not_fail_gives_way_to_the_long_one(keras, monkeypatch):
    history, claims = promises_kept(keras, ROUND_TRIP)
    claim = next(claim for claim in claims if claim.summary == "a load")
    runs, run = [], keras.runner.worker.run
    monkeypatch.setattr(keras.runner.worker, "run", lambda *a: runs.append(a) or run(*a))
    assert not is_short(script.standalone(keras.runner, history, claim, verify=False))
    assert len(runs) == 1


def test_a_script_that_fails_for_another_reason_gives_way_to_the_long_one(keras):
    with keras.runner.repaired([FORGETS_SLOTS]):
        failure = keras.examine(ROUND_TRIP).failures[0]
    with keras.runner.repaired([RAISES_ON_SAVE]):
        assert not is_short(keras.script(ROUND_TRIP, failure))


def test_a_literal_is_kept_only_if_the_script_repeats_the_recorded_numbers(keras):
    history = keras.runner.run(Program(operations=[Train()]))
    trained, name = history.events[1], "weight/l0.kernel"
    other = {**trained.state, name: trained.state[name] + np.float32(0.5)}
    history = replace(history, events=(history.events[0], replace(trained, views={"live": other})))
    violation = Violation("weight", 1, "off", Probe(1, name), other[name] + np.float32(0.5))
    assert not is_short(script.standalone(keras.runner, history, violation, verify=False))


@pytest.mark.parametrize("operations", [[Train()], [Save(), Load(into="process")]])
def test_a_message_stays_a_comment(keras, operations):
    history = keras.runner.run(Program(operations=operations))
    step, name = len(operations), "weight/l0.kernel"
    text = 'coding: nonesuch \0 """ \'\nraise SystemExit(7)\r\x0c\udc80 \\' + " long" * 40
    wrong = history.events[step].state[name] + np.float32(1)
    violation = Violation("weight", step, text, Probe(step, name), wrong)
    source = script.standalone(keras.runner, history, violation, verify=False, remarks=["Mind me."])
    assert is_short(source) == (step == 1)
    assert "\n# Mind me.\n" in source
    compile(source.encode(), "finding.py", "exec")
    assert all(line.startswith("#") for line in source.splitlines() if "SystemExit(7)" in line)


def test_a_crash_names_the_innermost_function_that_has_a_name(keras):
    program = Program(optimizer=OptimizerSpec(algorithm=Part(kind="Adafactor")))
    program = program.but(operations=[Train(), ops.Save(route="h5")])
    explanation = keras.explain(program, keras.examine(program).failures[0])
    place = "keras/src/legacy/saving/legacy_h5_format.py, save_optimizer_weights_to_hdf5_group"
    assert dict(explanation.details)["raised in"] == place
    assert explanation.summary.endswith("(with Adafactor and the h5 route)")


@pytest.mark.nightly
def test_no_script_of_a_random_program_raises_a_false_alarm(target):
    results = []
    for program in itertools.islice(target.programs(seed=1), 60):
        if not target.examine(program).failures:
            found = statuses(target, *promises_kept(target, program))
            results += [(describe.sequence(program), *result) for result in found]
    assert len(results) > 30
    assert [result for result in results if result[2] != 0] == []


@pytest.fixture(scope="module")
def shipped_scripts(pytestconfig):
    """By target, whether each script tells the truth, its length, its kind of API and its name."""
    benchmark = pytestconfig.rootpath / "harness/benchmarks/scripts.py"
    done = subprocess.run([sys.executable, benchmark], capture_output=True, text=True)
    assert "\nall: " in done.stdout, done.stdout + done.stderr
    found = re.findall(r"(?ms)(.*?)^(\S+): \d+ scripts", done.stdout)
    row = r"(?m)^(ok|WRONG) +(\d+) (public|private) +(\S+):"
    return {target: re.findall(row, text) for text, target in found if target != "all"}


@pytest.mark.nightly
def test_each_shipped_script_fails_until_its_bug_is_repaired(shipped_scripts):
    wrong = {name for rows in shipped_scripts.values() for mark, *_, name in rows if mark != "ok"}
    # This script saves in a process of its own, which a repair in memory does not reach.
    assert wrong <= {"tf-keras-tf-keras-global-policy-lost"}


@pytest.mark.nightly
def test_nine_in_ten_shipped_scripts_use_only_public_api(shipped_scripts):
    kinds = [api for rows in shipped_scripts.values() for _, _, api, _ in rows]
    assert kinds.count("public") >= 0.9 * len(kinds)


@pytest.mark.nightly
def test_the_median_over_all_targets_has_at_most_thirty_lines(shipped_scripts):
    lengths = [int(length) for rows in shipped_scripts.values() for _, length, _, _ in rows]
    assert statistics.median(lengths) <= 30


TOO_LONG = pytest.mark.xfail(strict=True, raises=AssertionError, reason="See docs/benchmarks.md.")
SHORT = [
    "keras-jax",
    "keras-tensorflow",
    "keras-torch",
    "torch",
    "torch-distributed",
    "transformers",
]
LONG = ["flax", "peft", "tensorflow", "tf-keras", "tf1-graph"]


@pytest.mark.nightly
@pytest.mark.parametrize("name", [*SHORT, *(pytest.param(name, marks=TOO_LONG) for name in LONG)])
def test_the_median_shipped_script_is_short(shipped_scripts, name):
    median = statistics.median(int(length) for _, length, _, _ in shipped_scripts[name])
    assert median <= (45 if name == "torch-distributed" else 25)
