"""How a finding's status follows from the baseline and from the nights before."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest

from weightproof.gate.history import WINDOW


@pytest.fixture
def night(gate, toy):
    def run(*bugs, version="1", **flags):
        return gate(toy(*bugs, version=version), history="nights", **flags)

    return run


def standing(results):
    return results.exit_status, [finding.status for finding in results.findings]


def test_clean_broken_mended_and_broken_again(night):
    assert standing(night()) == (0, [])
    broken = night("load", version="2")
    assert standing(broken) == (1, ["new"])
    assert [(c.package, c.before, c.after) for c in broken.changes] == [("toy", "1", "2")]

    mended = night(version="3")
    assert standing(mended) == (0, ["fixed"])
    assert (mended.findings[0].id, mended.findings[0].was) == (broken.findings[0].id, "new")
    assert mended.findings[0].timeline == ("load",)
    assert Path("reports/latest", mended.findings[0].script).read_text().startswith("raise")

    assert standing(night(version="3")) == (0, ["fixed"])
    assert standing(night("load", version="4")) == (1, ["regressed"])
    assert standing(night("load", version="4")) == (1, ["regressed"])


def test_a_finding_fails_every_night_and_remembers_what_brought_it(night):
    night()
    first = night("load", version="2")
    later = night("load", version="3")
    assert standing(later) == (1, ["new"])
    assert later.findings[0].since == first.started
    assert later.findings[0].changes == first.changes


def test_accepting_makes_it_known_and_hides_nothing_else(gate, toy, cli):
    (finding,) = gate(toy("load")).findings
    assert cli("accept", finding.id[:5].upper(), "--reason", "Reported.").exit_code == 0
    known = gate(toy("load"))
    assert standing(known) == (0, ["known"])
    assert known.findings[0].reason == "Reported."
    assert standing(gate(toy("load", "save"))) == (1, ["known", "new"])
    assert standing(gate(toy("load"), no_baseline=True)) == (1, ["new"])
    assert standing(gate(toy())) == (0, ["fixed"])


def test_a_known_finding_that_comes_back_fails_until_it_is_accepted_again(night, cli):
    (finding,) = night("load").findings
    cli("accept", finding.id, "--reason", "Reported.")
    assert standing(night("load")) == (0, ["known"])
    assert standing(night()) == (0, ["fixed"])
    assert standing(night("load")) == (1, ["regressed"])
    cli("accept", finding.id, "--reason", "The fix was reverted.")
    assert standing(night("load")) == (0, ["known"])
    assert standing(night("load")) == (0, ["known"])


def test_an_accepted_fix_guards_against_regression_without_any_history(gate, toy, cli):
    (finding,) = gate(toy("load")).findings
    cli("accept", finding.id, "--reason", "Reported.")
    gate(toy())
    assert "now fixed" in cli("accept", finding.id, "--reason", "Fixed in 2.").output
    assert standing(gate(toy())) == (0, ["fixed"])
    assert standing(gate(toy("load"))) == (1, ["regressed"])


def test_a_night_without_time_to_replay_is_no_regression(night, gate, toy):
    night("load")
    night()
    slow_to_start = replace(toy(), open=lambda: time.sleep(1) or toy().open())
    assert standing(gate(slow_to_start, history="nights", budget="1s")) == (3, ["fixed"])


def test_a_night_on_which_the_target_did_not_start_forgets_nothing(night, gate, toy):
    night("load")
    assert standing(gate(toy(installed=False), history="nights")) == (3, [])
    assert standing(night()) == (0, ["fixed"])


def test_without_a_replay_nothing_is_called_fixed(night):
    (finding,) = night("load").findings
    results = night(no_baseline=True)
    assert standing(results) == (0, [])
    assert [unseen.id for unseen in results.unseen] == [finding.id]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ID", "--reason", " "], "must say why"),
        (["ID", "--reason", "..."], "must say why"),
        (["ID", "00000000", "--reason", "x"], "Unknown finding '00000000'"),
        (["ID", "--reason", "x", "--out", "nowhere"], "Cannot read nowhere/results.json"),
        (["ID", "--reason", "x", "--baseline", "pyproject.toml"], "is not a folder"),
    ],
)
def test_a_mistaken_accept_writes_nothing(gate, toy, cli, arguments, message):
    (finding,) = gate(toy("load")).findings
    result = cli("accept", *(finding.id if word == "ID" else word for word in arguments))
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not Path("reports/baseline").exists()


def test_an_absent_history_is_a_notice(night):
    results = night()
    assert results.exit_status == 0
    assert "no history in nights" in results.notices[0]
    assert night().notices == ()


@pytest.mark.parametrize("damage", ["", '{"format": 1, "sta', '{"format": 99}'])
def test_a_damaged_history_is_a_notice_and_loses_no_run(night, snapshot, damage):
    night("load")
    night("load")
    max(Path("nights").glob("*/results.json")).write_text(damage)
    before = snapshot("nights")
    results = night()
    assert standing(results) == (0, ["fixed"])
    assert "damaged" in results.notices[0]
    assert "damaged" in Path("reports/latest/index.html").read_text()
    assert before.items() < snapshot("nights").items()


def test_a_history_that_is_a_file_costs_only_the_comparison(night):
    Path("nights").write_text("mine")
    results = night("load")
    assert standing(results) == (1, ["new"])
    assert len(results.notices) == 2
    assert Path("nights").read_text() == "mine"


def test_trends_and_fixed_findings_keep_to_the_window_but_no_run_is_deleted(night):
    night("load")
    runs = [night() for _ in range(WINDOW + 1)]
    assert standing(runs[WINDOW - 1]) == (0, ["fixed"])
    assert standing(runs[WINDOW]) == (0, [])
    assert [digest.started for digest in runs[-1].earlier] == [r.started for r in runs[-WINDOW:-1]]
    assert len(list(Path("nights").iterdir())) == WINDOW + 2


def test_report_rebuilds_the_same_files_from_results_alone(night, cli, snapshot):
    night()
    night("load", version="2")
    before = snapshot("reports/latest")
    for name in ("index.html", "junit.xml", "summary.md"):
        Path("reports/latest", name).unlink()
    assert cli("report", "reports/latest").exit_code == 1
    assert snapshot("reports/latest") == before


def test_report_against_another_run_finds_the_regression(gate, toy, cli):
    (finding,) = gate(toy("load")).findings
    cli("accept", finding.id, "--reason", "Reported.")
    gate(toy(version="2"), out="mended")
    gate(toy("load", version="3"), out="today")
    assert cli("report", "today", "--against", "mended").exit_code == 1
    page = Path("today/index.html").read_text()
    assert "1 regression on toy" in page
    assert "toy 2 → 3" in page
    assert json.loads(Path("today/results.json").read_text())["findings"][0]["status"] == "known"


def test_reference_alone_is_green_only_if_it_was_asked_for(gate, toy):
    missing = toy(name="torch", installed=False, required=False)
    unasked = toy(name="reference", required=False)
    assert "No framework ran" in gate(unasked, missing).doubts[0]
    assert gate(toy(name="reference")).exit_status == 0
    assert gate(unasked, missing, toy(required=False)).exit_status == 0
    assert gate(missing).exit_status == 3


def test_a_new_finding_outranks_a_target_that_did_not_run(gate, toy):
    missing = toy(name="torch", installed=False)
    assert gate(toy(), missing).exit_status == 3
    assert gate(toy("load"), missing).exit_status == 1


@pytest.mark.parametrize(("bugs", "status"), [(["load"], 0), ([], 3)])
def test_a_night_is_green_only_if_the_canary_is_caught(gate, toy, monkeypatch, bugs, status):
    monkeypatch.setattr("weightproof.targets.canary", lambda: toy(*bugs, name="canary"))
    results = gate(toy(), profile="nightly", programs="5")
    assert (results.exit_status, results.canary.caught) == (status, bool(bugs))
    assert [target.name for target in results.targets] == ["toy"]
    assert results.findings == ()
