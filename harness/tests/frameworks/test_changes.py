"""`--base`: a change is to blame for what its base does not do, and says what was covered."""

import json
import os
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.adapters import registry
from weightproof.changes.lines import ChangedLines
from weightproof.changes.source import changed_code
from weightproof.changes.steering import Steering
from weightproof.cli import main
from weightproof.program.contract import UsageEntry
from weightproof.program.operations import Program, Train, Usage
from weightproof.program.spec import ModelSpec, OptimizerSpec, Part
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

BEFORE = """\
LIMIT = 1

class Lion:
    def step(self, x):
        "One update."
        if self.nesterov:
            x += 1
        x *= 2
        return x
"""


@pytest.fixture
def changes(tmp_path):
    def compare(old, new):
        for side, text in {"old": BEFORE, "new": BEFORE.replace(old, new)}.items():
            (tmp_path / side / "optim").mkdir(parents=True)
            (tmp_path / side / "optim" / "lion.py").write_text(text)
        return changed_code(tmp_path / "old/optim", tmp_path / "new/optim")

    return compare


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x += 1", "x += 2", [("Lion.step", {7})]),
        ("        x *= 2\n", "", [("Lion.step", {7})]),
        ("        x *= 2", "            x *= 2", [("Lion.step", {8})]),
        ("self, x", "self, x=0", [("Lion.step", {6})]),
        ("LIMIT = 1", "LIMIT = 2", [("", {1})]),
        ("One update.", "Another text.", []),
        ("x *= 2", "x *= (  # A comment.\n            2)", []),
    ],
)
def test_statements_are_compared_and_not_their_layout(changes, old, new, expected):
    assert [(code.name, code.lines) for code in changes(old, new)] == expected


def test_programs_are_passed_over_only_if_the_builds_differ_in_nothing_but_functions(
    changes, tmp_path
):
    assert ChangedLines(changes("x += 1", "x += 2")).is_all_followed
    old, new = tmp_path / "old/optim", tmp_path / "new/optim"
    (new / "kernels.so").write_bytes(b"other")
    compiled = ChangedLines(changed_code(old, new))
    assert not compiled.is_all_followed
    assert "optim/kernels.so" in list(compiled.not_checked())[-1]

    (new / "kernels.so").unlink()
    (old / "lion.py").write_text(BEFORE + "    def zero_grad(self): pass\n")
    assert not ChangedLines(changed_code(old, new)).is_all_followed


def test_a_change_of_very_many_files_is_named_and_not_followed(changes, monkeypatch):
    monkeypatch.setattr("weightproof.changes.source.FILES_FOLLOWED", 0)
    lines = ChangedLines(changes("x += 1", "x += 2"))
    assert (lines.followed, lines.is_all_followed) == ([], False)
    assert "1 files of optim" in next(lines.not_checked())


def test_a_usage_that_names_the_changed_function_goes_first(changes):
    usages = {name: UsageEntry((), frozenset({name})) for name in ("save", "step")}
    programs = [Program(), *(Program(operations=[Usage(name=name)]) for name in usages)]
    steering = Steering(ChangedLines(changes("x += 1", "x += 2")), usages)
    assert list(steering.ordered(programs, iter([Program()])))[1:] == programs[::-1]


def test_the_changed_class_and_option_go_first_and_what_never_ran_is_listed(changes):
    parts = Part(kind="Adamax"), Part(kind="Lion"), Part(kind="Lion", options={"nesterov": True})
    programs = [Program(optimizer=OptimizerSpec(algorithm=part)) for part in parts]
    steering = Steering(ChangedLines(changes("x += 1", "x += 2")))
    opening = Program(operations=[Train()])
    assert list(steering.ordered(programs, iter([opening]))) == [opening, *programs[::-1]]

    steering.has_run(programs[1], {("optim/lion.py", 6)})
    assert "Lion.step (optim/lion.py:7)" in next(steering.changed.not_checked())
    steering.has_run(programs[2], {("optim/lion.py", 7)})
    assert not list(steering.changed.not_checked())


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Makes a folder with the installed torch, in which one file has one text replaced."""
    pytest.importorskip("torch")
    installed = Path(find_spec("torch").origin).parent
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def make(name, file="optim/sgd.py", old="", new=""):
        for folder in reversed(Path(file).parents):
            (here := tmp_path / name / "torch" / folder).mkdir(parents=True)
            for entry in (installed / folder).iterdir():
                if not Path(file).is_relative_to(folder / entry.name):
                    (here / entry.name).symlink_to(entry)
        text = (installed / file).read_text()
        assert old in text
        (tmp_path / name / "torch" / file).write_text(text.replace(old, new))
        return str(tmp_path / name)

    return make


def run(*words):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    return result.exit_code, " ".join(result.output.split())


SEARCH = "run", "--target", "torch", "--base", "base"
UNPICKLING = "nn/modules/upsampling.py", '["recompute_scale_factor"] = True', '["other"] = True'


@pytest.mark.nightly
def test_a_difference_that_no_oracle_knows_is_reported_replayed_and_accepted(checkout, monkeypatch):
    checkout("base")
    monkeypatch.setenv("PYTHONPATH", checkout("change", *UNPICKLING), prepend=os.pathsep)
    status, text = run(*SEARCH, "--programs", "30")
    [finding] = json.loads(Path("reports/latest/results.json").read_text())["findings"]
    assert (status, finding["oracle"]) == (1, "behaviour")
    assert "ran 1 of the 1 changed lines" in text

    witness = f"reports/latest/{finding['witness']}"
    assert "Give --base again" in run("replay", witness)[1]
    assert run("replay", witness, *shlex.split(finding["replay"]))[0] == 1
    run("accept", finding["id"], "--reason", "It is meant.")
    assert run(*SEARCH, "--programs", "30")[0] == 0


@pytest.mark.nightly
@pytest.mark.parametrize(("broken", "note"), [("both", "on the base too"), ("base", "is gone now")])
def test_a_failure_of_the_base_is_not_new(checkout, monkeypatch, broken, note):
    base = checkout("base", "optim/adam.py", "value=-step_size", "value=-2 * step_size")
    if broken == "both":
        monkeypatch.setenv("PYTHONPATH", base, prepend=os.pathsep)
    status, text = run(*SEARCH, "--programs", "2")
    assert (status, note in text) == (0, True), text


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("no/such", "there is no folder at no/such"),
        (".", "holds no package"),
        ("jax==1", "no package of torch"),
    ],
)
def test_a_bad_base_names_its_cause(tmp_path, monkeypatch, base, message):
    monkeypatch.chdir(tmp_path)
    status, text = run("run", "--target", "torch", "--base", base)
    assert (status, message in text) == (2, True), text


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("mistake", "oracles"),
    [("self.fast_dtpye", ["no-crash"]), ("raise RuntimeError(\"not implemented for 'Half'\")", [])],
)
def test_a_first_step_in_16_bits_is_excused_only_by_a_missing_kernel(checkout, mistake, oracles):
    entering = "        self.prev_cache_enabled = torch.is_autocast_cache_enabled()"
    planted = f"        if self._enabled: {mistake}\n{entering}"
    path = checkout("change", "amp/autocast_mode.py", entering, planted)
    target = Target(registry.adapter("torch"), Environment(variables={"PYTHONPATH": path}))
    try:
        program = Program(model=ModelSpec(precision="mixed_float16"), operations=[Train()])
        assert [failure.oracle for failure in target.examine(program).failures] == oracles
    finally:
        target.close()
