"""A framework often documents several ways to do one thing. They must agree."""

import pytest
from numpy.testing import assert_equal

from weightproof.program.operations import Assign, Program, SetWeights


@pytest.mark.needs("assign")
def test_assigning_in_place_gives_what_setting_a_layer_gives(framework):
    _, assigned = framework.run(Program(operations=[Assign(seed=3)]))
    _, given = framework.run(Program(operations=[SetWeights(scope="layer", seed=3)]))

    assert_equal(assigned.weights, given.weights)


@pytest.mark.needs("usage")
def test_other_documented_ways_agree_with_the_usual_one(target, holds):
    """A step with a closure is a step, a lazy module loads like a plain one, and so on."""
    holds("equivalence/usages")
