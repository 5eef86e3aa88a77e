"""Published trainers, pinned and unmodified, get the verdict that plain runs show to be right."""

import json
import os
import runpy
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CORPUS = runpy.run_path(str(HERE / "trainers.py"))

pytestmark = [pytest.mark.nightly, pytest.mark.usefixtures("this_python", "in_the_setups")]


def setups():
    for name, trainer in CORPUS["TRAINERS"].items():
        marks = pytest.mark.skipif(
            not find_spec(trainer.package), reason=f"{name} is not installed"
        )
        if trainer.can_resume:
            yield pytest.param(trainer, "", set(), id=f"{name}-resumes", marks=marks)
        yield pytest.param(trainer, trainer.lossy, trainer.loses, id=f"{name}-loses", marks=marks)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    pytest.importorskip("litgpt")
    folder = tmp_path_factory.mktemp("setups")
    environment = os.environ | CORPUS["QUIET"]
    subprocess.run([sys.executable, HERE / "trainers.py"], cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture
def in_the_setups(written, monkeypatch):
    monkeypatch.chdir(written)
    for name, value in CORPUS["QUIET"].items():
        monkeypatch.setenv(name, value)


def updates(command, folder, stop_after=0):
    """The weights after each update of a plain run."""
    folder.mkdir(exist_ok=True)
    log = folder.with_suffix(".updates")
    log.write_text("")
    noting = {"PYTHONPATH": str(HERE / "plain"), "UPDATES": str(log), "STOP_AFTER": str(stop_after)}
    words = [word.replace("{dir}", str(folder)) for word in shlex.split(command)]
    subprocess.run(words, env=os.environ | noting, check=True, capture_output=True)
    return log.read_text().split()


@pytest.mark.parametrize(("trainer", "more", "loses"), list(setups()))
def test_plain_runs_show_whether_it_resumes(trainer, more, loses, tmp_path):
    command, folder = f"{trainer.command} {more}", tmp_path / "stopped"
    whole = updates(command, tmp_path / "whole")
    updates(command, folder, trainer.stop_after)
    newest = max(folder.glob(trainer.checkpoint or "*"), key=os.path.getmtime)
    resumed = updates(f"{command} {trainer.resume}".replace("{checkpoint}", str(newest)), folder)

    goes_on = 0 < len(resumed) < len(whole) and whole[-len(resumed) :] == resumed
    assert goes_on == (not loses)


@pytest.mark.parametrize(("trainer", "more", "loses"), list(setups()))
def test_the_check_names_what_it_loses(trainer, more, loses, tmp_path):
    flags = [f"--resume={trainer.resume}", "--out", tmp_path]
    flags += ["--checkpoint", trainer.checkpoint] if trainer.checkpoint else []
    words = shlex.split(f"{trainer.command} {more}")
    check = [sys.executable, "-m", "weightproof", "check", *flags, "--", *words]
    done = subprocess.run(check, capture_output=True, text=True)
    (tmp_path / "output").write_text(done.stdout + done.stderr)

    findings = json.loads((tmp_path / "results.json").read_text())["findings"]
    assert {finding["component"] for finding in findings} == loses, done.stdout
    assert done.returncode == (1 if loses else 0), done.stdout
