"""Code that owns its loop is cut wherever it wrote a checkpoint."""

import pytest


def test_a_correct_loop_passes_at_each_of_its_own_checkpoints(check):
    results = check("loops.py:correct")
    assert results.exit_status == 0
    assert results.targets[0].grid.cuts == (2, 4, 6)


def test_the_grid_calls_nothing_identical_after_a_restart_that_took_no_step(check):
    grid = check("loops.py:forgetful").targets[0].grid
    assert (grid.cuts, grid.rows["momentum"]) == ((2, 4, 6), ("differs", "differs", "absent"))


def test_lost_state_is_named(check):
    [finding] = check("loops.py:forgetful").findings
    assert finding.component == "momentum"
    assert finding.timeline == ("train(2)", "save", "restart", "train(1)")


def test_a_resumed_loop_must_end_where_the_uninterrupted_one_does(check):
    [finding] = check("loops.py:overlong").findings
    assert "the restart counts from zero" in finding.summary
    assert "went on from another place" in dict(finding.details)["cause"]


def test_a_lost_shuffle_is_one_finding(check):
    [finding] = check("loops.py:reshuffled").findings
    assert finding.component == "random.numpy"


@pytest.mark.parametrize(
    ("name", "reason"),
    [("unsaved", "wrote no checkpoint"), ("unwatched", "never called watch.step")],
)
def test_a_loop_that_cannot_be_cut_is_inconclusive(check, name, reason):
    results = check(f"loops.py:{name}")
    assert results.exit_status == 3
    assert reason in results.doubts[0]


@pytest.mark.nightly
def test_lightning_replays_data_when_it_resumes_inside_an_epoch(check):
    pytest.importorskip("lightning")
    [finding] = check("lightning_mid_epoch.py:job", programs=3).findings
    assert "output.batch" in finding.summary


@pytest.mark.nightly
def test_keras_loses_the_random_state_of_dropout(check, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    [finding] = check("keras_dropout.py:job", programs=2).findings
    assert finding.summary == "model.random (generator SeedGenerator) is not restored"
