"""All ranks that hold a value hold the same one."""

import pytest

from weightproof.program.operations import Program, Train
from weightproof.program.spec import ModelSpec


@pytest.mark.needs("replicas")
def test_two_ranks_take_the_step_that_one_takes(framework):
    def trained(ranks):
        program = Program(model=ModelSpec(ranks=ranks), operations=[Train()])
        return framework.run(program)[-1].weights["weight/l0.kernel"]

    assert trained(2) == pytest.approx(trained(1), abs=1e-6)


@pytest.mark.needs("replicas")
def test_replicas_agree_bit_for_bit(target, holds):
    """Weights, slots, averages and counters always do. Statistics do after a load from disk."""
    holds("replicas/agreement")
