"""A restart is placed by the state that it starts from, and what is wrong is said plainly."""

import pytest

from weightproof.check.subject import Scope


@pytest.mark.parametrize("name", ["logging", "background", "at_the_top"])
def test_logs_and_late_saves_are_no_failures(check, name):
    results = check(f"saving_loops.py:{name}")
    assert (results.exit_status, results.findings) == (0, ())
    assert results.targets[0].checks["resume"] > 20


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("never_loading", "restarted from scratch"),
        ("sorted_as_text", "ignored the newest checkpoint: it went on from step 9"),
        ("repeating", "repeats 3 steps: step 4 gets the batch of step 1"),
        ("skipping", "skips 3 batches"),
        ("best_overwritten", "best.npy is overwritten"),
        ("not_stopped", "the run had ended, and a restart trains 1 step more"),
    ],
)
def test_one_mistake_is_one_finding_with_a_remedy(check, name, words):
    results = check(f"saving_loops.py:{name}")
    [finding] = results.findings
    assert words in finding.summary
    assert dict(finding.details)["to mend"]
    assert not results.doubts


def test_a_restarted_run_is_restarted_again(check):
    [finding] = check("saving_loops.py:second_restart").findings
    assert sum(step.startswith("restart") for step in finding.timeline) == 2


def test_a_glob_that_matches_no_file_names_those_that_were_saved(check):
    [doubt] = check("saving_loops.py:wrong_glob").doubts
    assert "matches none of the files that were saved: last" in doubt


def test_noisy_training_is_inconclusive_until_a_tolerance_is_given(check):
    exact = check("saving_loops.py:noisy")
    assert (exact.exit_status, exact.findings) == (3, ())
    assert "--tolerance auto" in exact.doubts[0]
    assert check("saving_loops.py:noisy", Scope(tolerance="auto")).exit_status == 0


@pytest.mark.parametrize("tolerance", ["exact", "auto"])
def test_a_loss_fails_however_noisy_the_training_is(check, tolerance):
    [finding] = check("saving_loops.py:noisy_and_forgetful", Scope(tolerance=tolerance)).findings
    assert finding.component == "momentum"


def test_a_job_that_is_not_repeatable_is_held_to_the_run_that_saved(check):
    assert check("unjudgeable.py:unseeded", Scope(tolerance="auto")).exit_status == 0
    [finding] = check("unjudgeable.py:unseeded_and_forgetful").findings
    assert finding.component == "momentum"


@pytest.mark.nightly
@pytest.mark.parametrize("seed", range(20))
def test_noise_alone_raises_no_alarm(check, seed):
    assert check("saving_loops.py:noisy", Scope(tolerance="auto"), seed=seed).exit_status == 0
