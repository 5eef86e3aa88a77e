"""What a search draws from depends on whether it was given an effort."""

from contextlib import closing
from itertools import islice

import pytest

from weightproof.gate import frameworks
from weightproof.gate.settings import Settings
from weightproof.known import baseline
from weightproof.results.records import TargetResult
from weightproof.search.engine import Effort, Search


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


@pytest.mark.parametrize("targets", [[], ["torch"]])
def test_a_shipped_bug_that_no_program_shows_is_replayed_only_on_a_named_target(targets):
    pytest.importorskip("torch")
    (request,) = (r for r in frameworks.requests(Settings(targets=targets)) if r.name == "torch")
    results = Search([request], Effort(programs=1, jobs=1), baseline.shipped()).run().results
    unseen = [finding for finding in results.findings if not finding.occurrences]
    assert {(f.status, f.reproduced) for f in unseen} == {("known", bool(targets))}
