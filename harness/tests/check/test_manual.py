"""The commands of the README and the code in `docs/jobs.md` do what the pages say."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.nightly

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "jobs.md").read_text()
CONSOLE = re.compile(r"```console\n\$ weightproof (.*?)\n(.*?)```", re.DOTALL)
FILES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture(autouse=True)
def files(project):
    assert len(FILES) == PAGE.count("```python")
    for name, source in FILES.items():
        Path(name).write_text(source)


def test_the_first_job_fails_in_the_words_shown(command):
    [(typed, shown)] = CONSOLE.findall(PAGE)
    status, text = command(*typed.split())
    assert status == 1
    assert shown in text


@pytest.mark.parametrize(("typed", "shown"), CONSOLE.findall((ROOT / "README.md").read_text()))
def test_the_readme_shows_real_output(command, this_python, typed, shown):
    shutil.copytree(ROOT / "properties", "properties")
    status, text = command(*shlex.split(typed))
    assert status == 1
    assert " ".join(shown.split()) in " ".join(text.split())


def test_once_mended_it_passes_in_every_form(command):
    mended = FILES["train.py"].replace('run["ema"].module', 'run["ema"]')
    Path("train.py").write_text(mended.replace("steps=6", 'steps=6, golden="golden"'))
    assert command("check", "train.py:job", "--record")[0] == 0
    suite = subprocess.run([sys.executable, "-m", "pytest", "test_train.py"], capture_output=True)
    assert b"1 passed" in suite.stdout
    assert command("check", "loop.py:job")[0] == 0
