"""Moving averages exist, follow the weights, survive, and keep following afterwards."""

import pytest
from hypothesis import given, settings
from numpy.testing import assert_equal

import weightproof
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.spec import OptimizerSpec


@pytest.mark.needs("optimizer.ema")
def test_an_average_goes_on_following_after_a_load(framework):
    operations = [Train(steps=2), Save(), Load(), Train(seed=1)]
    program = Program(optimizer=OptimizerSpec(ema=True), operations=operations)
    *_, saved, _, trained = framework.run(program)

    expected = 0.75 * saved.averages["ema/l0.kernel"] + 0.25 * trained.weights["weight/l0.kernel"]
    assert trained.averages["ema/l0.kernel"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.needs("optimizer.ema")
@settings(max_examples=10, deadline=None, derandomize=True)
@given(program=weightproof.programs().filter(lambda program: program.optimizer.ema))
def test_after_any_program_the_averages_come_back(framework, program):
    *_, saved, loaded = framework.run(program.then(Train(), Save(), Load()))

    assert saved.averages
    assert_equal(loaded.averages, saved.averages)


@pytest.mark.needs("optimizer.ema")
def test_averages_follow_the_weights(target, holds):
    """After a step, each is `momentum * average + (1 - momentum) * weight`.

    A step that the loss scale skips leaves them alone.
    """
    holds("ema-persistence/recurrence")


@pytest.mark.needs("optimizer.ema")
def test_averages_survive(target, holds):
    """Every route that promises them brings them back bit for bit."""
    holds("ema-persistence/loading")


@pytest.mark.needs("set_weights.scope=optimizer")
def test_averages_can_be_set(target, holds):
    """Setting the optimizer's state gives them the values that were passed."""
    holds("ema-persistence/setting")


@pytest.mark.needs("swap_ema", "fit")
def test_swapping_is_undone(target, holds):
    """Swapped in, they are what predicts. Swapping them out leaves everything as it was."""
    holds("ema-persistence/swapping")


@pytest.mark.needs("finalize_ema", "fit")
def test_finalizing_puts_them_in_place(target, holds):
    """Afterwards the trained weights are exactly the averages."""
    holds("ema-persistence/finalizing")


@pytest.mark.needs("fit")
def test_an_average_that_was_never_taken_is_not_used(target, holds):
    """A `fit` that makes no update leaves the weights as they were."""
    holds("ema-persistence/empty_fit")
