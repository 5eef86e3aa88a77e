"""Jobs are files that workers import, so those under test stand in `specimens/`."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from weightproof.check.subject import Scope, request
from weightproof.cli import main
from weightproof.search.engine import Effort, Search
from weightproof.workers.environment import Environment

SPECIMENS = Path(__file__).with_name("specimens")
EXAMPLES = Path(__file__).parents[3] / "properties" / "jobs"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with a copy of every specimen and of the torch example."""
    for file in (*SPECIMENS.glob("*.py"), EXAMPLES / "torch_loop.py"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def check(project):
    """The results of a check, which is the default one unless `seed` or `programs` is given."""

    def run(spec, scope=None, **effort):
        wanted = request(spec, Environment(), scope or Scope(), endless=False)
        return Search([wanted], Effort(jobs=1, **effort)).run().results

    return run


@pytest.fixture
def command(project):
    """The exit status and the output of the command line."""

    def run(*words):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        return result.exit_code, result.output

    return run
