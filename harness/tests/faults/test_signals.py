"""However a run is stopped, its findings stay and nothing else does."""

import os
import signal
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from weightproof.results import folder

OUT = Path("reports/latest")
PROPERTIES = Path(__file__).parents[3] / "properties"

STUCK_JOB = """
import os, pathlib, time, weightproof

def stick(*_):
    if os.fork():  # The child stands for a data loader.
        pathlib.Path("stuck").touch()
    time.sleep(600)

job = weightproof.Job(build=stick, step=stick, save=stick, load=stick, steps=3)
"""


def partial_results():
    outcome = folder.load(OUT)
    assert "interrupted" in outcome.results.errors[0]
    assert "interrupted" in (OUT / "index.html").read_text()
    assert ElementTree.parse(OUT / "junit.xml").find(".//error") is not None
    assert outcome.evidence.keys() == {finding.id for finding in outcome.results.findings}
    return outcome.results


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_stopped_search_keeps_its_findings(launch, leftovers, eventually, stop):
    run = launch("run", "--target", "broken", "--budget", "10m", "--jobs", "2", "--seed", "1")
    said = list(takewhile(lambda line: "training-step" not in line, run.stdout))
    assert leftovers(), said
    run.send_signal(stop)
    run.communicate()
    if stop == signal.SIGKILL:
        eventually(lambda: not leftovers())
    assert run.returncode == (-stop if stop == signal.SIGKILL else 1)
    assert leftovers() == []
    assert partial_results().failures
    assert sorted(os.listdir()) == ["pyproject.toml", "reports"]


def test_a_job_that_is_stuck_can_be_interrupted_and_is_not_green(launch, leftovers, eventually):
    Path("train.py").write_text(STUCK_JOB)
    run = launch("check", "train.py:job")
    eventually(Path("stuck").exists)
    run.terminate()
    run.communicate()
    assert (run.returncode, partial_results().findings) == (3, ())
    eventually(lambda: not leftovers())


@pytest.mark.parametrize("ending", ["", "stick()"], ids=["in a step", "in its import"])
def test_a_job_that_is_stuck_ends_with_a_killed_controller(launch, leftovers, eventually, ending):
    Path("train.py").write_text(STUCK_JOB + ending)
    run = launch("check", "train.py:job")
    eventually(Path("stuck").exists)
    run.kill()
    eventually(lambda: not leftovers())


def test_pytest_too_reports_when_it_is_terminated(scratch, leftovers):
    Path("conftest.py").write_text((PROPERTIES / "conftest.py").read_text())
    Path("test_it.py").write_text("def test_it(target, holds): holds('resume')")
    flags = ["--weightproof-target=reference", "--weightproof-budget=10m"]
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", *flags], env=os.environ | {"TMPDIR": str(scratch)}
    ) as run:
        while not any(scratch.glob("weightproof-*/tmp*")):  # A program's folder: the search is on.
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.02)
        run.terminate()
    assert run.returncode == pytest.ExitCode.INTERRUPTED
    assert partial_results().exit_status == 3
    assert leftovers() == []
