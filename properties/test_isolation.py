"""An operation changes only what it names."""

import pytest
from numpy.testing import assert_equal

from weightproof.program.operations import Predict, Program, Save, Train


@pytest.mark.needs("predict")
def test_predicting_and_saving_change_nothing(framework):
    _, trained, _, saved = framework.run(Program(operations=[Train(), Predict(), Save()]))

    assert_equal(saved.everything, trained.everything)


@pytest.mark.needs("train")
def test_the_rest_of_the_model_stays(target, holds):
    """Predicting, saving and rebuilding change nothing, and setting one layer leaves the rest."""
    holds("isolation/own_state")


@pytest.mark.needs("train")
def test_nothing_else_is_reached(target, holds):
    """The model that a copy was made from, snapshots and the caller's arrays stay as they are."""
    holds("isolation/other_objects")


@pytest.mark.needs("train")
def test_reading_takes_no_step(target, holds):
    """A save before the first step may make slots, but none that count a step or hold momentum."""
    holds("isolation/new_slots")
