"""The real libraries: the search finds their bugs unaided, and each script shows its bug."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.cli import main
from weightproof.models.families import Peft, Transformers
from weightproof.models.generator import Sweep
from weightproof.models.subject import WholeModels
from weightproof.results import folder
from weightproof.search.engine import Effort, Request, Search
from weightproof.workers.environment import Environment

pytest.importorskip("peft")


def search(family, *models):
    """The sweep of these models alone, with no known bug."""
    family.listing = lambda: repr({kind: [name] for kind, name in models})
    sweep = Sweep()
    request = Request(family.name, lambda: WholeModels(family, Environment(), sweep))
    outcome = Search([request], Effort(programs=len(family.sequences) * len(models), jobs=1)).run()
    assert not outcome.results.doubts
    return outcome


def test_one_cause_in_two_model_types_is_one_finding_and_a_sound_type_has_none():
    models = {"marian": "MarianMTModel", "vit_mae": "ViTMAEModel", "gpt2": "GPT2LMHeadModel"}
    (finding,) = search(Transformers(), *models.items()).results.findings

    assert (finding.oracle, finding.timeline) == ("structure", ("reload(pretrained)",))
    named = finding.summary + dict(finding.details)["also with"]
    assert [name in named for name in models.values()] == [True, True, False]


def test_an_adapter_that_is_saved_while_merged_fails_and_so_does_its_script(tmp_path):
    outcome = search(Peft(), *((name, name) for name in ("LNTuningConfig", "LoraConfig")))
    (finding,) = outcome.results.findings

    assert finding.timeline == ("set_weights", "merge", "reload(adapter)")
    source = outcome.evidence[finding.id].script
    assert "weightproof" not in source
    (path := tmp_path / "finding.py").write_text(source)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert "AssertionError: Tensor-likes are not close" in done.stderr


@pytest.mark.nightly
def test_the_whole_sweep_finds_nothing_new(empty_project):
    result = CliRunner().invoke(main, ["run", "--target", "transformers,peft"])

    assert result.exit_code == 0, result.output
    counts = [len(one.models) for one in folder.load_results(Path("reports/latest")).targets]
    assert (counts[0] >= 450, counts[1] >= 40) == (True, True), counts


@pytest.mark.history
def test_the_release_of_peft_that_drops_tensors_from_a_file_fails(empty_project):
    pins = ["--with", "peft==0.21.0", "--with", "transformers==5.17.0"]
    words = ["run", "--target", "peft", "--no-baseline", "--programs", "200", *pins]
    assert CliRunner().invoke(main, words).exit_code == 1

    findings = folder.load_results(Path("reports/latest")).findings
    steps = {step for f in findings if f.setup == "LoraConfig" for step in f.timeline}
    added = {step for step in steps if step.startswith("add(")}
    assert added - {"add(second)", "add(third)"}, "No adapter was named like a module."
