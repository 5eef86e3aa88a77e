"""The page for real searches: of the reference with a planted fault, and of small NumPy jobs."""

import shutil
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.adapters.reference import Reference
from weightproof.check.linux import listener
from weightproof.cli import main
from weightproof.gate.compare import compare
from weightproof.gate.merge import combine
from weightproof.known import baseline
from weightproof.models import registry
from weightproof.results import folder
from weightproof.search.engine import Effort, Request, Search
from weightproof.search.findings import Entry
from weightproof.targets.coverage import Coverage
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

SPECIMENS = Path(__file__).parents[1] / "check" / "specimens"
MANY_LOSSES = """
import numpy as np
from regression import Regression

class Scaled(Regression):
    def __init__(self, seed):
        super().__init__(seed)
        self.scales = {name: np.ones(2) for name in "abcdefg"}

    def rate(self):
        self.scales = {name: scale * 0.9 for name, scale in self.scales.items()}
        return super().rate() * self.scales["a"][0]

class Garbled(Regression):
    def restore(self, folder):
        raise ValueError('a \\0 b \\\\ \"\"\"')

scaled, garbled = Scaled.job(), Garbled.job()
"""
DRAWS_IN_VALIDATION = """
import pickle
import numpy as np
import weightproof

def build(seed):
    dice = np.random.default_rng(seed)
    return {"weights": np.zeros(2), "dice": dice, "first": dice}

def step(run):
    run["weights"] += run["dice"].normal(size=2)

def validate(run):
    run["dice"] = np.random.default_rng(1)

def save(run, folder):
    (folder / "last").write_bytes(pickle.dumps((run["weights"], run["first"].bit_generator.state)))

def load(folder, seed):
    run = build(seed)
    run["weights"], run["dice"].bit_generator.state = pickle.loads((folder / "last").read_bytes())
    return run

actions = {"validate": validate}
job = weightproof.Job(build=build, step=step, save=save, load=load, steps=4, actions=actions)
"""


@pytest.fixture
def run(empty_project):
    for file in SPECIMENS.glob("*.py"):
        shutil.copy(file, empty_project)
    Path("more.py").write_text(MANY_LOSSES)

    def command(*words):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code in (0, 1), result.output
        return folder.load(Path("reports/latest"))

    return command


def test_a_finding_knows_its_route(visit):
    request = Request("reference", partial(Target, Reference("ForgetsAverages"), Environment()))
    outcome = Search([request], Effort(programs=15, jobs=1)).run()
    (finding,) = outcome.results.findings
    row = visit(outcome).locator("#routes tr", has_text="1 failing")
    assert f"lost by the {row.locator('th').inner_text()} route" in finding.summary


def test_a_shipped_bug_says_why_it_is_tolerated_and_offers_no_script_unless_seen(visit, outcome):
    known = next(k for k in baseline.shipped() if k.bug.name == "torch-assign-unties")
    entry = Entry.stored(known)
    run = outcome(entry.finding(""))
    run.evidence[known.id] = entry.evidence()
    run = run.revised(**dict(compare(run.results, [], {known.id: known})))
    card = visit(run).card(known.id)
    reason = card.locator("dt:text('accepted because') + dd").inner_text()
    assert reason.startswith("weightproof already lists this bug")
    text = card.inner_text()
    assert known.bug.promise in text
    assert [word for word in ("`", "script", "Download", "fails here") if word in text] == []


def test_the_targets_that_were_left_out_are_recorded(run):
    outcome = run("run", "--target", "reference", "--programs", "1")
    assert set(outcome.results.left_out) == set(registry.names()) - {"reference"}
    torch = outcome.results.targets[0].model_copy(update={"name": "torch"})
    merged = combine([outcome, outcome.revised(targets=(torch,))]).results
    assert set(outcome.results.left_out) - set(merged.left_out) == {"torch"}
    gaps = " ".join(outcome.results.targets[0].not_checked)
    assert "going back to before the first step" in gaps


@pytest.mark.parametrize("target", ["keras-jax", "torch", "tf1-graph"])
def test_what_no_program_had_is_told_without_our_own_names(target):
    vocabulary = registry.platform(target).contract({"keras": "3.16.0"}).vocabulary
    unused = Coverage().gaps(vocabulary)[0].removesuffix(".")
    assert "Adam" in unused
    assert [part for part in unused.split("; ") if "." in part] == []


def test_a_job_that_fails_only_after_an_action(visit, run):
    page = visit(run("check", "lossy.py:annealed"))
    assert "after the action anneal" in page.locator(".verdict").inner_text()
    assert "anneal > save > restart" in page.locator(".grid .callout").inner_text()
    card = page.locator(".finding")
    marked = [li.split("\n") for li in card.locator(".timeline li[class]").all_inner_texts()]
    assert marked == [["restart", "state is lost here"], ["train(1)", "shows here"]]
    assert card.locator(".remedy").inner_text().startswith("To mend: put run.factor into")
    labels = card.locator("dt").all_inner_texts()
    assert ("needs" in labels, "control" in labels) == (True, False)


def test_a_grid_with_differences_and_a_list_that_ends_in_more(visit, run):
    page = visit(run("check", "more.py:scaled"))
    assert page.locator(".cuts .failing th").first.inner_text() == "scales"
    assert page.locator(".cuts .failing").first.locator(".differs").count() == 6
    assert page.locator(".grid .callout").count() == 0
    card = page.locator(".finding")
    assert "and 3 more" in card.inner_text()
    card.get_by_text("Show the list").click()
    listed = card.locator("dd pre").inner_text().splitlines()
    assert sum(line.startswith("at load: scales") for line in listed) == 7


def test_a_save_that_disturbs_the_run_says_what_to_change(run):
    (finding,) = run("check", "lossy.py:rounding").results.findings
    assert dict(finding.details)["to mend"].startswith("saving changes weights")
    assert finding.timeline[finding.losing_step] == "save"


def test_a_nul_in_an_error_leaves_a_script_that_passes_once_the_job_is_mended(run):
    (finding,) = run("check", "more.py:garbled").results.findings
    assert "\0" in finding.summary
    script = [sys.executable, f"reports/latest/{finding.script}"]
    failing = subprocess.run(script, capture_output=True, text=True)
    assert (failing.returncode, failing.stderr) == (1, "")
    Path("more.py").write_text(MANY_LOSSES.replace("Garbled.job", "Regression.job"))
    assert subprocess.run(script).returncode == 0


@pytest.mark.skipif(bool(listener.why_unavailable()), reason=listener.why_unavailable())
def test_an_interrupted_save_is_drawn_with_its_window(visit, run):
    page = visit(run("check", "--crashes", "saving_loops.py:mixing"), phone=True)
    drawn = page.locator(".finding .save li").all_inner_texts()
    after = drawn[drawn.index("rename draft to weights") + 1]
    assert after.split() == ["kill", "silently", "mixed"]
    assert page.locator(".saves .save").first.is_visible()
    assert "silently mixed" in page.locator(".grid .callout").inner_text()
    page.unfold()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.skipif(bool(listener.why_unavailable()), reason=listener.why_unavailable())
def test_the_window_of_a_save_in_place_counts_each_harmful_point_that_is_drawn(visit, run):
    card = visit(run("check", "--crashes", "saving_loops.py:overwriting")).locator(".finding")
    kills = card.locator(".save .fault", has=card.page.get_by_text("kill", exact=True))
    harmful = kills.filter(has_text="no checkpoint is left to restart from").count()
    window = card.locator("dt:text('window') + dd").inner_text()
    assert harmful > 0
    assert f"That is {harmful} of the {kills.count()} points" in window


def test_a_loss_that_needs_an_action_is_put_down_to_that_action(visit, run):
    Path("dice.py").write_text(DRAWS_IN_VALIDATION)
    page = visit(run("check", "dice.py:job"))
    assert "a restart without the action validate is exact" in page.locator(".remedy").inner_text()
    assert "later steps" not in page.locator(".cuts").inner_text()


@pytest.mark.nightly
@pytest.mark.skipif(not find_spec("torch"), reason="pip install torch")
def test_a_commands_finding_says_what_to_mend_and_where(visit, run, pytestconfig):
    shutil.copy(pytestconfig.rootpath / "properties/commands/torch_script.py", ".")
    training = ["torch_script.py", "--out", "{dir}", "--forget", "optimizer"]
    outcome = run("check", "--resume", "--resume {dir}/last.pt", "--", sys.executable, *training)
    card = visit(outcome).locator(".finding").first
    assert (
        "state_dict() into the checkpoint (torch_script.py:" in card.locator(".remedy").inner_text()
    )
    assert "--forget optimizer" in card.get_by_text("weightproof replay").inner_text()
