"""How long `weightproof report` takes on many findings, and how large the page gets."""

import operator
import os
import random
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from weightproof.results import folder
from weightproof.results.folder import Evidence, Outcome
from weightproof.results.records import (
    ORACLES,
    Curves,
    Finding,
    HeatMap,
    Permutation,
    Results,
    Symptom,
    TargetResult,
    Witness,
)

SCRIPT = 'model.save("checkpoint.keras")\nprint("got", got, "expected", expected)\n' * 50


def finding(number: int) -> Finding:
    draw = random.Random(number)

    def tensor() -> list[list[float | None]]:
        return [[draw.gauss(0, 1) for _ in range(16)] for _ in range(16)]

    slots = [f"dense_{index}/kernel/momentum" for index in range(16)]
    pictures = [
        HeatMap(name="kernel", got=tensor(), expected=tensor()),
        Permutation(expected=slots, got=draw.sample(slots, len(slots))),
        Curves(
            name="kernel", steps=["train"] * 16, series=dict(zip("abc", tensor(), strict=False))
        ),
    ]
    return Finding(
        id=f"{number:08x}",
        target="keras-jax",
        oracle=draw.choice(ORACLES),
        status="new",
        summary="After loading, the average of dense/kernel is not what was saved",
        timeline=("train(2)", "save(.keras)", "load(fresh)", "train(1)"),
        details=(("traceback", '  File "trainer.py", line 1, in fit\n' * 30),),
        picture=pictures[number % 3],
        witness=f"findings/{number:08x}.json",
        script=f"findings/{number:08x}.py",
    )


def measure(count: int) -> tuple[float, float, float]:
    """Wall and CPU seconds for the whole command, and megabytes."""
    findings = tuple(map(finding, range(count)))
    target = TargetResult(name="keras-jax", programs=count, checks=dict.fromkeys(ORACLES, count))
    witness = Witness(
        target=target.name, symptom=Symptom(oracle="resume", component=""), program={}
    )
    results = Results(started=datetime.now(UTC), targets=(target,), findings=findings)
    with tempfile.TemporaryDirectory() as out:
        folder.store(
            Outcome(results, {f.id: Evidence(witness, SCRIPT) for f in findings}), Path(out)
        )
        before = os.times()
        subprocess.run(
            [sys.executable, "-m", "weightproof", "report", out], stdout=subprocess.DEVNULL
        )
        spent = os.times_result(tuple(map(operator.sub, os.times(), before)))
        megabytes = Path(out, "index.html").stat().st_size / 1e6
        return spent.elapsed, spent.children_user + spent.children_system, megabytes


if __name__ == "__main__":
    measured = {count: measure(count) for count in (1, 500)}
    for count, (wall, cpu, megabytes) in measured.items():
        ratio = f"{cpu / measured[1][1]:.1f}x one finding"
        print(
            f"{count:>3} findings: {wall:.1f} s, {cpu:.1f} s of CPU ({ratio}), {megabytes:.2f} MB"
        )
