"""The models of transformers, the methods of PEFT, and a model of your own.

They have no reference, so each operation is judged by the state before it and after it.
`models/test_examples.py` has an example that fails.
"""

import pytest

pytestmark = pytest.mark.needs("whole models")


def test_a_load_brings_back_values_ties_and_the_config(target, holds):
    """Every weight is perturbed before the save, so one that is initialised again shows."""
    holds("weight-round-trip/loading")


def test_the_output_changes_only_with_what_is_meant_to_change_it(target, holds):
    """It stays through a load, a merge and an unmerge, and a disabled adapter gives the base's."""
    holds("weight-round-trip/predicting")


def test_the_same_weights_train_as_before(target, holds):
    """A load thaws nothing that the architecture freezes."""
    holds("structure/trainable")


def test_more_tokens_leave_the_old_rows_and_the_ties(target, holds):
    holds("structure/resizing")


def test_an_operation_on_one_adapter_leaves_the_others(target, holds):
    holds("isolation/others")


def test_the_step_after_a_load_is_the_one_that_the_saved_model_takes(target, holds):
    holds("resume/next_step")
