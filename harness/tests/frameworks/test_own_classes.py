"""`--layer` and `--optimizer` take a user's own classes through the search."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.cli import main
from weightproof.results import folder

pytest.importorskip("torch")
TORCH = str(Path(__file__).with_name("specimens") / "own_torch.py")
KERAS = str(Path(__file__).with_name("specimens") / "own_keras.py")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, target="torch"):
        flags = "--target", target, "--programs", "12", "--jobs", "1"
        result = CliRunner().invoke(main, ["run", *flags, *words], catch_exceptions=False)
        return result.exit_code, " ".join(result.output.split())

    return run


def failures():
    return folder.load(Path("reports/latest")).results.failures


def test_sound_classes_pass(run):
    assert run("--layer", f"{TORCH}:Centering", "--optimizer", f"{TORCH}:Warming")[0] == 0


def test_an_optimizer_may_draw_as_it_is_made_and_refuse_a_guessed_option(run):
    assert run("--optimizer", f"{TORCH}:Masking", "--programs", "40")[0] == 0


def test_each_class_that_loses_state_is_named(run):
    words = "--layer", f"{TORCH}:Annealing", "--optimizer", f"{TORCH}:Forgetting"
    assert run(*words)[0] == 1
    named = {name for name in ("Annealing", "Forgetting") for f in failures() if name in f.setup}
    assert named == {"Annealing", "Forgetting"}


@pytest.mark.parametrize(("name", "lost"), [("Late", "calls"), ("Averaging", "average/shadow")])
def test_state_outside_the_state_dict_is_lost_even_if_no_output_shows_it(run, name, lost):
    status, text = run("--layer", f"{TORCH}:{name}")
    assert (status, lost in text) == (1, True), text


def test_a_layer_may_take_tokens_or_keep_its_last_output(run):
    status, text = run("--layer", f"{TORCH}:embedding", "--layer", f"{TORCH}:Remembering")
    assert status == 0, text


def test_a_class_that_cannot_be_built_says_what_to_pass(run):
    status, text = run("--layer", f"{TORCH}:Demanding")
    assert status == 2
    assert "needs vocabulary" in text
    assert "--layer FILE.py:make_layer" in text


@pytest.mark.parametrize(
    ("reference", "message"),
    [("absent.py:Layer", "there is no file absent.py"), ("a b:c", "it must be FILE.py:NAME")],
)
def test_a_reference_that_names_nothing_is_refused(run, reference, message):
    status, text = run("--layer", reference)
    assert status == 2
    assert message in text


@pytest.mark.nightly
def test_an_option_that_a_keras_config_drops_is_named(run):
    pytest.importorskip("keras")
    assert run("--layer", KERAS, target="keras-torch")[0] == 1
    assert any("factor" in finding.summary for finding in failures())
