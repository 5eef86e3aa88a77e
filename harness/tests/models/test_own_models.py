"""`--model`, `--scheduler`, `--ema` and an Optax `--optimizer` name what a load loses."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.cli import main
from weightproof.results import folder

pytest.importorskip("torch")
SPECIMENS = Path(__file__).with_name("specimens")
TORCH, KERAS = SPECIMENS / "torch_parts.py", SPECIMENS / "keras_models.py"


@pytest.fixture
def run(empty_project):
    def run(flag, reference, target="torch"):
        words = ["run", "--target", target, flag, str(reference)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        return result.exit_code, " ".join(result.output.split())

    return run


def failures():
    return folder.load(Path("reports/latest")).results.failures


def test_caches_lazy_weights_and_buffers_that_are_made_anew_are_no_losses(run):
    status, text = run("--model", f"{TORCH}:caching")
    assert status == 0, text


def test_a_count_that_acts_only_later_is_named_and_its_script_and_witness_fail(run):
    status, text = run("--model", reference := f"{TORCH}:warming")
    assert (status, "not saved calls" in text) == (1, True), text
    (finding,) = failures()
    done = subprocess.run([sys.executable, f"reports/latest/{finding.script}"], capture_output=True)
    assert done.stderr.splitlines()[-1].startswith(b"AssertionError")
    replay = ["replay", f"reports/latest/{finding.witness}"]
    assert CliRunner().invoke(main, [*replay, "--model", reference]).exit_code == 1
    assert CliRunner().invoke(main, replay).exit_code == 2


def test_a_function_that_returns_no_batch_is_told_what_to_return(run):
    status, text = run("--model", f"{TORCH}:without_a_batch")
    assert status == 2
    assert "it returns a Warming, and not a model and a batch" in text


@pytest.mark.parametrize(
    ("flag", "sound", "broken", "lost"),
    [
        ("--scheduler", "Halving", "Restarting", "scheduler.steps"),
        ("--ema", "Average", "Uncounted", "ema.updates"),
    ],
)
def test_a_part_of_a_run_is_checked_in_one_line(run, flag, sound, broken, lost):
    assert run(flag, f"{TORCH}:{sound}")[0] == 0
    status, text = run(flag, f"{TORCH}:{broken}")
    assert (status, lost in text) == (1, True), text


@pytest.mark.nightly
@pytest.mark.parametrize("name", ["llama", "adapted_llama"])
def test_a_model_of_hugging_face_passes_through_its_own_routes(run, name):
    pytest.importorskip("peft")
    status, text = run("--model", f"{TORCH}:{name}")
    assert status == 0, text


@pytest.mark.nightly
def test_a_keras_model_whose_config_drops_a_setting_fails(run):
    pytest.importorskip("keras")
    assert run("--model", f"{KERAS}:sound", "keras-torch")[0] == 0
    assert run("--model", f"{KERAS}:forgetful", "keras-torch")[0] == 1
    assert [finding.route for finding in failures()] == ["keras"]


@pytest.mark.nightly
def test_an_optax_transformation_must_keep_its_count_in_its_state(run):
    pytest.importorskip("flax")
    assert run("--optimizer", "optax:adamw", "flax")[0] == 0
    assert run("--optimizer", f"{SPECIMENS}/transformations.py:counting_in_python", "flax")[0] == 1
