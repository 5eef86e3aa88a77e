from datetime import UTC, datetime

import pytest

from weightproof.results.folder import Evidence, Outcome
from weightproof.results.records import Finding, Results, Symptom, TargetResult, Witness

STARTED = datetime(2026, 3, 2, 2, 0, tzinfo=UTC)


@pytest.fixture
def finding():
    def make(number=1, **fields):
        id = f"{number:08x}"
        defaults = {
            "target": "torch",
            "oracle": "resume",
            "status": "new",
            "summary": f"bug number {number}",
            "timeline": ("train(2)", "save", "load"),
            "failing_step": 2,
            "replay": "--target torch",
        }
        files = {"witness": f"findings/{id}.json", "script": f"findings/{id}.py"}
        return Finding(id=id, **files, **defaults | fields)

    return make


@pytest.fixture
def outcome():
    def make(*findings, script="import torch\n", **fields):
        checks = {"slot-order": 0, "resume": 12, "no-crash": 30}
        targets = [
            TargetResult(name="torch", programs=5, checks=checks),
            TargetResult(name="tensorflow", programs=5, checks={"resume": 7, "no-crash": 9}),
        ]
        witness = Witness(
            target="torch", symptom=Symptom(oracle="resume", component=""), program={}
        )
        return Outcome(
            Results(**{"started": STARTED, "targets": targets, "findings": findings} | fields),
            {finding.id: Evidence(witness, script) for finding in findings},
        )

    return make
