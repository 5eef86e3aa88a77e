"""Whatever happens to a run, what was on disk before it stays whole."""

import errno
import itertools
import os
from pathlib import Path

import pytest

from weightproof.errors import BadInput, Unavailable
from weightproof.gate import output
from weightproof.results import folder

OUT = Path("reports/latest")


def names(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


def test_a_second_run_moves_the_first_aside_whole(gate, toy, snapshot):
    gate(toy("load", "save"))
    first = snapshot(OUT)
    gate(toy("copy"))
    assert snapshot(OUT / "previous") == {
        OUT / "previous" / path.relative_to(OUT): data for path, data in first.items()
    }
    assert len(names(OUT / "findings")) == 2


def test_files_that_are_not_ours_outlive_any_number_of_runs(gate, toy):
    theirs = ["findings/0123abcd.py", "notes.txt", "previous/findings/mine.json"]
    for name in theirs:
        (OUT / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / name).write_text("mine")
    for bugs in (["load"], ["save"], [], []):
        gate(toy(*bugs))
    ours = ["index.html", "junit.xml", "results.json", "summary.md"]
    assert names(OUT) == sorted([*theirs, *ours, *(f"previous/{name}" for name in ours)])


@pytest.mark.parametrize(
    "name",
    ["index.html", "results.json", "junit.xml", "summary.md", "findings", "previous/index.html"],
)
def test_a_file_of_our_name_that_is_not_ours_stops_the_run_before_it_starts(gate, toy, name):
    (OUT / name).parent.mkdir(parents=True)
    (OUT / name).write_text("mine")
    with pytest.raises(BadInput, match=f"{name} .* not written by weightproof"):
        gate(toy(on_examine=pytest.fail))
    assert names(OUT) == [name]


def test_damaged_results_of_ours_are_kept_and_do_not_stop_the_next_night(gate, toy):
    gate(toy())
    (OUT / "results.json").write_text('{"format": 1, "sta')
    results = gate(toy())
    (kept,) = OUT.glob("results.unreadable-*.json")
    assert (results.exit_status, kept.read_text()) == (0, '{"format": 1, "sta')
    assert kept.name in results.notices[0]


def test_a_night_that_cannot_start_does_not_leave_a_green_report(gate, toy, cli, monkeypatch):
    def resolve(*_):
        raise Unavailable("The install failed.")

    gate(toy())
    monkeypatch.setattr("weightproof.environments.resolve", resolve)
    assert cli("run", "--target", "torch").exit_code == 3
    assert folder.load_results(OUT).errors == ("The install failed.",)


def test_out_must_be_a_folder(gate, toy):
    with pytest.raises(BadInput, match=r"Cannot use pyproject\.toml as the output folder"):
        gate(toy(), out="pyproject.toml")


def test_two_runs_cannot_write_to_one_folder_at_once(gate, toy):
    with output.claim(OUT), pytest.raises(BadInput, match="Another run is writing"):
        gate(toy())
    assert gate(toy()).exit_status == 0


@pytest.mark.parametrize("room", range(4))
def test_a_full_disk_leaves_the_earlier_run_and_is_not_green(
    gate, toy, snapshot, monkeypatch, room
):
    gate(toy("load"))
    before, written = snapshot("reports"), itertools.count()

    def fsync(_):
        if next(written) >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    results = gate(toy())
    assert results.exit_status == 3
    assert "No space left on device" in results.doubts[0]
    assert snapshot("reports") == before

    results = gate(toy("save"), history="reports/history")
    assert results.exit_status == 1, "the finding is still told, on the terminal"
    assert snapshot("reports") == before
