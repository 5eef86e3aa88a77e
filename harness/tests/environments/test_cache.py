import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from weightproof.cli import main
from weightproof.environments import cache, resolve
from weightproof.errors import Unavailable

# Halts after the real install and before the manifest is written, where most could be left behind.
HALTING_BUILD = """
import signal, sys
from weightproof.environments import installer, resolve
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
install = installer.install
installer.install = lambda *a, **k: (install(*a, **k), print("halted", flush=True), input())
resolve(["toy==1.0"], None, None)
"""


@pytest.fixture
def halted(publish):
    publish("toy", "1.0")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HALTING_BUILD], text=True, **pipes) as process:
        assert process.stdout.readline() == "halted\n"
        yield process
        process.kill()


def installed():
    folder = resolve(["toy==1.0"], None, None).variables["PYTHONPATH"].split(os.pathsep)[0]
    assert "toy.py" in os.listdir(folder)
    return folder


def environments(*arguments):
    return CliRunner().invoke(main, ["environments", *arguments])


def test_a_second_run_needs_no_index(publish):
    wheel = publish("toy", "1.0")
    first = installed()
    wheel.unlink()
    assert installed() == first


def test_a_failed_install_says_why_and_leaves_the_cache_usable(publish):
    publish("toy", "1.0").write_bytes(b"not a wheel")
    with pytest.raises(Unavailable, match=r"(?s)Could not install toy==1\.0:.*zip file"):
        installed()
    assert cache.entries() == []
    publish("toy", "1.0")
    assert installed()


def test_an_interrupted_install_says_so_and_keeps_nothing(halted):
    halted.send_signal(signal.SIGINT)
    assert "Stopped installing toy==1.0; nothing was kept." in halted.stderr.read()
    assert cache.entries() == []
    assert installed()


def test_what_a_killed_install_left_is_never_used(halted):
    halted.kill()
    halted.wait()
    (entry,) = cache.entries()
    (leftover,) = entry.path.iterdir()
    assert "unfinished" in environments().output
    assert installed() != str(leftover)
    assert not leftover.exists()


def test_a_second_run_waits_for_the_build_in_progress_and_shares_it(halted):
    (building,) = cache.entries()[0].path.iterdir()
    with ThreadPoolExecutor() as pool:
        second = pool.submit(installed)
        halted.communicate("\n")
        assert second.result() == str(building)


def test_an_environment_in_use_is_not_removed(halted):
    result = environments("--remove-all")
    assert (result.exit_code, len(cache.entries())) == (3, 1)
    assert "in use by another run" in result.output


def test_environments_are_listed_and_removed_by_name(publish):
    publish("toy", "1.0")
    installed()
    name = cache.entries()[0].path.name
    assert name in environments().output
    assert f"Did you mean '{name}'" in environments("--remove", name[:-1]).output
    assert environments("--remove", name).exit_code == 0
    assert cache.entries() == []
