"""What was stored of jobs, loops and commands in format 1 keeps its meaning."""

import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[1] / "formats" / "format-1" / "jobs"
SLOW = pytest.mark.nightly
ACCEPTED = [
    "lossy.py:forgetful",
    "saving_loops.py:best_overwritten",
    *(pytest.param(f"lossy.py:{job}", marks=SLOW) for job in ("uncounted", "globally")),
    *(pytest.param(f"saving_loops.py:{job}", marks=SLOW) for job in ("forgetful", "repeating")),
    pytest.param("--crashes saving_loops.py:overwriting", marks=SLOW),
    pytest.param("-- python script.py unseeded-order", marks=SLOW),
]


@pytest.mark.parametrize("words", ACCEPTED)
def test_an_accepted_finding_stays_accepted(told, this_python, words):
    shutil.copytree(SAMPLES / "baseline", "reports/baseline")
    status, text, findings = told(*words.split())
    assert (status, {finding.status for finding in findings.values()}) == (0, {"known"}), text


@pytest.mark.parametrize(("change", "status"), [("", 0), (" * 2", 1)])
def test_a_golden_checkpoint_is_still_resumed_and_compared(told, change, status):
    shutil.copytree(SAMPLES / "golden", "golden")
    Path("recorded.py").write_text(
        "from regression import Regression\n"
        f"class Current(Regression):\n    def rate(self): return super().rate(){change}\n"
        "job = Current.job(golden='golden')"
    )
    assert told("recorded.py:job", "--programs", "1").status == status
