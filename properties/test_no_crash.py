"""A valid program neither raises, hangs nor kills its process, and leaves its state readable."""

import pytest

from weightproof.program.operations import Load, Program, Save, Train


@pytest.mark.needs("load")
def test_a_model_that_was_saved_before_its_first_step_can_be_trained(framework):
    assert len(framework.run(Program(operations=[Save(), Load(), Train()]))) == 4


def test_valid_programs_run(target, holds):
    """The framework may stop one on purpose: by refusing a rebinding, or by a documented guard."""
    holds("no-crash/errors")
