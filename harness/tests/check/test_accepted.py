"""An accepted finding excuses only itself, and is fixed only once it is gone."""

from pathlib import Path

from weightproof.results import folder

OUT = Path("reports/latest")

COUNTS_IN_ITS_MODULE = """\
from regression import Regression

calls = 0

class Job(Regression):
    SAVED = {saved}

    def rate(self):
        global calls
        calls = calls + 1 if self.done else 1
        return 0.1 / calls

job = Job.job()
"""

LOOKS_UP_A_KEY = """\
from regression import Regression

class Job(Regression):
    def restore(self, folder):
        super().restore(folder)
        {{}}[{key!r}]

job = Job.job()
"""


def check(command, source):
    Path("train.py").write_text(source)
    status, _ = command("check", "train.py:job", "--programs", "1")
    return status, folder.load(OUT).results.findings


def accept(command, source):
    _, findings = check(command, source)
    for finding in findings:
        assert command("accept", finding.id, "--reason", "We can live with it.")[0] == 0
    assert check(command, source)[0] == 0
    return {finding.id for finding in findings}


def test_a_loss_outside_the_run_is_still_seen_behind_a_new_one(command):
    everything = ("weights", "momentum", "noise", "done")
    accepted = accept(command, COUNTS_IN_ITS_MODULE.format(saved=everything))
    status, findings = check(
        command, COUNTS_IN_ITS_MODULE.format(saved=("weights", "noise", "done"))
    )
    assert status == 1
    assert {f.component for f in findings if f.status == "new"} == {"momentum"}
    assert {f.id for f in findings if f.status == "known" and f.reproduced} == accepted


def test_a_mended_loss_is_not_seen_behind_a_new_one(command):
    accept(command, COUNTS_IN_ITS_MODULE.format(saved=("weights", "momentum", "noise", "done")))
    _, findings = check(command, "from lossy import forgetful as job")
    assert {f.component for f in findings if f.reproduced} == {"momentum"}


def test_a_mended_component_is_fixed_although_another_is_still_lost(command):
    job = "from regression import Regression\nRegression.SAVED = {}\njob = Regression.job()"
    accept(command, job.format(("weights", "noise")))
    _, findings = check(command, job.format(("weights", "noise", "momentum")))
    assert {f.component: f.status for f in findings} == {"momentum": "fixed", "done": "known"}


def test_a_crash_before_the_loss_does_not_make_it_fixed(command):
    accept(command, "from lossy import forgetful as job")
    _, findings = check(command, "from lossy import unloadable as job")
    assert {f.oracle: f.status for f in findings} == {"resume": "known", "no-crash": "new"}


def test_an_accepted_crash_does_not_excuse_another_error_of_its_type(command):
    accept(command, LOOKS_UP_A_KEY.format(key="momentum"))
    status, findings = check(command, LOOKS_UP_A_KEY.format(key="weights"))
    assert status == 1
    [new] = [finding for finding in findings if finding.fails]
    assert new.summary == "load raised KeyError: 'weights'"
