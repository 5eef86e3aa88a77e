"""`weightproof upgrade`, with two variants of the reference trainer as the two releases."""

import subprocess
import sys

import pytest


@pytest.fixture
def upgrade(weightproof, release):
    def run(old, new, programs=8):
        sides = "--target", release(old), "--to-target", release(new)
        return weightproof("upgrade", *sides, "--programs", programs, "--no-baseline")

    return run


def test_from_a_release_to_itself_everything_is_checked_and_nothing_differs(upgrade, results):
    assert upgrade(None, None, programs=25).exit_code == 0
    (target,) = results()["targets"]
    assert len(target["checks"]) == 5
    assert all(target["checks"].values())


def test_a_new_slot_order_is_shown_as_two_layouts_side_by_side(upgrade, results):
    run = upgrade(None, "GroupsSlotsByRole", programs=2)
    assert run.exit_code == 1
    (finding,) = (f for f in results()["findings"] if f["oracle"] == "slot-order")
    assert "slot/l0.kernel/velocity holds the values of slot/l0.bias/momentum" in run.output
    assert "slot/l0.kernel/velocity  <>  slot/l0.bias/momentum" in run.output
    assert finding["setup"].endswith("; adam")


def test_the_witness_replays_and_the_script_needs_only_the_reader(upgrade, results, weightproof):
    upgrade(None, "GroupsSlotsByRole", programs=2)
    witness, script = (
        f"reports/latest/{results()['findings'][0][k]}" for k in ("witness", "script")
    )
    assert weightproof("replay", witness).exit_code == 1
    assert weightproof("replay", witness, "--target", "reference").exit_code == 0
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1], done.stderr) == (1, "BUG", "")


def test_a_step_that_changed_by_one_percent_is_found(upgrade, results):
    assert upgrade(None, "OnePercentTooFar", programs=1).exit_code == 1
    assert {finding["oracle"] for finding in results()["findings"]} == {"resume"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ForgetsSlots", None),
        (None, "ForgetsAverages"),
        ("SwapsSlots", "SwapsSlots"),
        ("OnePercentTooFar", "OnePercentTooFar"),
        ("GroupsSlotsByRole", "GroupsSlotsByRole"),
    ],
)
def test_what_a_release_does_to_its_own_files_is_not_the_upgrades_fault(upgrade, old, new):
    run = upgrade(old, new)
    assert run.exit_code == 0, run.output


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--from keras==3.9.2", "Name the framework with --target"),
        ("--target reference", "Say what changes"),
        ("--target reference --to-target refrence", "Did you mean 'reference'?"),
        ("--target reference --from keras=3.9.2", "is not a pin"),
    ],
)
def test_bad_input_exits_2_with_its_cause(weightproof, flags, cause):
    run = weightproof("upgrade", *flags.split())
    assert (run.exit_code, cause in run.output) == (2, True), run.output
