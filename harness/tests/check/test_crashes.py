"""A run is killed inside its save, and what the restart then does is told apart."""

import platform
import re
from pathlib import Path

import pytest

from weightproof.check.linux import listener, seccomp
from weightproof.check.subject import Scope
from weightproof.results import folder

CRASHES = Scope(crashes=True)
pytestmark = pytest.mark.skipif(bool(listener.why_unavailable()), reason=listener.why_unavailable())


@pytest.mark.parametrize(
    ("name", "aftermath", "fault"),
    [
        ("overwriting", "destroyed", "a kill"),
        ("mixing", "mixed", "a kill"),
        ("swallowing", "from scratch", "a kill"),
        ("trusting", "refuses to start", "a kill"),
        ("rotating", "refuses to start", "a kill"),
        ("colliding", "fails after the restart", "a kill"),
        ("tearing", "refuses to start", "a kill that cuts a write short"),
        ("careless", "destroyed", "a full disk"),
        ("hasty", "mixed", "SIGTERM"),
        ("copying", "destroyed", "a kill"),
    ],
)
def test_each_way_of_not_surviving_has_its_class(check, name, aftermath, fault):
    results = check(f"saving_loops.py:{name}", CRASHES)
    [finding] = results.findings
    assert (finding.status, finding.oracle, finding.component) == ("new", "crash-safety", aftermath)
    assert finding.timeline[1] == f"save, with {fault}"
    assert not results.doubts


def test_a_mix_names_its_parts_and_its_window(check):
    [finding] = check("saving_loops.py:mixing", CRASHES).findings
    assert "new: weights; old: momentum, the position in the data" in finding.summary
    window = "after `rename draft to weights`, until `rename draft to last` is done"
    assert dict(finding.details)["window"] == f"{window}. That is 3 of the 6 points that were tried"


@pytest.mark.parametrize("name", ["sound", "graceful", "background", "varying"])
def test_a_checkpoint_that_is_renamed_into_place_survives(check, name):
    results = check(f"saving_loops.py:{name}", CRASHES)
    [job] = results.targets
    assert (results.exit_status, results.findings) == (0, ())
    assert job.checks["crash-safety"] >= 4
    assert any("No fsync precedes the rename to last" in note for note in job.notes)
    assert any("power cut" in gap for gap in job.not_checked)


def test_what_a_clean_stop_loses_too_is_not_reported_again(check):
    [finding] = check("saving_loops.py:forgetful", CRASHES).findings
    assert finding.oracle == "resume"


def test_a_job_saves_into_the_folder_of_its_last_checkpoint(check):
    [finding] = check("regression.py:job", CRASHES).findings
    assert finding.component == "destroyed"


def test_without_the_flag_the_verdict_says_that_crashes_were_not_tried(command):
    status, text = command("check", "saving_loops.py:overwriting")
    assert status == 0
    assert "Crashes were not tried" in text


def test_a_system_without_the_mechanism_is_inconclusive(check, monkeypatch):
    monkeypatch.setattr(platform, "release", lambda: "4.19.0")
    results = check("saving_loops.py:overwriting", CRASHES)
    assert results.exit_status == 3
    assert "needs Linux 5.5, not 4.19.0" in results.doubts[0]


def test_the_witness_fails_until_the_save_is_mended(command):
    Path("train.py").write_text("from saving_loops import overwriting as job")
    assert command("check", "--crashes", "train.py:job")[0] == 1
    [finding] = folder.load(Path("reports/latest")).results.findings
    assert "interrupted saves" in Path("reports/latest/index.html").read_text()
    replay = "replay", f"reports/latest/{finding.witness}", "--job", "train.py:job"
    assert command(*replay)[0] == 1
    Path("train.py").write_text("from saving_loops import sound as job")
    assert command(*replay)[0] == 0


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_numbers_of_the_calls_are_the_kernels(machine, header):
    if not (path := Path("/usr/include", header)).exists():
        pytest.skip("The kernel's headers are not installed.")
    defined = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text())
    names = {int(number): name for name, number in defined}
    meanings = {
        "write": "write|sendfile|copy_file_range|splice|fallocate",
        "fsync": "fsync|fdatasync",
        "open": "open|creat",
        "remove": "unlink|rmdir",
    }
    for number, call in seccomp.by_number(machine).items():
        assert re.search(meanings.get(call.name, call.name), names.get(number, call.name))
