"""The workflows run what the manual says. actionlint checks their syntax."""

import re

import pytest


@pytest.mark.parametrize(("when", "workflow"), [("commit", "commit"), ("night", "nightly")])
def test_each_check_runs_when_the_manual_says(pytestconfig, when, workflow):
    manual = (pytestconfig.rootpath / "CONTRIBUTING.md").read_text()
    promised = re.findall(rf"^\| `make (\w+)` .* Each {when} \|$", manual, re.MULTILINE)
    text = (pytestconfig.rootpath / f".github/workflows/{workflow}.yml").read_text()
    run = re.findall(r"\w+", " ".join(re.findall(r"(?:run: make|suite:) (.*)", text)))
    assert promised
    assert set(promised) <= set(run)
