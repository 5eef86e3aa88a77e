"""An operation changes only what it names.

- Predicting, evaluating, saving and rebuilding change nothing.
- Setting one layer leaves the others and the optimizer alone.
- Nothing reaches the model that a copy was made from, a snapshot, or the arrays of the caller.
"""


def test_operations_change_only_what_they_name(target, holds):
    holds("isolation")
