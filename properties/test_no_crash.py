"""A valid program neither raises, hangs nor kills its process, and leaves its state readable."""


def test_valid_programs_run(target, holds):
    holds("no-crash")
