"""Each founding bug, as an ordinary script on a current framework. `--mended` is its sound twin."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

BUGS = {
    "stale_weights": ("torch", "weight-round-trip", "stale weights"),
    "slot_order": ("torch", "slot-order", "misplaced"),
    "variables_made_twice": ("keras", "structure", "made twice"),
    "average_never_updated": ("torch", "ema-persistence", "never moves"),
    "reassigned_weight": ("tensorflow", "reassignment", "never trained"),
}


@pytest.fixture
def check(tmp_path, monkeypatch, this_python):
    """The exit status, and the oracle and the first label of each finding."""
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setenv("KERAS_BACKEND", "torch")

    def run(name, *more):
        pytest.importorskip(BUGS[name][0])
        training = ["python", f"{name}.py", "{dir}", *more]
        flags = ["--no-resume", "--out", out := tmp_path / "".join([name, *more])]
        if name == "slot_order":
            flags += ["--resume-with", " ".join([*training, "--refactored"])]
        done = subprocess.run(
            [sys.executable, "-m", "weightproof", "check", *flags, "--", *training]
        )
        findings = json.loads((out / "results.json").read_text())["findings"]
        return done.returncode, [(found["oracle"], found["details"][0][0]) for found in findings]

    return run


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == "stale_weights" else pytest.mark.nightly) for n in BUGS],
)
def test_the_bug_is_caught_and_its_twin_passes(check, name):
    with ThreadPoolExecutor() as pool:
        broken, mended = pool.submit(check, name), pool.submit(check, name, "--mended")
    assert broken.result() == (1, [BUGS[name][1:]])
    assert mended.result() == (0, [])
