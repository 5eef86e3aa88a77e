"""What a search draws from depends on whether it was given an effort."""

from contextlib import closing
from itertools import islice

import pytest

from weightproof.gate import frameworks
from weightproof.gate.settings import Settings
from weightproof.results.records import TargetResult


@pytest.mark.parametrize(("effort", "drawn"), [({}, False), ({"programs": 40}, True)])
def test_the_quick_default_leaves_out_the_catalogue_and_says_so(effort, drawn):
    (request,) = frameworks.requests(Settings(targets=["torch"], no_baseline=True, **effort))
    if request.absent:
        pytest.skip(request.absent)
    with closing(request.open()) as target:
        parts = [part for program in islice(target.programs(0), 40) for part in program.parts]
        gaps = target.annotate(TargetResult(name="torch", programs=40)).not_checked
    assert any(part.catalogued for part in parts) == drawn
    assert any("needs --budget or --programs" in gap for gap in gaps) != drawn
