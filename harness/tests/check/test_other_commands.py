"""`--evaluate` and `--resume-with`, each on a mistake and on a sound practice like it."""

import shlex
from pathlib import Path

import pytest

pytestmark = pytest.mark.nightly

EVALUATION = """\
import sys
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1))
saved = torch.load(sys.argv[1] + "/last.pt")
{}
with torch.no_grad():
    model(torch.ones(4, dtype=model[0].weight.dtype))
"""
LOAD = "model.eval().load_state_dict({}, strict=False)"
KEEPS_MORE = {
    "setup": "average = copy.deepcopy(model).requires_grad_(False)",
    "step": """
        for kept, weight in zip(average.parameters(), model.parameters()):
            kept.lerp_(weight.detach(), 0.1)""",
    "epoch": "if epoch == 1:\n    best = copy.deepcopy(model.state_dict())",
    "save": "if epoch == 3:\n    state |= {'best': best, 'average': average.state_dict()}",
}
EVALUATIONS = {
    "the last": (0, "runs model, as it was at the end", LOAD.format("saved['model']")),
    "the best": (0, "as it was after step 4", LOAD.format("saved['best']")),
    "the average": (0, "runs the average in average", LOAD.format("saved['average']")),
    "a cast": (0, "as it was at the end", LOAD.format("saved['model']") + "\nmodel.bfloat16()"),
    "a merge": (
        0,
        "runs model",
        LOAD.format("saved['model'] | {'0.weight': 2 * saved['model']['0.weight']}"),
    ),
    "dropout on purpose": (0, "runs model", LOAD.format("saved['model']") + "\nmodel[1].train()"),
    "not loaded": (1, "it misses the key 0.weight, and has no use for model", LOAD.format("saved")),
    "partly loaded": (1, "2 of the 4 weights", LOAD.format("dict([*saved['model'].items()][:2])")),
    "a mix": (
        1,
        "is no state that training had",
        LOAD.format("saved['model'] | dict([*saved['best'].items()][:2])"),
    ),
    "training mode": (1, "with its dropout on", "model.load_state_dict(saved['model'])"),
}


@pytest.mark.parametrize(("status", "says", "lines"), EVALUATIONS.values(), ids=EVALUATIONS)
def test_an_evaluation_is_told_which_model_it_runs(script, told, status, says, lines):
    Path("predict.py").write_text(EVALUATION.format(lines))
    said = told("--no-resume", "--evaluate", "python predict.py {dir}", "--", *script(**KEEPS_MORE))
    assert (said.status, len(said.findings)) == (status, status), said.text
    assert says in said.text


def test_an_evaluation_that_runs_no_model_is_no_pass(script, told):
    said = told("--no-resume", "--evaluate", "python -c pass", "--", *script())
    assert said.status == 3
    assert "was not seen to run a model" in said.text


def test_a_witness_does_not_say_which_evaluation_is_run(script, told, command):
    Path("predict.py").write_text(EVALUATION.format("model.eval()"))
    training = "--", *script()
    said = told("--no-resume", "--evaluate", "python predict.py {dir}", *training)
    witness = str(Path("reports/latest", said.findings["model"].witness))
    status, text = command("replay", witness, *training)
    assert (status, "Give --evaluate again" in text) == (2, True)
    assert command("replay", witness, *shlex.split(said.findings["model"].replay))[0] == 1


NEW_RATE = {"lr=0.05": "lr=0.01"}
HALVED_BATCHES = {"inputs.split(8)": "inputs.split(4)"}
RENAMED = {"setup": "model = nn.Sequential(model)"}
CHANGES = {
    "a rate that is overridden": (["optimizer.param_groups"], {"edits": NEW_RATE}),
    "a rate that is set again": (
        [],
        {"edits": NEW_RATE, "load": "optimizer.param_groups[0]['lr'] = 0.01"},
    ),
    "more epochs of smaller batches": ([], {"edits": HALVED_BATCHES | {"first, 4": "first, 5"}}),
    "keys that no longer match": (
        ["model"],
        {**RENAMED, "edits": {'saved["model"])': 'saved["model"], strict=False)'}},
    ),
    "keys that are mapped": ([], {**RENAMED, "edits": {"model.load_": "model[0].load_"}}),
    "an optimizer that is not loaded": (
        ["optimizer"],
        {"edits": {'optimizer.load_state_dict(saved["optimizer"])': "pass"}},
    ),
}


@pytest.mark.parametrize(("findings", "lines"), CHANGES.values(), ids=CHANGES)
def test_state_arrives_by_meaning_after_a_change(script, told, findings, lines):
    changed = shlex.join(script("changed.py", **lines))
    said = told("--no-resume", "--resume-with", changed, "--", *script())
    assert (said.status, list(said.findings)) == (len(findings), findings), said.text


@pytest.mark.parametrize(("skips", "status"), [("2 * first", 0), ("first", 1), ("3 * first", 1)])
def test_each_row_is_trained_on_once(script, told, skips, status):
    """The first command takes batches of four, and the changed one batches of two."""
    loop = "for epoch in range(first, 4):\n    for batch in inputs.split(8)"
    batches = (
        "for epoch in range({}, 16 // {size}):\n    for batch in [inputs.split({size})[epoch]]"
    )
    changed = shlex.join(script("changed.py", {loop: batches.format(skips, size=2)}))
    training = script(edits={loop: batches.format("first", size=4)})
    said = told("--no-resume", "--resume-with", changed, "--", *training)
    assert list(said.findings) == ["position in the data"][:status], said.text
    assert said.status == status
