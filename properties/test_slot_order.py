"""Each optimizer slot stays with its weight and its role."""

import pytest
from hypothesis import given, settings
from numpy.testing import assert_equal

import weightproof
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.spec import OptimizerSpec, Part


@pytest.mark.needs("algorithm=adam")
def test_adams_two_moments_come_back_each_in_its_place(framework):
    adam = OptimizerSpec(algorithm=Part(kind="adam"))
    *_, saved, loaded = framework.run(Program(optimizer=adam, operations=[Train(), Save(), Load()]))

    for slot in ("slot/l0.kernel/momentum", "slot/l0.kernel/velocity"):
        assert_equal(loaded.slots[slot], saved.slots[slot])


@pytest.mark.needs("algorithm=rmsprop")
@settings(max_examples=10, deadline=None, derandomize=True)
@given(program=weightproof.programs())
def test_after_any_program_the_slots_come_back(framework, program):
    *_, saved, loaded = framework.run(program.then(Train(), Save(), Load()))

    assert_equal(loaded.slots, saved.slots)


@pytest.mark.needs("train")
def test_slots_survive(target, holds):
    """After any route that promises them, slots and accumulators hold what they held.

    A slot is known by its value, so a swap is reported as "this one holds the values of that one".
    A weights file may skip an optimizer that does not fit, but only if it warns that it does.
    """
    holds("slot-order/loading")


@pytest.mark.needs("set_weights.scope=optimizer")
def test_slots_can_be_set(target, holds):
    """After the optimizer is set, each slot has the value that was meant for it."""
    holds("slot-order/setting")


@pytest.mark.needs("layouts")
def test_slots_lie_in_the_recorded_order(target, holds):
    """Files are read by position, so another order would load older files wrongly."""
    holds("slot-order/layout")


@pytest.mark.needs("load.into=live")
def test_a_rollback_forgets_later_slots(target, holds):
    """Going back to a checkpoint from before the slots existed does not keep what they learnt."""
    holds("slot-order/rolling_back")
