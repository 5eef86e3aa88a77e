import math

from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from weightproof.upgrades.bisection import Release, first_change

RELEASES = [Release("toy", Version(f"1.{minor}")) for minor in range(40)]


@given(st.integers(1, 39))
def test_the_first_changed_release_is_found_by_halving(first):
    tried = []

    def changed(release):
        tried.append(release)
        return release.version.minor >= first

    change = first_change(RELEASES, changed)
    assert (change.before, change.after) == (RELEASES[first - 1], RELEASES[first])
    assert len(tried) <= math.ceil(math.log2(len(RELEASES)))


@given(st.integers(1, 39), st.sets(st.integers(1, 38)))
def test_releases_that_cannot_run_widen_the_answer_and_never_falsify_it(first, broken):
    change = first_change(
        RELEASES, lambda r: None if r.version.minor in broken else r.version.minor >= first
    )
    assert RELEASES[first] in (*change.undecided, change.after)
    assert {release.version.minor for release in change.undecided} <= broken
