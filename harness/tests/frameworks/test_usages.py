"""Each usage holds on the installed frameworks, and a planted slip makes one fail."""

import re
from contextlib import ExitStack, closing
from functools import cache

import pytest

from weightproof.adapters import library, registry
from weightproof.changes import judge
from weightproof.known import bugs
from weightproof.known.bugs import SourceEdit
from weightproof.program.operations import Program, Usage
from weightproof.program.spec import OptimizerSpec, Part
from weightproof.targets import script
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

pytest.importorskip("torch")

OPTIMIZER = OptimizerSpec(algorithm=Part(kind="adam"), schedule=Part(kind="exponential"))


@pytest.fixture(scope="module")
def target_of():
    def start(name):
        pytest.importorskip(name.partition("-")[0])
        return stack.enter_context(closing(Target(registry.adapter(name), Environment())))

    with ExitStack() as stack:
        yield cache(start)


def using(name):
    return Program(optimizer=OPTIMIZER, operations=[Usage(name=name)])


@pytest.mark.parametrize(
    "name",
    [
        "torch",
        "keras-torch",
        pytest.param("keras-jax", marks=pytest.mark.nightly),
        pytest.param("keras-tensorflow", marks=pytest.mark.nightly),
    ],
)
def test_every_usage_holds_and_repeats_itself_once_the_known_bugs_are_repaired(target_of, name):
    target = target_of(name)
    of_usages = [b for b in bugs.shipped() for c in b.cases_on(name) if "usage" in c.symptom.needs]
    with target.repaired([edit for bug in of_usages for edit in bug.repair_on(name)]):
        for usage in target.runner.contract.usages:
            program = using(usage).but(optimizer=OPTIMIZER if name == "torch" else OptimizerSpec())
            assert [failure.summary for failure in target.examine(program).failures] == [], usage
            runs = target.runner.run(program), target.runner.run(program)
            assert runs[0].events[1].views["usage"], usage
            assert list(judge.differences(*runs)) == [], usage
            # Another process has other addresses and folders, and so would differ from its base.
            texts = " ".join(
                str(v) for v in runs[0].events[1].views["usage"].values() if not v.ndim
            )
            assert not re.search(" at 0x|weightproof-", texts), usage


@pytest.mark.parametrize(
    ("name", "usage", "file", "old", "new"),
    [
        ("torch", "closure", "torch/optim/adam.py", "loss = closure()", "closure()"),
        (
            "torch",
            "epoch_given",
            "torch/optim/lr_scheduler.py",
            "base_lr * self.gamma**self.last_epoch",
            "base_lr * self.gamma",
        ),
        (
            "keras-torch",
            "stateful_rnn",
            "keras/src/layers/rnn/rnn.py",
            "self_state.assign(state)",
            "pass",
        ),
    ],
)
def test_a_slip_is_found_and_its_script_shows_it(target_of, name, usage, file, old, new):
    target, program = target_of(name), using(usage)
    with target.repaired([SourceEdit(file=file, old=old, new=new)]):
        [failure] = target.examine(program).failures
        source = target.script(program, failure, verify=True)
        assert script.run(target.runner, source) == 1
    assert (failure.oracle, failure.component) == ("equivalence", usage)
    assert script.run(target.runner, source) == 0


def test_an_attribute_that_a_usage_misses_is_the_frameworks_fault(target_of):
    target, old = target_of("torch"), "module.__class__ = param_cls"
    with target.repaired([SourceEdit(file="torch/nn/utils/parametrize.py", old=old, new="pass")]):
        [failure] = target.examine(using("parametrizations")).failures
    assert failure.oracle == "no-crash"


@pytest.mark.parametrize("name", ["torch", "torch-distributed", "keras-torch", "keras-jax"])
def test_no_helper_of_a_usage_takes_the_name_of_another_definition(name):
    statements = set(library._statements(registry.adapter(name).runtime))
    of_usages = {s.name for s in statements if "Observations" in s.uses}
    used = {other for s in statements if s.name in of_usages for other in s.uses} | of_usages
    defined = [s.name for s in statements if s.name in used and not s.is_import]
    assert sorted({one for one in defined if defined.count(one) > 1}) == []
