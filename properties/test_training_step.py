"""One training step, from the state that was observed, is the step that NumPy takes."""

import pytest

from weightproof.program.operations import Program, Train
from weightproof.program.spec import OptimizerSpec


@pytest.mark.needs("train")
def test_twice_the_rate_gives_twice_the_step(framework):
    def step(rate):
        program = Program(optimizer=OptimizerSpec(rate=rate), operations=[Train()])
        before, after = (each.weights["weight/l0.kernel"] for each in framework.run(program))
        return after - before

    assert step(0.5) == pytest.approx(2 * step(0.25), abs=1e-6)


@pytest.mark.needs("train")
def test_a_step_is_the_references_step(target, holds):
    """Weights, slots, accumulators, statistics, counters, loss scale and loss all agree.

    The tolerance is derived for each element from float32 rounding. A closed accumulation window
    leaves nothing behind, whatever went into it.
    """
    holds("training-step/reference")


@pytest.mark.needs("rules")
def test_the_other_optimizers_and_schedules_follow_their_published_rules(target, holds):
    """From a new optimizer on, with each option that the rule has."""
    holds("training-step/formula")


@pytest.mark.needs("fit")
def test_stock_callbacks_do_what_their_docs_say(target, holds):
    """Which epochs run, which are saved, at which rates, and which weights a fit ends on."""
    holds("training-step/callbacks")


@pytest.mark.needs("model.inspected")
def test_an_update_applies_constraints_and_gives_an_averaged_model_the_buffers(target, holds):
    holds("training-step/consequences")


@pytest.mark.needs("layer=dropout")
def test_dropout_draws_anew_in_each_step(target, holds):
    """Its random state moves on, wherever the framework keeps one that can be read."""
    holds("training-step/random_state")


@pytest.mark.needs("model.precision=mixed_bfloat16", "model.precision=mixed_float16")
def test_mixed_precision_keeps_32_bits(target, holds):
    """It computes in 16 bits, but rounds no variable to them."""
    holds("training-step/precision")
