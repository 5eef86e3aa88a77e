"""A program ends bit-identical to its twin, which is never interrupted or watched.

In the twin, saves, loads and copies are gone, a rollback cuts out what it undid, and `fit` is
unrolled into single steps. A difference counts only if two runs of the twin agree.
"""


def test_interruptions_leave_no_trace(target, holds):
    holds("resume")
