"""What a check says about a job: what fails, what is only a note, and what cannot be judged."""

import pytest

from weightproof.check.explain.wording import NO_CRASHES


def only(results):
    [finding] = results.findings
    assert (finding.status, results.exit_status) == ("new", 1)
    return finding


def test_a_correct_job_is_cut_at_every_step_and_passes(check):
    results = check("regression.py:job")
    [job] = results.targets
    assert (results.exit_status, results.findings) == (0, ())
    assert job.grid.cuts == (0, 1, 2, 3, 4, 5, 6)
    assert job.grid.rows["momentum"] == ("same",) * 7
    assert job.programs > len(job.grid.cuts) + 1


def test_lost_state_is_named_with_the_shortest_program_and_its_effect(check):
    results = check("lossy.py:forgetful")
    finding = only(results)
    assert finding.timeline == ("train(1)", "save", "restart", "train(1)")
    assert finding.summary.startswith("momentum differs")
    assert "weights differs" in dict(finding.details)["effect"]
    rows = results.targets[0].grid.rows
    assert rows["momentum"] == ("same", *["differs"] * 6)  # There is none to lose at first.
    assert rows["weights"] == ("same",) * 7


def test_a_plain_counter_is_blamed_once_it_has_been_seen_to_do_harm(check):
    finding = only(check("lossy.py:uncounted", programs=2))
    assert finding.summary == "done is 0, was 1"
    assert "confirmed" in dict(finding.details)


def test_declared_state_fails_even_if_it_has_not_acted_yet(check):
    finding = only(check("lossy.py:patient", programs=2))
    assert finding.summary == "plateau (Plateau): plateau.waited is 0, was 1"


def test_a_lost_random_state_does_not_hide_a_loss_that_acts_later(check):
    findings = check("lossy.py:globally").findings
    assert [finding.component for finding in findings] == ["random.numpy", "boost"]


def test_a_save_that_disturbs_the_run_needs_no_restart(check):
    finding = only(check("lossy.py:rounding", programs=1))
    assert finding.timeline == ("save", "train(1)")
    assert dict(finding.details)["changed by saving"].startswith("weights")


def test_the_order_of_a_set_shows_in_a_new_interpreter(check):
    finding = only(check("lossy.py:unordered", programs=2))
    assert finding.component == "scales"
    assert "restart in a new interpreter" in finding.timeline


def test_state_that_only_an_action_changes_is_reached(check):
    finding = only(check("lossy.py:annealed"))
    assert finding.timeline == ("anneal", "save", "restart", "train(1)")


def test_the_search_finds_what_only_a_rollback_shows(check):
    findings = check("lossy.py:overwriting").findings
    assert "weights" in {finding.component for finding in findings}
    assert all("roll back to step" in " ".join(finding.timeline) for finding in findings)


def test_an_error_at_load_shows_the_users_traceback_and_none_of_ours(check):
    finding = only(check("lossy.py:unloadable", programs=2))
    assert finding.oracle == "no-crash"
    assert finding.summary.startswith("load raised FileNotFoundError")
    traceback = dict(finding.details)["traceback"]
    assert '(folder / "best").read_bytes()' in traceback
    assert "driver.py" not in traceback


def test_a_load_that_kills_its_process_is_a_finding(check):
    finding = only(check("lossy.py:fatal", programs=2))
    assert finding.timeline == ("save", "restart")
    assert "exit status 7" in finding.summary


def test_bookkeeping_and_erased_differences_are_notes(check):
    results = check("innocent.py:chatty")
    [job] = results.targets
    assert results.exit_status == 0
    assert set(job.notes) == {
        "Different after a load or save, until a later step erased that: last_batch.",
        "Not restored, but never reached training state or outputs: seen, start_step.",
        "Not restored, but never drawn from: random.numpy, random.python.",
        "Different in every run, without effect: began.",
    }
    assert job.not_checked == ("ticket: there is no reader for count.", NO_CRASHES)


def test_old_runs_are_freed(check):
    assert check("innocent.py:clinging").exit_status == 0


def test_a_random_state_whose_draws_reach_nothing_is_a_note(check):
    results = check("innocent.py:wasteful")
    assert results.exit_status == 0
    note = "Not restored, but nothing depends on what is drawn: random.numpy."
    assert note in results.targets[0].notes


def test_what_is_ignored_is_listed_and_so_is_a_pattern_that_matches_nothing(check):
    results = check("innocent.py:timed")
    [job] = results.targets
    assert results.exit_status == 0
    assert job.not_checked == ("output.took: ignored.", NO_CRASHES)
    assert "Nothing matches these patterns in `ignore`: timer.*." in job.notes


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("unseeded", "Drawn from, but not the same in both runs: random.numpy"),
        ("idle", "No state changed in 6 steps"),
        ("diverging", "Training ends with NaN"),
        ("broken", "after 3 steps: step raised ZeroDivisionError"),
    ],
)
def test_without_a_sound_control_the_verdict_is_inconclusive(check, name, reason):
    results = check(f"unjudgeable.py:{name}")
    assert (results.exit_status, results.findings) == (3, ())
    assert reason in results.doubts[0]
