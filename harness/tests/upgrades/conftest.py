import json
from functools import partial

import pytest
from click.testing import CliRunner

from weightproof.adapters import registry
from weightproof.adapters.reference import Reference
from weightproof.cli import main


@pytest.fixture
def weightproof(tmp_path, monkeypatch):
    """The command line, in an empty project."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def release(monkeypatch):
    """Makes a target of the reference trainer with a planted fault, and returns its name."""

    def add(fault, name=None):
        name = (name or fault or "reference").lower()
        monkeypatch.setitem(registry.BUILT_IN, name, partial(Reference, fault, name))
        return name

    return add


@pytest.fixture
def results(tmp_path):
    return lambda: json.loads((tmp_path / "reports/latest/results.json").read_bytes())
