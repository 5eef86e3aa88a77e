"""A job from the command line and from pytest, and what can be done with its findings."""

import subprocess
import sys
from pathlib import Path

import pytest

import weightproof
from weightproof.errors import BadInput
from weightproof.results import folder

OUT = Path("reports/latest")


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_witness_and_script_fail_until_the_job_is_mended(command):
    status, text = command("check", "lossy.py:forgetful")
    [finding] = folder.load(OUT).results.findings
    replay = ["replay", str(OUT / finding.witness), "--job", "lossy.py:forgetful"]
    assert status == 1
    assert f"weightproof {' '.join(replay)}" in text
    assert "momentum" in (OUT / "index.html").read_text()
    assert command(*replay)[0] == 1
    status, text = python(OUT / finding.script)
    assert status == 1
    assert "lost: momentum differs" in text

    Path("lossy.py").write_text("from regression import job as forgetful")
    assert command(*replay)[0] == 0
    assert python(OUT / finding.script) == (0, "")


def test_an_accepted_loss_does_not_hide_the_next_one(command):
    job = "from regression import Regression\nRegression.SAVED = {}\njob = Regression.job()"
    Path("train.py").write_text(job.format(("weights", "noise", "done")))
    command("check", "train.py:job", "--programs", "2")
    [finding] = folder.load(OUT).results.findings
    assert command("accept", finding.id, "--reason", "It warms up again.")[0] == 0
    assert command("check", "train.py:job", "--programs", "2")[0] == 0

    Path("train.py").write_text(job.format(("weights", "noise")))
    assert command("check", "train.py:job", "--programs", "2")[0] == 1
    statuses = {f.component: f.status for f in folder.load(OUT).results.findings}
    assert statuses == {"momentum": "known", "done": "new"}


def test_pytest_collects_suites(project):
    Path("test_jobs.py").write_text(
        "import lossy, weightproof\n"
        "job = lossy.forgetful\n"
        "test_bound = weightproof.suite(job)\n"
        "test_named = weightproof.suite('regression.py:job')\n"
        "test_absent = weightproof.suite('absent.py:job')\n"
    )
    Path("absent.py").write_text("import pytest\npytest.importorskip('not_installed')")
    status, text = python("-m", "pytest", "-p", "no:cacheprovider", "test_jobs.py")
    assert status == 1
    assert "1 failed, 1 passed, 1 skipped" in text
    assert "--job test_jobs.py:job" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("regression.py", "Give FILE.py:NAME"),
        ("missing.py:job", "There is no Python file at missing.py"),
        ("regression.py:jbo", "Did you mean 'job'?"),
        ("regression.py:np", "is a module, not a weightproof.Job"),
        ("regression.py:job --record", 'Give it golden="some/folder"'),
        ("raises.py:job", "KeyError: 'DATA'"),
    ],
)
def test_bad_input_names_its_cause(command, words, message):
    Path("raises.py").write_text("{}['DATA']")
    status, text = command("check", *words.split())
    assert status == 2
    assert message in text


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"step": None}, "step must be a function, not NoneType"),
        ({"steps": 0}, "steps must be a number from 1 to 1000"),
        ({"actions": [print]}, "actions must be a dict from names to functions"),
        ({"ignore": [3]}, "ignore must be a list of patterns"),
        ({"readers": {"Model": vars}}, "readers must be a dict from classes to functions"),
    ],
)
def test_a_job_refuses_bad_arguments(wrong, message):
    with pytest.raises(BadInput, match=message):
        weightproof.Job(**dict.fromkeys(("build", "step", "save", "load"), print) | wrong)
