"""The sweep leaves no class or option to luck, and notes which code it has run."""

from contextlib import closing

import pytest

from weightproof.adapters import registry
from weightproof.known.bugs import SourceEdit
from weightproof.program.operations import Save
from weightproof.program.spec import Part
from weightproof.targets import script, sweep
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def target():
    with closing(Target(registry.adapter("torch"), Environment())) as started:
        yield started


@pytest.fixture(scope="module")
def planned(target):
    return target.source_of_programs.planned(0)


def first_with(planned, kind, *options):
    def is_it(part):
        return part.kind == kind and {*part.options} == {*options}

    return next(program for program in planned if any(map(is_it, program.parts)))


def test_every_optimizer_and_scheduler_has_a_program(planned):
    kinds = {part.kind.removeprefix("With") for program in planned for part in program.parts}
    for module, base in [(torch.optim, "Optimizer"), (torch.optim.lr_scheduler, "LRScheduler")]:
        classes = {name for name in module.__all__ if isinstance(getattr(module, name), type)}
        assert classes - kinds == {base}


@pytest.mark.parametrize(
    ("part", "file", "old", "new"),
    [
        (
            Part(kind="Rprop", options={"maximize": True}),
            "torch/optim/rprop.py",
            "grad = grad if not maximize else -grad",
            "pass",
        ),
        (
            Part(kind="StepLR"),
            "torch/optim/lr_scheduler.py",
            "(self.last_epoch % self.step_size != 0)",
            "(self.last_epoch % self.step_size != 1)",
        ),
    ],
)
def test_a_formula_that_is_as_wrong_in_the_twin_is_caught(target, planned, part, file, old, new):
    program = first_with(planned, part.kind, *part.options)
    assert not target.examine(program).failures
    with target.repaired([SourceEdit(file=file, old=old, new=new)]):
        [failure] = target.examine(program).failures
    assert failure.violation.violation.check == "training-step/formula"


def test_a_scheduler_that_swaps_the_rates_of_two_groups_is_caught(target, planned):
    old = "self.optimizer.param_groups, self.get_lr(), strict=True"
    new = old.replace("get_lr()", "get_lr()[::-1]")
    grouped = [program for program in planned if program.optimizer.groups]
    assert not [program for program in grouped if target.examine(program).failures]
    with target.repaired([SourceEdit(file="torch/optim/lr_scheduler.py", old=old, new=new)]):
        [failure] = target.examine(first_with(grouped, "CosineAnnealingWarmRestarts")).failures
    assert failure.violation.violation.check == "training-step/formula"


def test_every_assembly_can_take_a_step(target, planned):
    kinds = {part.kind for program in planned for part in program.parts if part.assembled}
    assert [kind for kind in kinds if not target.examine(first_with(planned, kind)).checks] == []


def test_an_averaged_model_that_leaves_out_the_buffers_is_caught(target, planned):
    old = "b_swa.detach().copy_(b_model.detach().to(b_swa.device))"
    averaging = (p for p in planned if p.optimizer.ema and len(p.model.layers) > 2)
    program = next(program for program in averaging if Save() in program.operations)
    assert not target.examine(program).failures
    with target.repaired([SourceEdit(file="torch/optim/swa_utils.py", old=old, new="pass")]):
        failures = target.examine(program).failures
    assert [failure.component for failure in failures] == ["copied"]


def test_a_scheduler_that_forgets_its_bad_epochs_is_caught(target, planned):
    old = "        self._init_is_better(\n            mode=self.mode,"
    new = f"        self.num_bad_epochs = 0\n{old}"
    with target.repaired([SourceEdit(file="torch/optim/lr_scheduler.py", old=old, new=new)]):
        failures = target.examine(first_with(planned, "WithReduceLROnPlateau")).failures
    assert "num_bad_epochs" in failures[0].summary


def test_an_optimizer_that_can_take_no_step_is_not_set_aside(target, planned):
    edit = SourceEdit(file="torch/optim/adamax.py", old='"foreach": foreach,', new="")
    with target.repaired([edit]):
        [failure] = target.examine(first_with(planned, "Adamax")).failures
    assert failure.error == "KeyError: 'foreach'"


def test_an_optimizer_that_refuses_its_own_defaults_is_not_set_aside(target):
    old = "        loss = None\n"
    edit = SourceEdit(
        file="torch/optim/adamax.py", old=old, new="        raise ValueError('No.')\n"
    )
    with target.repaired([edit]):
        [failure] = target.examine(sweep.around(Part(kind="Adamax"))).failures
    assert failure.error == "ValueError: No."


def test_an_assembly_that_the_tested_release_refuses_is_not_set_aside(target, planned):
    old = "optimizer = optimizer or schedulers[0].optimizer"
    with target.repaired([SourceEdit(file="torch/optim/lr_scheduler.py", old=old, new="pass")]):
        [failure] = target.examine(first_with(planned, "WithChainedScheduler")).failures
    assert "expects all schedulers" in failure.error


def test_a_layer_that_slips_in_its_first_step_is_not_taken_for_a_wrong_guess(target, planned):
    old = "return F.prelu(input, self.weight)"
    edit = SourceEdit(file="torch/nn/modules/activation.py", old=old, new="return self.absent_name")
    program = first_with(planned, "PReLU")
    with target.repaired([edit]):
        [failure] = target.examine(program).failures
    assert "absent_name" in failure.error


def test_an_option_that_a_constructor_drops_is_caught(target, planned):
    edit = SourceEdit(
        file="torch/optim/adamax.py", old='"foreach": foreach,', new='"foreach": None,'
    )
    program = first_with(planned, "Adamax", "foreach")
    with target.repaired([edit]):
        [failure] = target.examine(program).failures
        seen, runner = failure.violation, target.runner
        long = script.write(runner.adapter, runner.versions, seen.history, seen.violation)
        scripts = [target.script(program, failure, verify=True), long]
        assert [script.run(runner, source) for source in scripts] == [1, 1]
    assert failure.summary.startswith("Adamax.foreach was given as True, but is None")
    assert scripts[0].endswith("np.testing.assert_equal(got, True)\n")
    assert [script.run(runner, source) for source in scripts] == [0, 0]
