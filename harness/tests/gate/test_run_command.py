"""`weightproof run` and `pytest properties/` with real workers, on the reference target."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from weightproof.results import folder

OUT = Path("reports/latest")
PROPERTIES = Path(__file__).parents[3] / "properties"


def test_a_night_on_the_reference_is_green_and_catches_the_real_canary(cli):
    finished = cli(
        "run", "--target", "reference", "--profile", "nightly", "--programs", 5, "--seed", 1
    )
    assert finished.exit_code == 0, finished.output
    assert "canary caught" in finished.output
    results = json.loads((OUT / "results.json").read_text())
    assert (results["format"], results["findings"]) == (1, [])
    assert [(t["name"], t["programs"]) for t in results["targets"]] == [("reference", 5)]


def test_pytest_and_the_command_line_run_the_same_programs(cli):
    Path("pyproject.toml").write_text('[tool.weightproof]\ntargets = "reference"\nprograms = 8\n')
    shutil.copy(PROPERTIES / "conftest.py", ".")
    Path("test_it.py").write_text("def test_it(target, holds): holds('training-step')")
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"],
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, "1 passed" in finished.stdout) == (0, True), finished.stdout
    assert cli("run").exit_code == 0
    by_pytest, by_command = (folder.load_results(f).targets[0] for f in (OUT / "previous", OUT))
    assert by_pytest.programs == 8
    assert (by_pytest.operations, by_pytest.checks) == (by_command.operations, by_command.checks)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "keras-jacks"], "Did you mean 'keras-jax'?"),
        (["--budget", "1m", "--programs", "5"], "--budget cannot be combined with programs"),
        (["--baseline", "b", "--no-baseline"], "--baseline cannot be combined with no-baseline"),
        (["--baseline", "pyproject.toml"], "is a file; it must be a folder"),
        (["--shard", "3/2"], "'3/2' is not I/N"),
        (["--out", ""], "'' is not the path of a folder"),
    ],
)
def test_bad_usage_is_named_and_writes_nothing(cli, flags, message):
    finished = cli("run", *flags)
    assert (finished.exit_code, message in finished.output) == (2, True), finished.output
    assert not Path("reports").exists()


def test_a_budget_too_small_to_check_anything_is_not_green(cli):
    finished = cli("run", "--target", "reference", "--budget", "0.001")
    assert (finished.exit_code, "Nothing was checked" in finished.output) == (3, True)
