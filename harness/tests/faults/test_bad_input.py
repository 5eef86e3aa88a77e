"""Files that people edit, and files that somebody else sent."""

import json
import os
from copy import deepcopy
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.cli import main
from weightproof.results import files, folder
from weightproof.results.records import Symptom

SYMPTOM = {"oracle": "training-step", "component": "weight", "needs": ["train"]}
WITNESS = {
    "format": 1,
    "subject": "target",
    "target": "reference",
    "versions": {"numpy": "2.4.6"},
    "symptom": SYMPTOM,
    "program": {
        "model": {"layers": [{"name": "l0", "kind": "dense", "options": {"activation": "relu"}}]},
        "optimizer": {"algorithm": {"kind": "sgd"}, "schedule": {"kind": "linear"}},
        "operations": [
            {"op": "assign", "layer": "l0"},
            {"op": "save", "route": "npz"},
            {"op": "copy", "route": "deepcopy"},
            {"op": "train"},
        ],
    },
}
KNOWN = {
    "format": 1,
    "id": Symptom(**SYMPTOM).id_on("reference"),
    "summary": "a step goes too far",
    "reason": "reported upstream",
    "witness": WITNESS,
}


@pytest.fixture
def cli(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # pytest keeps its own SIGTERM
    return lambda *arguments: CliRunner().invoke(main, arguments)


def places(data, path=()):
    """The way to every text in a document."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))
        elif isinstance(value, str):
            yield (*path, key)


def replaced(data, path, text):
    holder = data = deepcopy(data)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = text
    return data


def test_no_text_in_a_witness_is_run_or_written_to(cli, project):
    def replay(document):
        Path("witness.json").write_text(json.dumps(document))
        return cli("replay", "witness.json").exit_code

    touch, path = "open('touched', 'w')", str(project / "touched")
    Path("canary.py").write_text(touch)
    texts = [f"x'+str({touch})+'", f"dense\n{touch}\n", path, "canary.py:job"]
    for text in texts:
        for place in [("subject",), ("target",), *places(WITNESS["program"], ("program",))]:
            assert replay(replaced(WITNESS, place, text)) == 2, place
        for subject in ("job", "upgrade"):
            assert replay(WITNESS | {"subject": subject, "target": text}) == 2
    # The rest is only ever compared or shown.
    symptom = SYMPTOM | {"component": texts[0], "needs": texts}
    assert replay(WITNESS | {"versions": dict.fromkeys(texts, path), "symptom": symptom}) == 0
    assert sorted(os.listdir()) == ["canary.py", "pyproject.toml", "witness.json"]


@pytest.mark.parametrize("command", [["replay", "known/it.json"], ["run", "--baseline", "known"]])
@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"training-step"', '"trainig-step"', "Did you mean 'training-step'?"),
        ('"reference"', '"referense"', "Did you mean 'reference'?"),
        ('"op": "train"', '"op": "trian"', "Did you mean 'train'?"),
        ('"subject": "target"', '"subject": "Target"', "Did you mean 'target'?"),
        ('"schedule"', '"shedule"', "Did you mean 'schedule'?"),
        ('"reason"', '"reason": "", "reason"', "has the key 'reason' twice"),
        ('"format": 1, "id"', '"format": "1", "id"', "must be a number from 1, not '1'"),
        ('"format": 1, "id"', '"format": 2, "id"', "Upgrade weightproof"),
        ('{"op": "train"}', ", ".join(['{"op": "train"}'] * 200), "at most 200 items"),
    ],
    ids=lambda value: value[:30],
)
def test_a_slip_in_a_stored_finding_is_named(cli, command, before, after, message):
    Path("pyproject.toml").write_text('[tool.weightproof]\ntarget = "reference"\nprograms = 1')
    files.write_text(Path("known/it.json"), json.dumps(KNOWN).replace(before, after))
    finished = cli(*command)
    assert (finished.exit_code, message in finished.output) == (2, True), finished.output
    assert not Path("reports").exists()


@pytest.mark.parametrize(
    ("path", "message"), [("/dev/zero", "larger than 64 MB"), (".", "Is a directory")]
)
def test_what_cannot_be_a_witness_is_refused_at_once(cli, path, message):
    finished = cli("replay", path)
    assert (finished.exit_code, message in finished.output) == (2, True), finished.output


def test_a_project_saved_on_windows_runs_in_an_ascii_locale(launch):
    def save(path, text):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))

    symptom = SYMPTOM | {"needs": []}
    id = Symptom(**symptom).id_on("broken")
    witness = WITNESS | {"target": "broken", "symptom": symptom}
    known = KNOWN | {"id": id, "format": 1.0, "reason": "déjà vu", "witness": witness}
    save("our baseline/A.JSON", json.dumps(known, indent=4, sort_keys=True, ensure_ascii=False))
    save("pyproject.toml", '[tool.weightproof]\nbaseline = "our baseline"\nprograms = "2"\n')
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = launch("run", "--target", "broken", "--out", "résultats", **ascii_locale)
    said, _ = run.communicate()
    assert run.returncode == 0, said
    (finding,) = folder.load_results(Path("résultats")).findings
    assert (finding.id, finding.status, finding.reason) == (id, "known", "déjà vu")
