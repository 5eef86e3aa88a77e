"""A change leaves all else as it was. This needs `--weightproof-base`."""

import pytest


@pytest.mark.needs("base")
def test_every_program_comes_out_as_it_does_on_the_base(target, holds):
    """All state is compared after each operation, bit for bit, so no reference is needed."""
    holds("behaviour")
