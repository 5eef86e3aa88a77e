"""What was set is what is read, and what was saved is what is loaded."""

import pytest
from hypothesis import given, settings
from numpy.testing import assert_equal

import weightproof
from weightproof.program.operations import Load, Program, Save, SetWeights, Train


@pytest.mark.needs("load")
def test_a_save_has_the_trained_weights_and_not_those_that_were_set(framework):
    program = Program(operations=[SetWeights(), Train(), Save(), Load()])
    _, as_set, trained, _, loaded = framework.run(program)

    assert_equal(loaded.weights, trained.weights)
    assert (loaded.weights["weight/l0.kernel"] != as_set.weights["weight/l0.kernel"]).any()


@pytest.mark.needs("layer=batch_norm")
@settings(max_examples=10, deadline=None, derandomize=True)
@given(program=weightproof.programs())
def test_after_any_program_the_weights_come_back(framework, program):
    *_, saved, loaded = framework.run(program.then(Save(), Load()))

    assert_equal(loaded.weights, saved.weights)


@pytest.mark.needs("train")
def test_what_is_set_is_read_back(target, holds):
    """Every weight has the given bits and dtype, signed zeros and denormals too."""
    holds("weight-round-trip/setting")


@pytest.mark.needs("train")
def test_what_is_saved_is_loaded(target, holds):
    """Weights, counters, rate, loss scale and random state, as far as the route promises them.

    The loaded model also computes the same function.
    """
    holds("weight-round-trip/loading")


@pytest.mark.needs("train")
def test_predictions_come_from_the_reported_weights(target, holds):
    """Reading alone proves nothing, since a stale copy can agree with its own file."""
    holds("weight-round-trip/predicting")


@pytest.mark.needs("load_damaged")
def test_a_damaged_checkpoint_is_refused(target, holds):
    """That is one which is cut short, or which belongs to another model."""
    holds("weight-round-trip/damage")
