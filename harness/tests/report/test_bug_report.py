"""`weightproof bug-report`, on a real bug of torch."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.cli import main
from weightproof.report import bug_report
from weightproof.results import folder


def test_it_has_all_that_a_maintainer_asks_for(empty_project):
    torch = pytest.importorskip("torch")
    CliRunner().invoke(main, ["run", "--target", "torch", "--programs", "1"])
    findings = folder.load_results(Path("reports/latest")).findings
    (found,) = (f for f in findings if ("known bug", "torch-scalar-state-rounded") in f.details)

    text = CliRunner().invoke(main, ["bug-report", found.id], catch_exceptions=False).output

    headings = re.findall(r"(?m)^## (.*)", text)
    assert headings == ["To reproduce", "Expected", "Got", "The promise", "A repair"]
    assert torch.__version__ in text.replace("\\", "")
    assert "weightproof" not in text
    Path("pasted.py").write_text(text.partition("```python\n")[2].partition("```")[0])
    done = subprocess.run([sys.executable, "pasted.py"], capture_output=True, text=True)
    assert "AssertionError" in done.stderr


def test_an_id_that_the_run_does_not_have_is_bad_input(empty_project):
    CliRunner().invoke(main, ["run", "--target", "reference", "--programs", "1"])
    result = CliRunner().invoke(main, ["bug-report", "0badc0de"])
    assert (result.exit_code, "0badc0de" in result.output) == (2, True)


def test_a_message_cannot_end_its_block(finding, outcome):
    hostile = finding(summary="<img src=x> [a](b)", got="```\n# not a heading")
    text = bug_report.render(outcome(hostile), hostile)
    assert text.startswith("# \\<img src=x\\> \\[a\\]")
    assert "````text\n```\n# not a heading\n````" in text
