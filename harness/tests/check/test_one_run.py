"""Each oracle on one run fires on its mistake, and stays quiet on a sound practice like it."""

import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

pytestmark = pytest.mark.nightly

AVERAGE = "average = copy.deepcopy(model).requires_grad_(False)"
AVERAGING = """
    for kept, weight in zip(average.parameters(), model.parameters()):
        kept.lerp_(weight.detach(), 0.1)"""
SWAP = """
    own = copy.deepcopy(model.state_dict())
    model.load_state_dict(average.state_dict())
    with torch.no_grad():
        model(inputs)
    """
NORMALISED = {"nn.Tanh()": "nn.BatchNorm1d(8)"}
IN_A_DICT = """
    for name, value in model.state_dict().items():
        average[name].mul_(0.9).add_(value, alpha=0.1)"""
SIXTEEN_BITS = """
    for kept, weight in zip(average.parameters(), model.parameters()):
        kept.lerp_(weight.detach().to(kept.dtype), 0.001)"""
CHECKPOINTED = "torch.utils.checkpoint.checkpoint(model[0], batch, use_reentrant={})"
SCHEDULE = "schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)"
ANOTHER_OPTIMIZER = "optimizer = torch.optim.Adam(model.parameters(), lr=0.01)"
TIED = """
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1))
    model[1].weight = model[0].weight
    first_weights = copy.deepcopy(model.state_dict())
    model.to("meta").to_empty(device="cpu").load_state_dict(first_weights)
    """


class Pair(NamedTuple):
    oracle: str
    says: str
    broken: dict
    sound: dict
    """What takes the place of those lines in the look-alike."""


PAIRS = {
    "a layer replaced before training": Pair(
        "reassignment",
        "holds what was replaced at train.py:16",
        {"setup": "model[2] = nn.Linear(8, 1)"},
        {"setup": "", "edits": {"SGD(model.parameters()": "SGD(model[0].parameters()"}},
    ),
    "a layer replaced while training": Pair(
        "reassignment",
        "from step 3",
        {"epoch": "if epoch == 0:\n    model[2] = nn.Linear(8, 1)"},
        {"epoch": f"model[2] = nn.Linear(8, 1)\n{ANOTHER_OPTIMIZER}"},
    ),
    "a load that assigns": Pair(
        "reassignment",
        "model.0.weight and 3 more get gradients",
        {
            "setup": "model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)",
            "step": "inputs.add_(0.01)",
        },
        {"setup": "", "end": "model.load_state_dict(copy.deepcopy(state['model']), assign=True)"},
    ),
    "a scheduler of another optimizer": Pair(
        "reassignment",
        "changes the rate of an optimizer that never steps",
        {"setup": f"{SCHEDULE}\n{ANOTHER_OPTIMIZER}", "step": "schedule.step()"},
        {"step": "schedule.step()\noptimizer.param_groups[0]['lr'] = schedule.get_last_lr()[0]"},
    ),
    "a reentrant checkpoint": Pair(
        "reassignment",
        "no gradient reaches model.0.weight",
        {
            "setup": "import torch.utils.checkpoint",
            "edits": {"model(batch)": f"model[2]({CHECKPOINTED.format(True)})"},
        },
        {"edits": {"model(batch)": f"model[2]({CHECKPOINTED.format(False)})"}},
    ),
    "an average that is never swapped out": Pair(
        "ema-persistence",
        "training goes on from that",
        {"setup": AVERAGE, "step": AVERAGING, "epoch": SWAP},
        {"epoch": f"{SWAP}model.load_state_dict(own)"},
    ),
    "an average without statistics": Pair(
        "ema-persistence",
        "with the statistics that it began with",
        {
            "setup": AVERAGE,
            "step": AVERAGING,
            "epoch": "average.eval()(inputs)",
            "edits": NORMALISED,
        },
        {"epoch": "average.train()(inputs)\naverage.eval()(inputs)"},
    ),
    "an average that is the model": Pair(
        "ema-persistence",
        "is no copy",
        {"setup": "average = model.state_dict()", "step": IN_A_DICT},
        {"step": "size = sum(value.norm() for value in average.values())"},
    ),
    "an average of another model": Pair(
        "ema-persistence",
        "it does not follow model",
        {
            "setup": f"{AVERAGE}\nother = copy.deepcopy(model)",
            "step": AVERAGING.replace("model.", "other."),
        },
        {"step": "if epoch == 3:\n    average.load_state_dict(model.state_dict())"},
    ),
    "an average in 16 bits": Pair(
        "ema-persistence",
        "bfloat16 is too coarse",
        {"setup": f"{AVERAGE}.bfloat16()", "step": SIXTEEN_BITS},
        {"setup": AVERAGE},
    ),
    "a tie that comes undone": Pair(
        "structure",
        "model.1.weight was tied to model.0.weight",
        {"model": TIED},
        {"model": f"{TIED}model[1].weight = model[0].weight"},
    ),
    "a save of the first weights": Pair(
        "weight-round-trip",
        "with the weights that model (train.py:14) began with",
        {"setup": "start = copy.deepcopy(model.state_dict())", "save": "state['model'] = start"},
        {"save": "state['start'] = start"},
    ),
    "a snapshot that is loaded back": Pair(
        "weight-round-trip",
        "but has followed model since",
        {
            "epoch": "if epoch == 1:\n    best = model.state_dict()",
            "end": "model.load_state_dict(best)",
        },
        {"epoch": "if epoch == 1:\n    best = copy.deepcopy(model.state_dict())"},
    ),
    "a snapshot that is saved": Pair(
        "weight-round-trip",
        "but has followed model since",
        {
            "epoch": "if epoch == 1:\n    best = model.state_dict()",
            "end": "torch.save(best, out / 'a')",
        },
        {"epoch": "if epoch == 0:\n    best = model.state_dict()\ntorch.save(best, out / 'a')"},
    ),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_the_mistake_is_one_finding(script, told, pair):
    status, text, findings = told("--no-resume", "--", *script(**pair.broken))
    assert (status, [finding.oracle for finding in findings.values()]) == (1, [pair.oracle]), text
    assert pair.says in text


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_the_look_alike_passes(script, told, pair):
    status, text, _ = told("--no-resume", "--", *script(**pair.broken | pair.sound))
    assert status == 0, text


def test_a_finding_replays_until_it_is_mended(script, told, command):
    training = script(**PAIRS["a layer replaced before training"].broken)
    [finding] = told("--no-resume", "--", *training).findings.values()
    replay = "replay", str(Path("reports/latest", finding.witness)), *shlex.split(finding.replay)
    assert command(*replay)[0] == 1
    script()
    assert command(*replay)[0] == 0


def test_an_average_that_has_not_begun_is_a_note(script, told):
    training = script(setup="late = torch.optim.swa_utils.AveragedModel(model)")
    status, text, _ = told("--no-resume", "--", *training)
    assert status == 0
    assert "A copy of the weights that never changed in 8 steps: late" in text


@pytest.mark.parametrize(("call", "findings"), [("wrapped.module", ["wrapped"]), ("wrapped", [])])
def test_replicas_drift_if_their_wrapper_is_passed_by(script, told, call, findings):
    setup = """
        torch.distributed.init_process_group("gloo")
        wrapped = nn.parallel.DistributedDataParallel(model)
        inputs += torch.distributed.get_rank()
        out /= str(torch.distributed.get_rank())
        out.mkdir()"""
    ending = "torch.distributed.destroy_process_group()"
    _, *training = script(setup=setup, end=ending, edits={"model(batch)": f"{call}(batch)"})
    ranks = "torchrun", "--nproc-per-node", "2", "--standalone", "--local-addr", "127.0.0.1"
    status, text, found = told("--no-resume", "--", *ranks, *training)
    assert (status, list(found)) == (len(findings), findings), text


@pytest.mark.parametrize(("habit", "findings"), [("decayed", ["weights"]), ("unused", [])])
def test_weight_decay_counts_only_if_the_frozen_weight_is_used(told, this_python, habit, findings):
    pytest.importorskip("optax")
    status, text, found = told("--no-resume", "--", "python", "frozen_table.py", habit)
    assert (status, list(found)) == (len(findings), findings), text


@pytest.mark.parametrize(("habit", "findings"), [("callback", ["body"]), ("compiled", [])])
def test_keras_thaws_a_layer_only_if_it_is_compiled_again(told, this_python, habit, findings):
    pytest.importorskip("tensorflow")
    status, text, found = told("--no-resume", "--", "python", "thawed_layer.py", habit)
    assert (status, list(found)) == (len(findings), findings), text
