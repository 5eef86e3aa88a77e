"""Each kind of state that a script can lose is named, mended, and found under any other name."""

import ast
import re
import site
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

from weightproof.results.records import VERIFIED_DIFF

pytestmark = pytest.mark.nightly

EXAMPLES = Path(__file__).parents[3] / "properties" / "commands"
DROPOUT = {"nn.Tanh()": "nn.Dropout(0.2)"}
KEEPS_RANDOM = {
    "save": 'state["random"] = torch.get_rng_state()',
    "load": 'torch.set_rng_state(saved["random"])',
}
SCORE = "score = [3.0, 1.0, 2.0, 2.5][epoch]"


class Loss(NamedTuple):
    component: str
    lines: dict
    has_diff: bool = True


LOSSES = {
    "an average in a list": Loss(
        "smoothed",
        {
            "setup": "smoothed = [weight.detach().clone() for weight in model.parameters()]",
            "step": """
                for kept, weight in zip(smoothed, model.parameters()):
                    kept.lerp_(weight.detach(), 0.1)""",
        },
    ),
    "an average in an object": Loss(
        "tracker.values",
        {
            "setup": """
                class Tracker:
                    def __init__(self):
                        self.values = copy.deepcopy(model.state_dict())

                tracker = Tracker()""",
            "step": """
                for name, value in model.state_dict().items():
                    tracker.values[name].lerp_(value, 0.1)""",
        },
    ),
    "an average that starts late": Loss(
        "averaged",
        {
            "setup": "averaged = torch.optim.swa_utils.AveragedModel(model)",
            "step": "if epoch > 1:\n    averaged.update_parameters(model)",
        },
    ),
    "a schedule": Loss(
        "schedule",
        {
            "setup": "schedule = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)",
            "step": "schedule.step()",
        },
    ),
    "the optimizer": Loss(
        "optimizer", {"edits": {'    optimizer.load_state_dict(saved["optimizer"])\n': ""}}
    ),
    "the random state": Loss("random.torch", {"edits": DROPOUT}),
    "a generator": Loss(
        "noise",
        {
            "setup": "noise = torch.Generator().manual_seed(1)",
            "edits": {"model(batch)": "model(batch + torch.rand(4, generator=noise))"},
        },
    ),
    "a prefetched batch": Loss(
        "random.torch",
        {
            **KEEPS_RANDOM,
            "ready": "batch = inputs[torch.randint(16, (8,))]",
            "step": "batch = inputs[torch.randint(16, (8,))]",
            "edits": {"for batch in inputs.split(8)": "for _ in range(2)"},
        },
    ),
    "the best score": Loss(
        "lowest",
        {
            "setup": "lowest = 9.0",
            "epoch": f"""
                {SCORE}
                if score < lowest:
                    lowest = score
                    torch.save(model.state_dict(), out / "best.pt")""",
        },
    ),
    "the best weights in memory": Loss(
        "chosen",
        {
            "setup": "chosen = copy.deepcopy(model.state_dict())",
            "epoch": "if epoch == 1:\n    chosen = copy.deepcopy(model.state_dict())",
            "end": 'torch.save(chosen, out / "final.pt")',
        },
    ),
    "an epoch": Loss("position in the data", {"edits": {'"epoch": epoch + 1': '"epoch": epoch'}}),
    "a part that is never called": Loss(
        "head",
        {
            "model": "head = nn.Linear(1, 1)",
            "setup": 'optimizer.add_param_group({"params": head.parameters()})',
            "edits": {"(model(batch) -": "(head.forward(model(batch)) -"},
        },
    ),
}
CSV_LOG = """
    with open(out / "log.csv", "a") as log:
        print(epoch, file=log)"""
SOUND = {
    "a log in SQLite": {
        "setup": """
            import sqlite3
            log = sqlite3.connect(out / "log.db")
            log.execute("create table if not exists losses (loss)")""",
        "step": 'log.execute("insert into losses values (?)", [loss.item()])\nlog.commit()',
    },
    "a folder named by the time": {
        "setup": "import time\nhome = out / str(time.time_ns())\nhome.mkdir()",
        "epoch": 'torch.save(model.state_dict(), home / "weights.pt")',
    },
    "timers, tallies and a history": {
        "setup": "import time\nbegan, total, history = time.time(), torch.zeros(2), []",
        "step": "total += loss.detach()\nhistory.append(loss.data)\nspent = time.time() - began",
    },
    "a frozen reference": {
        "setup": "reference = copy.deepcopy(model)",
        "edits": {"(model(batch) -": "(model(batch) - 0.1 * reference(batch).detach() -"},
    },
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_loss_is_named_and_its_diff_mends_it(script, told, loss):
    training = script(**loss.lines)
    written = Path("train.py").read_text()
    status, text, findings = told("--", *training)
    assert (status, list(findings)) == (1, [loss.component]), text
    assert Path("train.py").read_text() == written

    diff = dict(findings[loss.component].details).get(VERIFIED_DIFF)
    assert bool(diff) == loss.has_diff, text
    if diff:
        subprocess.run(["git", "apply"], input=diff, text=True, check=True)
        assert told("--", *training).status == 0


def test_nine_in_ten_get_a_diff():
    assert sum(loss.has_diff for loss in LOSSES.values()) >= 0.9 * len(LOSSES)


@pytest.mark.parametrize("lines", SOUND.values(), ids=SOUND)
def test_what_is_no_state_is_no_loss(script, told, lines):
    status, text, _ = told("--", *script(**lines))
    assert status == 0, text


def test_one_loss_does_not_hide_another(script, told):
    training = script(**LOSSES["the best score"].lines, edits=DROPOUT)
    assert set(told("--", *training).findings) == {"lowest", "random.torch"}


def test_a_generator_that_was_restored_is_not_called_lost(script, told):
    text = told("--", *script(**LOSSES["a prefetched batch"].lines)).text
    assert "had been drawn before the save" in text
    assert "is not restored" not in text


def test_a_log_that_a_restart_reads_is_a_checkpoint(script, told):
    """It is written before the weights, so a kill between the two skips an epoch."""
    counting = {'saved["epoch"]': 'len((out / "log.csv").read_text().split())'}
    training = script(epoch=CSV_LOG, edits=counting)
    assert "log.csv" in told("--", *training).text.partition("Checkpoints:")[2].split("\n")[0]
    assert told("--crashes", "--", *training).status == 1


def test_a_product_that_a_restart_after_the_end_spoils(script, told):
    training = script(
        setup="trained = copy.deepcopy(model)",
        epoch="trained = model",
        end='torch.save(trained.state_dict(), out / "final.pt")',
    )
    assert list(told("--", *training).findings) == ["final.pt"]


def test_a_run_that_saves_only_at_its_end_has_shown_nothing(script, told):
    saving = {"    torch.save(s": "if True:\n    torch.save(s"}
    assert told("--", *script(edits=saving)).status == 3


def test_an_average_that_a_long_run_has_not_begun_is_put_to_the_test(script, told):
    lines = LOSSES["an average that starts late"].lines
    long = {"range(first, 4)": "range(first, 900)", "epoch > 1": "epoch > 800"}
    long["inputs.split(8)"] = "inputs.split(8) * 25"
    assert list(told("--", *script(**lines, edits=long)).findings) == ["averaged"]
    kept = {
        "save": 'state["averaged"] = averaged.state_dict()',
        "load": 'averaged.load_state_dict(saved["averaged"])',
    }
    assert told("--", *script(**lines, **kept, edits=long)).status == 0


def test_an_argument_that_looks_like_a_folder_is_left_as_it_is(script, told):
    Path("fast").mkdir()
    training = script(setup='assert sys.argv[2] == "fast"')[:2]
    assert told("--", *training, ".", "fast").status == 0


def test_two_scripts_of_one_name_do_not_share_an_id(script, told):
    findings = (told("--", *script(f"{x}/train.py", DROPOUT)).findings for x in ("one", "other"))
    assert len({found["random.torch"].id for found in findings}) == 2


@pytest.fixture
def disguised(project):
    """Installs a script as a package of a new environment, under other names for all that it has.

    Returns the words that run it, and the new name of each variable.
    """
    venv.create(home := project / "environment", symlinks=True)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "tested.pth").write_text("\n".join(site.getsitepackages()))

    def install(file):
        tree = ast.parse(Path(file).read_text())
        nodes = list(ast.walk(tree))
        in_classes = [n for c in nodes if isinstance(c, ast.ClassDef) for n in c.body]
        fixed = {node.arg for node in nodes if isinstance(node, ast.arg)}
        assigned = (n for n in in_classes if isinstance(n, ast.Assign | ast.AnnAssign))
        fixed |= {n.id for node in assigned for n in ast.walk(node) if isinstance(n, ast.Name)}
        stored = {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        names = {old: f"v{n}" for n, old in enumerate(sorted(stored - fixed, reverse=True))}
        for node in nodes:
            if isinstance(node, ast.Name):
                node.id = names.get(node.id, node.id)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                node.value = re.sub(r"\b(last|best|final)\.(\w+)", other_file, node.value)
        (packages / "acme").mkdir()
        (packages / "acme" / "__main__.py").write_text(ast.unparse(tree))
        for neighbour in EXAMPLES.glob("whole_*.py"):
            (packages / neighbour.name).write_text(neighbour.read_text())
        return [str(home / "bin" / Path(sys.executable).name), "-m", "acme"], names

    def other_file(name):
        stem = {"last": "best", "best": "log", "final": "scratch"}[name[1]]
        return f"{stem}.{'csv' if name[2] == 'pt' else name[2]}"

    return install


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_loss_is_the_same_under_other_names_in_a_package(script, told, disguised, loss):
    words, names = disguised(script(**loss.lines)[1])
    variable, dot, rest = loss.component.partition(".")
    status, text, findings = told("--", *words, "{dir}")
    assert (status, list(findings)) == (1, [names.get(variable, variable) + dot + rest]), text


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*_script.py")), ids=lambda p: p.stem)
def test_an_example_passes_under_other_names_in_a_package(told, disguised, example, monkeypatch):
    imported = re.findall(r"^(?:import|from) (\w+)", example.read_text(), re.MULTILINE)
    if not all(find_spec(name) for name in imported if name != "whole_folders"):
        pytest.skip("A library of this example is not installed.")
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    resume = ["--resume=--resume out/best.csv"] if example.stem == "torch_script" else []
    status, text, _ = told(*resume, "--", *disguised(example)[0])
    assert status == 0, text
