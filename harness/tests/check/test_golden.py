"""A checkpoint recorded today must resume after the code or its packages have changed."""

import json
import shutil
from pathlib import Path

import pytest

from weightproof.results import folder

UP_TO_GOLDEN = ("--programs", "1")  # A limit counts only what comes after golden checkpoints.
JOB = """\
from regression import Regression

class Current(Regression):
    {change}

job = Current.job(golden="golden")
"""


def rewrite(change="pass"):
    Path("train.py").write_text(JOB.format(change=change))


@pytest.fixture
def recorded(command):
    rewrite()
    assert command("check", "train.py:job", "--record")[0] == 0
    [path] = Path("golden").glob("*/golden.json")
    return path


def findings():
    return folder.load(Path("reports/latest")).results.findings


def test_a_record_holds_versions_and_a_continuation_and_is_never_replaced(command, recorded):
    record = json.loads(recorded.read_text())
    assert {"python", "numpy"} <= record["versions"].keys()
    assert (record["position"], len(record["trace"])) == (3, 4)
    status, text = command("check", "train.py:job", "--record")
    assert status == 2
    assert "exists already" in text


def test_other_rounding_is_forgiven(command, recorded):
    rewrite("def rate(self): return super().rate() * (1 + 1e-7)")
    assert command("check", "train.py:job", *UP_TO_GOLDEN)[0] == 0


def test_a_change_that_round_trips_but_continues_otherwise_fails(command, recorded):
    rewrite("def rate(self): return super().rate() * 1.1")
    assert command("check", "train.py:job", *UP_TO_GOLDEN)[0] == 1
    [finding] = findings()
    assert finding.timeline[0] == f"load golden checkpoint {recorded.parent.name}"
    assert "weights" in finding.summary


def test_a_new_format_that_misreads_the_old_one_fails(command, recorded):
    rewrite(
        "def save(self, folder): super().save(folder); (folder / 'v2').touch()\n"
        "    def restore(self, folder):\n"
        "        super().restore(folder)\n"
        "        self.momentum *= (folder / 'v2').exists()"
    )
    assert command("check", "train.py:job", *UP_TO_GOLDEN)[0] == 1
    [finding] = findings()
    assert finding.summary.startswith("momentum differs")


def test_a_record_without_its_checkpoint_is_bad_input(command, recorded):
    shutil.rmtree(recorded.with_name("checkpoint"))
    status, text = command("check", "train.py:job")
    assert status == 2
    assert "has lost its checkpoint folder" in text


def test_an_empty_golden_folder_is_not_a_pass(command):
    rewrite()
    status, text = command("check", "train.py:job")
    assert status == 3
    assert "weightproof check train.py:job --record" in text
