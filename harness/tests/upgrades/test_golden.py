"""`weightproof golden`, with variants of the reference trainer as later releases."""

import base64
import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from weightproof.program.spec import ALGORITHMS
from weightproof.workers import wire

ADAM = Path("reports/golden/reference/adam.json")


@pytest.fixture
def check(weightproof):
    assert weightproof("golden", "--record", "--target", "reference").exit_code == 0
    return lambda: weightproof("golden", "--no-baseline")


def rewrite(**changes):
    ADAM.write_text(json.dumps(json.loads(ADAM.read_bytes()) | changes))


def test_every_optimizer_is_recorded_and_loads_as_it_was_saved(check, results):
    assert {path.stem for path in ADAM.parent.iterdir()} == {*ALGORITHMS, "loss_scale"}
    assert check().exit_code == 0
    assert results()["targets"][0]["checks"]["slot-order"] >= len(ALGORITHMS)


def test_an_order_change_is_caught_without_the_release_that_recorded(check, release):
    release("GroupsSlotsByRole", "reference")
    run = check()
    assert run.exit_code == 1
    assert "FAIL slot-order" in run.output
    assert "slot/l0.kernel/velocity      <>  slot/l1.kernel/momentum" in run.output


def test_a_damaged_recording_is_named(check):
    rewrite(recording=json.loads(ADAM.read_bytes())["recording"][:400])
    run = check()
    assert (run.exit_code, f"{ADAM} is damaged" in run.output) == (2, True), run.output


def test_a_recording_cannot_write_outside_its_folder(check):
    steps = [{}] * 8
    frame = wire.encode({"files": {"../escaped": np.zeros(1, "uint8")}, "views": steps})
    rewrite(recording=base64.b64encode(lzma.compress(frame)).decode())
    run = check()
    assert (run.exit_code, "outside its folder" in run.output) == (2, True), run.output


@pytest.mark.parametrize("flags", [[], ["--target", "reference"]])
def test_without_recordings_it_says_how_to_make_them(weightproof, flags):
    run = weightproof("golden", *flags)
    assert (run.exit_code, "--record" in run.output) == (2, True)
