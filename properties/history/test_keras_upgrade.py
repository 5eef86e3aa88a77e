"""Two changes of slot order in Keras 3.10.0 were never undone. A user meets them like this."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.cli import main

pytestmark = pytest.mark.history

SILENT_SWAP = Path(__file__).with_name("witnesses") / "ema-with-accumulation.json"


@pytest.fixture
def weightproof(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command, *paths: CliRunner().invoke(main, [*command.split(), *map(str, paths)])


def results():
    return json.loads(Path("reports/latest/results.json").read_bytes())


def setups(oracle):
    return [f["setup"].partition("; ")[2] for f in results()["findings"] if f["oracle"] == oracle]


def test_files_from_3_9_swap_averages_with_accumulators_and_break_nadam(weightproof):
    run = weightproof(
        "upgrade --target keras-torch --from keras==3.9.2 --to keras==3.16.0 --no-baseline"
    )
    assert run.exit_code == 1, run.output
    assert "sgd, accumulation=2, ema" in setups("slot-order")
    assert "nadam" in setups("no-crash")


def test_from_a_release_to_itself_there_is_no_difference(weightproof):
    run = weightproof(
        "upgrade --target keras-torch --from keras==3.16.0 --to keras==3.16.0 --no-baseline"
    )
    assert run.exit_code == 0, run.output
    assert all(results()["targets"][0]["checks"].values())


def test_bisect_names_the_release_that_began_the_silent_swap(weightproof):
    run = weightproof(
        "bisect --package keras --good 3.9.2 --bad 3.16.0 --from keras==3.9.2", SILENT_SWAP
    )
    assert run.exit_code == 0, run.output
    assert run.stdout.endswith("The first release where it fails is keras 3.10.0.\n")


def test_golden_checkpoints_of_3_9_show_both_changes_with_one_environment(weightproof):
    recorded = weightproof("golden --record --target keras-torch --with keras==3.9.2")
    assert recorded.exit_code == 0, recorded.output
    run = weightproof("golden --with keras==3.16.0 --no-baseline")
    assert run.exit_code == 1, run.output
    assert len(setups("slot-order")) == 1
    assert setups("no-crash") == ["nadam, accumulation=2, ema"]
