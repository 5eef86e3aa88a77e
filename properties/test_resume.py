"""Interruptions leave no trace."""

import pytest
from numpy.testing import assert_equal

from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.spec import OptimizerSpec, Part


@pytest.mark.needs("algorithm=adam")
def test_a_run_that_is_saved_and_loaded_ends_like_one_that_is_not(framework):
    start = Program(optimizer=OptimizerSpec(algorithm=Part(kind="adam")), operations=[Train()])
    *_, interrupted = framework.run(start.then(Save(), Load(), Train(seed=1)))
    *_, twin = framework.run(start.then(Train(seed=1)))

    assert_equal(interrupted.everything, twin.everything)


@pytest.mark.needs("train")
def test_a_program_ends_like_its_twin(target, holds):
    """Bit for bit. The twin is never interrupted or watched.

    In it, saves, loads and copies are gone, a rollback cuts out what it undid, and `fit` is
    unrolled into single steps. A difference counts only if two runs of the twin agree.
    """
    holds("resume/twin")


@pytest.mark.needs("model.inspected")
def test_a_scheduler_a_scaler_and_an_averaged_model_come_back_whole(target, holds):
    """Also what would act only many steps later, such as a count of bad epochs."""
    holds("resume/parts")
