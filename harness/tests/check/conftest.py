"""Jobs are files that workers import, so those under test stand in `specimens/`."""

import re
import shutil
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from weightproof.check.subject import Scope, request
from weightproof.cli import main
from weightproof.results import folder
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


@pytest.fixture
def script(project, this_python):
    """Writes `specimens/template.py` with further lines, and returns the words that run it."""
    pytest.importorskip("torch")

    def write(name="train.py", edits=(), **lines):
        def fill(mark):
            own = textwrap.dedent(lines.pop(mark[2], "")).strip()
            return own and textwrap.indent(f"{own}\n", mark[1])

        text = re.sub(r"( *)# \[(\w+)\]\n", fill, (SPECIMENS / "template.py").read_text())
        assert not lines
        for old, new in dict(edits).items():
            assert old in text
            text = text.replace(old, new)
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
        return "python", name, "{dir}"

    return write


class Told(NamedTuple):
    status: int
    text: str
    findings: dict


@pytest.fixture
def told(command):
    """What `weightproof check` says, with its findings by component."""

    def run(*words):
        status, text = command("check", *words)
        findings = folder.load(Path("reports/latest")).results.findings if status != 2 else ()
        return Told(status, text, {finding.component: finding for finding in findings})

    return run
