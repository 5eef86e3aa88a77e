"""A shipped bug is no false alarm, and its repair mends it and nothing else."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from weightproof.known import baseline, bugs
from weightproof.models import registry
from weightproof.models.program import ModelProgram
from weightproof.program.operations import Program

TOOL = "harness/tools/bugs.py"
TARGETS = sorted({known.witness.target for known in baseline.shipped()})


@pytest.mark.parametrize("bug", bugs.shipped(), ids=lambda bug: bug.name)
def test_a_record_states_its_promise_and_has_a_program_that_keeps_it(bug):
    assert bug.witnesses
    assert bug.promise.rstrip('"”)').endswith("."), "The promise is a sentence."
    assert bug.promise != bug.summary
    assert bug.remark or (bug.kind == "defect" and bug.repair), "Say why there is no repair."
    for first in (bug.cases_on(target)[0] for target in bug.targets if bug.kind != "withdrawn"):
        kind = ModelProgram if first.subject == "model" else Program
        assert kind.model_validate(first.neighbour) != kind.model_validate(first.program)


def test_the_manual_lists_the_records_as_they_are(pytestconfig, tmp_path):
    page = shutil.copy(manual := pytestconfig.rootpath / "docs/findings.md", tmp_path)
    subprocess.run([sys.executable, pytestconfig.rootpath / TOOL, "manual", page], check=True)
    assert Path(page).read_text() == manual.read_text()


def test_every_released_id_still_names_a_witness():
    released = Path(__file__).parents[1].joinpath("formats/format-1/shipped-ids.txt").read_text()
    for id, target in map(str.split, released.splitlines()):
        assert baseline.witness_at(id).target == target


def test_no_two_witnesses_have_one_id():
    ids = Counter(case.id for bug in bugs.shipped() for case in bug.witnesses)
    assert [id for id, count in ids.items() if count > 1] == []


def test_the_repairs_are_for_the_tested_releases(pytestconfig):
    pins = (pytestconfig.rootpath / "requirements/tested.txt").read_text().splitlines()
    assert {f"{package}=={version}" for package, version in bugs.TESTED.items()} <= set(pins)


@pytest.mark.nightly
@pytest.mark.parametrize("target", TARGETS)
def test_each_witness_fails_until_its_own_repair_is_made(target, pytestconfig):
    if package := registry.platform(target).absent_package():
        pytest.skip(f"{package} is not installed")
    tool = [sys.executable, pytestconfig.rootpath / TOOL, "check", target]
    done = subprocess.run(tool, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok " in done.stdout
