"""A framework often documents several ways to do one thing. They must agree."""

import pytest
from numpy.testing import assert_equal

from weightproof.program.operations import Fit, Program, Train


@pytest.mark.needs("fit")
def test_a_fit_of_two_batches_is_two_steps(framework):
    *_, fitted = framework.run(Program(operations=[Fit(batches=2)]))
    *_, stepped = framework.run(Program(operations=[Train(steps=2)]))

    assert_equal(fitted.weights, stepped.weights)


@pytest.mark.needs("usage")
def test_other_documented_ways_agree_with_the_usual_one(target, holds):
    """A step with a closure is a step, a lazy module loads like a plain one, and so on."""
    holds("equivalence/usages")
