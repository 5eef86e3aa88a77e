"""`weightproof replay` and `targets`, as a user meets them."""

import json

import pytest
from click.testing import CliRunner

from weightproof.adapters import registry
from weightproof.adapters.reference import Reference
from weightproof.cli import main

WITNESS = {
    "format": 1,
    "target": "reference",
    "symptom": {"oracle": "training-step", "component": "weight"},
    "program": {"operations": [{"op": "train"}]},
}


@pytest.fixture
def replay(tmp_path):
    def run(content, *flags):
        path = tmp_path / "témoin 1.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return CliRunner().invoke(main, ["replay", str(path), *flags])

    return run


def test_it_exits_1_where_the_bug_is_and_0_where_it_is_not(replay, monkeypatch):
    monkeypatch.setitem(
        registry.BUILT_IN, "broken", lambda: Reference("OnePercentTooFar", "broken")
    )
    broken, sound = replay(WITNESS, "--target", "broken"), replay(WITNESS)
    assert (broken.exit_code, sound.exit_code) == (1, 0)
    assert "FAIL training-step  train(1)" in broken.output
    assert "does not reproduce on reference" in sound.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_witness_opens_however_an_editor_saved_it(replay, encoding):
    text = json.dumps(dict(reversed(WITNESS.items())), indent=4).replace("\n", "\r\n")
    assert replay(text.encode(encoding)).exit_code == 0


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (json.dumps(WITNESS).encode()[:40], [], "not JSON"),
        (b"", [], "not JSON"),
        ([1], [], 'no "format"'),
        (WITNESS | {"format": 2}, [], "Upgrade weightproof"),
        (WITNESS | {"programm": {}}, [], "Did you mean 'program'?"),
        (WITNESS | {"program": {"operations": [{"op": "train", "step": 1}]}}, [], "mean 'steps'?"),
        (WITNESS | {"program": {"operations": [{"op": "predict", "via": "export"}]}}, [], "export"),
        (WITNESS | {"subject": "job"}, [], "Give --job"),
        (WITNESS, ["--target", "keras-jaxx"], "Did you mean 'keras-jax'?"),
        (WITNESS, ["--from", "keras==3.9.2"], "upgrade"),
    ],
)
def test_bad_input_exits_2_with_its_cause(replay, content, flags, cause):
    result = replay(content, *flags)
    assert result.exit_code == 2
    assert cause in result.output


def test_a_missing_framework_exits_3_and_says_how_to_install_it(replay, monkeypatch):
    monkeypatch.setattr(Reference, "packages", ("no_such_framework",))
    result = replay(WITNESS)
    assert result.exit_code == 3
    assert "no_such_framework is not installed. To install it: pip install" in result.output


def test_targets_lists_them_all():
    listed = [line.split()[0] for line in CliRunner().invoke(main, ["targets"]).output.splitlines()]
    assert set(registry.names()) <= set(listed)
