"""With a limit on the size of files, the system really refuses a write half way through."""

import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[1] / "formats/format-1"
FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"


def stored():
    return {path: path.read_bytes() for path in Path("reports").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run --target reference --vocabulary basic --programs 1 --history reports/history",
        "merge reports/latest",
        "report reports/latest",
        "accept d4ff00c2 --reason again",
    ],
    ids=lambda command: command.split()[0],
)
def test_results_and_baselines_stay_as_they_were(launch, leftovers, command):
    shutil.copytree(SAMPLES / "run", "reports/latest")
    shutil.copytree(SAMPLES / "baseline", "reports/baseline")
    before = stored()
    run = launch(*command.split(), before=FULL)
    said, _ = run.communicate()
    assert (run.returncode in (1, 3), "File too large" in said) == (True, True), said
    assert "Traceback" not in said
    assert (stored(), leftovers()) == (before, [])


def test_golden_checkpoints_stay_as_they_were(launch):
    record = ("golden", "--record", "--target", "reference")
    assert launch(*record).wait() == 0
    before = stored()
    limit = min(map(len, before.values())) - 100  # room for the framework's files, but not ours
    run = launch(*record, before=FULL.replace("1000", str(limit)))
    said, _ = run.communicate()
    assert (run.returncode, "File too large" in said) == (3, True), said
    assert stored() == before
