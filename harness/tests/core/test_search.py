"""From a planted fault to one finding, its witness, its script, and its life as a known finding."""

import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from weightproof.adapters.reference import Reference
from weightproof.known.baseline import Known
from weightproof.program import operations as ops
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.spec import Call, Layer, ModelSpec, OptimizerSpec, Part
from weightproof.search.engine import Effort, Request, Search
from weightproof.search.reduce import Reduction, reduce
from weightproof.targets import generator
from weightproof.targets.simplify import PLAIN_ALGORITHMS
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment


def search(fault, known=(), programs=40, kind=Target):
    request = Request("reference", partial(kind, Reference(fault), Environment()))
    return Search([request], Effort(programs=programs, jobs=1), known).run()


def run_script(source, folder):
    (path := folder / "finding.py").write_text(source)
    return subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def found():
    return search("ForgetsAverages")


@pytest.fixture(scope="module")
def known(found):
    return [
        Known(id=id, summary="", reason="r", witness=e.witness) for id, e in found.evidence.items()
    ]


def test_one_bug_is_one_finding_with_a_short_witness(found):
    (finding,) = found.results.findings
    assert (finding.status, finding.oracle) == ("new", "ema-persistence")
    assert len(finding.timeline) == 3
    assert finding.setup.endswith(": dense; sgd, ema")
    assert finding.occurrences > 1
    assert found.results.exit_status == 1


def test_the_curves_follow_the_element_that_is_furthest_off():
    program = Program(optimizer=OptimizerSpec(ema=True), operations=[Train(), Save(), Load()])
    with closing(Target(Reference("ForgetsAverages"), Environment())) as target:
        failure = target.examine(program).failures[0]
        series = target.explain(program, failure).picture.series
    name, events = failure.violation.violation.got.name, failure.violation.history.events
    widest = abs(events[3].state[name] - events[2].state[name]).max()
    assert abs(series["average"][-1] - series["expected average"][-1]) == pytest.approx(widest)


def test_the_main_route_does_not_count_as_never_used(found):
    assert not any("npz" in gap for gap in found.results.targets[0].not_checked)


def test_a_known_finding_passes_the_gate_and_its_cost_is_counted(known):
    results = search("ForgetsAverages", known).results
    assert [finding.status for finding in results.findings] == ["known"]
    assert 0 < results.targets[0].suppressed_share < 0.05
    assert results.exit_status == 0


def test_a_known_finding_that_is_gone_is_fixed(known):
    statuses = {f.oracle: f.status for f in search("ForgetsSlots", known).results.findings}
    assert statuses == {"ema-persistence": "fixed", "slot-order": "new"}


def test_a_known_finding_does_not_hide_another(known):
    class ForgetsBoth(Reference):
        def definitions(self, setup):
            both = "class Trainer(faults.ForgetsAverages): lost = ('ema', 'accumulator')"
            return f"{both}\n{super().definitions(setup)}"

    request = Request("reference", partial(Target, ForgetsBoth(), Environment()))
    findings = Search([request], Effort(programs=60, jobs=1), known).run().results.findings
    assert [(f.component, f.status) for f in findings] == [("ema", "known"), ("accumulator", "new")]


def test_a_failure_that_a_fresh_process_does_not_repeat_is_flaky():
    class OnlyWhenWarm(Target):
        def examine(self, program, *, fresh=False):
            return super().examine(Program() if fresh else program)

    results = search("OnePercentTooFar", programs=3, kind=OnlyWhenWarm).results
    assert {finding.status for finding in results.findings} == {"flaky"}
    assert results.exit_status == 0


def test_a_slip_in_an_adapter_is_our_fault_and_no_finding():
    class Clumsy(Reference):
        def predict(self, op, step):
            return "output = misspelt"

    request = Request("reference", partial(Target, Clumsy(), Environment()))
    results = Search([request], Effort(programs=2, jobs=1)).run().results
    assert not results.findings
    assert "weightproof's own fault" in results.doubts[0]
    assert results.exit_status == 3


@pytest.mark.parametrize(
    ("fault", "expected"), [("FitSkipsLastBatch", {"no-crash", "resume"}), (None, {"no-crash"})]
)
def test_a_crash_does_not_hide_what_only_the_twin_shows_before_it(fault, expected, monkeypatch):
    class Brittle(Reference):
        def rebuild(self, op, step):
            return "raise RuntimeError"

    program = Program(operations=[ops.Fit(batches=2), ops.Rebuild()])
    monkeypatch.setattr(generator, "programs", lambda *_: iter([program]))
    request = Request("reference", partial(Target, Brittle(fault), Environment()))
    results = Search([request], Effort(jobs=1)).run().results
    assert {finding.oracle for finding in results.findings} == expected
    assert results.targets[0].programs == len(expected)


def test_reduction_strips_operations_model_and_optimizer():
    layers = [Layer(name="l0", kind="conv"), Layer(name="l1", kind="batch_norm"), Layer(name="l2")]
    noise = [ops.SetWeights(seed=3), ops.Predict(), Train(steps=4), ops.Rebuild(), ops.SetRate()]
    program = Program(
        model=ModelSpec(layers=layers, calls=[Call(layer=x.name) for x in layers], head=2),
        optimizer=OptimizerSpec(algorithm=Part(kind="nadam"), ema=True, clip="norm"),
        operations=[*noise, Save(route="snapshot"), *noise, Load(into="live"), *noise],
    )
    with closing(Target(Reference("ForgetsSlots"), Environment())) as target:
        examination = target.examine(program)
        reduced = reduce(target, Reduction(program, examination.failures[0], examination))
        assert not target.examine(reduced.neighbour).failures
    assert sorted(op.op for op in reduced.program.operations) == ["load", "save", "train"]
    assert reduced.program.optimizer == OptimizerSpec(algorithm=PLAIN_ALGORITHMS[1])
    assert [layer.kind for layer in reduced.program.model.layers] == ["dense"]
    assert reduced.executions < 40


def test_freezing_on_the_way_reduces_to_a_layer_that_is_frozen_from_the_start():
    names = ("l0", "l1")
    model = ModelSpec(layers=[Layer(name=n) for n in names], calls=[Call(layer=n) for n in names])
    program = Program(model=model, operations=[ops.Freeze(), ops.Copy(route="deepcopy")])
    with closing(Target(Reference("CopyThaws"), Environment())) as target:
        examination = target.examine(program)
        reduced = reduce(target, Reduction(program, examination.failures[0], examination))
    assert reduced.program.operations == (ops.Copy(route="deepcopy"),)
    assert reduced.program.model.layer("l0").frozen


SLOTS = OptimizerSpec(algorithm=Part(kind="adam"))
DROPOUT = ModelSpec(
    layers=[Layer(name="l0"), Layer(name="l1", kind="dropout")],
    calls=[Call(layer="l0"), Call(layer="l1")],
)
SCRIPTS = {
    "OnePercentTooFar": Program(operations=[Train()]),
    "GroupsSlotsByRole": Program(optimizer=SLOTS),
    "ForgetsSlots": Program(optimizer=SLOTS, operations=[Train(), Save(), Load(into="process")]),
    "HiddenGenerator": Program(model=DROPOUT, operations=[Train(), Save(), Load(), Train()]),
    "SecondFitRaises": Program(operations=[ops.Fit(), ops.Fit()]),
    "LosesNegativeZero": Program(operations=[ops.SetWeights(awkward=True)]),
    "ShallowCopy": Program(operations=[ops.Copy(route="deepcopy"), Train()]),
    "SwallowsDamage": Program(operations=[Save(), ops.LoadDamaged()]),
}


@pytest.mark.parametrize("fault", SCRIPTS)
def test_a_script_fails_while_the_bug_is_there_and_passes_once_it_is_not(fault, tmp_path):
    with closing(Target(Reference(fault), Environment())) as target:
        source = target.script(SCRIPTS[fault], target.examine(SCRIPTS[fault]).failures[0])
    broken = run_script(source, tmp_path)
    assert (broken.returncode, broken.stdout.split()[-1]) == (1, "BUG"), broken.stderr
    assert "got:" in broken.stdout
    assert "expected:" in broken.stdout
    mended = run_script(source.replace(f"faults.{fault}", "faults.Trainer"), tmp_path)
    assert (mended.returncode, mended.stdout.split()[-1]) == (0, "OK"), mended.stderr
