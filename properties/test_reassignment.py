"""A new weight, optimizer or rate is seen by training and prediction alike, or is refused.

An error or a warning is a refusal. Going on in silence with the old one is a failure.
"""


def test_nothing_is_silently_stale(target, holds):
    holds("reassignment")
