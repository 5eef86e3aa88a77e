"""Which stock ways to checkpoint survive a kill. `docs/crashes.md` has the table.

After a kill, a torn write, a full disk or a failed rank inside a save, a restart must go on from
the old checkpoint or the new one, whole. A way that is known not to is an expected failure, but
only for as long as it goes wrong in exactly the ways that are listed here.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

SCRIPTS = Path(__file__).with_name("commands")
MIXED, FROM_SCRATCH, DESTROYED, REFUSES = "mixed", "from scratch", "destroyed", "refuses to start"
PACKAGES = {
    "torch_script": "torch",
    "distributed_script": "torch",
    "keras_script": "tensorflow",
    "lightning_script": "lightning",
    "trainer_script": "peft",
    "accelerate_script": "accelerate",
    "optax_script": "orbax.checkpoint",
}


class Way(NamedTuple):
    script: str
    save: str = ""
    outcomes: tuple[str, ...] = ()
    ranks: int = 1

    @property
    def kind(self) -> str:
        return "known bug" if MIXED in self.outcomes else "hazard"

    def __str__(self) -> str:
        ranks = [f"{self.ranks}-ranks"] * (self.ranks > 1)
        return "-".join(filter(None, [self.script.removesuffix("_script"), self.save, *ranks]))


WAYS = [
    Way("torch_script", "renamed"),
    Way("torch_script", "in-place", (DESTROYED,)),
    Way("distributed_script", "renamed"),
    Way("distributed_script", "renamed", ranks=2),
    Way("distributed_script", "overwritten", (DESTROYED,)),
    Way("distributed_script", "overwritten", (MIXED, DESTROYED), ranks=2),
    Way("keras_script", "renamed"),
    Way("keras_script", "manager"),
    Way("keras_script", "model", (DESTROYED,)),
    Way("keras_script", "weights", (DESTROYED,)),
    Way("keras_script", "backup", (MIXED, DESTROYED)),
    Way("keras_script", "double-backup", (MIXED, REFUSES)),
    Way("lightning_script", "renamed"),
    Way("lightning_script", "link", (FROM_SCRATCH,)),
    Way("lightning_script", "moved", (REFUSES,)),
    Way("trainer_script", "whole-only"),
    Way("trainer_script", "highest", (REFUSES,)),
    Way("accelerate_script", "renamed"),
    Way("accelerate_script", "one-folder", (MIXED, DESTROYED)),
    Way("accelerate_script", "keep-1", (FROM_SCRATCH, DESTROYED)),
    Way("accelerate_script", "keep-2", (REFUSES,)),
    Way("optax_script"),
]


@pytest.fixture
def interrupt(monkeypatch, tmp_path, this_python):
    """Checks a way to save with `--crashes`, and returns the findings."""
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")

    def check(way):
        pytest.importorskip(PACKAGES[way.script])
        words = ["python", SCRIPTS / f"{way.script}.py"]
        words += ["--save", way.save] if way.save else []
        words += ["--ranks", str(way.ranks)] if way.ranks > 1 else []
        resume = ["--resume=--resume out/last.pt"] if way.script == "torch_script" else []
        checking = [sys.executable, "-m", "weightproof", "check", "--crashes", *resume, "--"]
        subprocess.run([*checking, *words], cwd=tmp_path)
        results = json.loads((tmp_path / "reports/latest/results.json").read_text())
        assert not results["errors"] + results["targets"][0]["errors"]
        return [finding for finding in results["findings"] if finding["status"] == "new"]

    return check


@pytest.mark.nightly
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_restart_goes_on_from_a_whole_checkpoint(way, interrupt):
    findings = interrupt(way)

    summaries = "\n".join(finding["summary"] for finding in findings)
    assert {finding["component"] for finding in findings} == {*way.outcomes}, summaries
    if way.outcomes:
        pytest.xfail(f"{way.kind}: {summaries}")


@pytest.mark.nightly
@pytest.mark.parametrize("repeat", range(20))
@pytest.mark.parametrize("way", [Way("optax_script"), Way("keras_script", "manager")], ids=str)
def test_a_checkpoint_manager_survives_every_time(way, repeat, interrupt):
    """Their threads write in another order each time, and no order may raise an alarm."""
    assert not interrupt(way)
