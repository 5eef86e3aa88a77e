"""A check changes none of the user's files, and observing changes nothing in their run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from weightproof.check.linux.landlock import can_confine

pytestmark = pytest.mark.nightly
confined = pytest.mark.skipif(not can_confine(), reason="This kernel has no Landlock.")

TRIES = """
    import contextlib, subprocess
    for change in [{}]:
        with contextlib.suppress(OSError):
            change()"""


@pytest.fixture
def home(project, monkeypatch):
    (home := project / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CACHE_HOME", "TORCH_HOME", "HF_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@confined
def test_neither_the_run_nor_its_child_changes_a_mode_or_a_time(script, told):
    (mine := Path("mine")).write_text("weeks of work")
    before = mine.stat()
    changes = """lambda: os.chmod("mine", 0), lambda: os.utime("mine", (0, 0)),
        lambda: subprocess.run("chmod 0 mine; touch -d 2001-01-01 mine; rm mine", shell=True)"""
    said = told("--no-resume", "--", *script(setup=TRIES.format(changes)))
    assert (mine.stat().st_mode, mine.stat().st_ctime_ns) == (before.st_mode, before.st_ctime_ns)
    assert "was kept from changing" in said.text


def test_an_import_of_the_users_package_is_guarded_in_every_start(script, told, monkeypatch):
    Path("packages/mine").mkdir(parents=True)
    (log := Path("train.log").absolute()).write_text("weeks of work")
    Path("packages/mine/__init__.py").write_text(f"open({str(log)!r}, 'w')")
    monkeypatch.setenv("PYTHONPATH", "packages")
    assert told("--", *script(edits={"import copy": "import mine"})).status == 2
    assert log.read_text() == "weeks of work"


def test_the_users_own_folder_in_the_cache_needs_allow_write(script, told, home):
    (kept := home / ".cache" / "project" / "model.pt").parent.mkdir(parents=True)
    kept.write_text("weeks of work")
    training = "--no-resume", "--", *script(end=f"Path({str(kept)!r}).write_text('new')")
    assert told(*training).status == 2
    assert kept.read_text() == "weeks of work"
    assert told("--allow-write", str(kept.parent), *training).status == 0
    assert kept.read_text() == "new"


def test_a_librarys_cache_can_be_made_on_first_use(script, told, home):
    training = script(setup="os.makedirs(torch.hub.get_dir(), exist_ok=True)")
    assert told("--no-resume", "--", *training).status == 0


def test_a_refusal_in_a_restart_is_no_finding(script, told):
    said = told("--", *script(load="open('resumes.log', 'a')"))
    assert (said.status, "FAIL" in said.text) == (2, False)


def test_a_hang_ends_at_the_budget_with_its_line(script, told):
    flood = "while epoch:\n    print('x' * 60_000)"
    said = told("--budget", "25s", "--", *script(step=flood))
    assert said.status == 3
    assert 'train.py", line' in said.text
    assert len(said.text) < 10_000


def test_reading_a_tensor_leaves_its_storage_resizable(script, told):
    training = script(setup="grown = torch.zeros(2)", step="grown.resize_(2 * len(grown)).zero_()")
    assert told("--", *training).status == 0


def test_the_users_hash_seed_is_kept(script, told, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    assert told("--", *script(setup="inputs *= 1 + hash('a') % 97 / 97")).status == 0


def test_piped_input_reaches_every_start(script):
    check = [sys.executable, "-m", "weightproof", "check", "--", *script(setup="input()")]
    assert subprocess.run(check, input=b"settings\n", capture_output=True).returncode == 0


def test_a_move_from_the_temporary_folder_is_not_taken_for_a_rename(script, told):
    moving = {'out / "last.tmp"': "draft", "os.replace": "shutil.move"}
    setup = "import shutil, tempfile\ndraft = tempfile.mktemp()"
    assert list(told("--crashes", "--", *script(setup=setup, edits=moving)).findings) == [
        "destroyed"
    ]


def test_the_scratch_folder_of_a_killed_check_is_removed_by_the_next(script, project):
    (temporary := project / "t").mkdir()
    check, environment = [sys.executable, "-m", "weightproof", "check", "--"], os.environ.copy()
    environment["TMPDIR"] = str(temporary)
    with subprocess.Popen(
        [*check, *script(step="__import__('signal').pause()")], env=environment
    ) as killed:
        while not list(temporary.glob("*/plan.json")):
            assert killed.poll() is None
        killed.kill()
    subprocess.run([*check, "true"], env=environment, capture_output=True)
    assert not list(temporary.iterdir())
