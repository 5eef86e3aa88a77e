"""A new weight, optimizer or rate is used or refused, and never silently stale."""

import pytest
from numpy.testing import assert_equal

from weightproof.program.operations import Assign, Program, Train


@pytest.mark.needs("assign")
def test_training_goes_on_from_what_was_assigned(framework):
    *_, after_a_step = framework.run(Program(operations=[Train(), Assign(seed=1), Train()]))
    *_, at_once = framework.run(Program(operations=[Assign(seed=1), Train()]))

    assert_equal(after_a_step.weights, at_once.weights)


@pytest.mark.needs("train")
def test_what_is_assigned_is_read_back(target, holds):
    """A layer's variables, a kernel and the rate have the new values."""
    holds("reassignment/assigning")


@pytest.mark.needs("rebind_weight", "rebind_optimizer", "set_rate")
def test_training_and_prediction_use_the_new_one(target, holds):
    """Unless the framework refused, both go as the reference does with the replacement."""
    holds("reassignment/using")


@pytest.mark.needs("rebind_weight", "rebind_optimizer", "set_rate")
def test_a_refusal_names_what_was_replaced(target, holds):
    """A deliberate error or a new warning about it ends the checks above. Others do not."""
    holds("reassignment/refusing")
