"""The real command in a process of its own, so that it can be signalled and starved."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

LAUNCHER = """
import signal
from weightproof.adapters import registry
from weightproof.adapters.reference import Reference
from weightproof.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
registry.BUILT_IN["broken"] = lambda: Reference("OnePercentTooFar", "broken")
{before}
main()
"""


@pytest.fixture(autouse=True)
def project(empty_project):
    return empty_project


@pytest.fixture
def eventually():
    def wait(condition):
        assert any(condition() or time.sleep(0.05) for _ in range(2400)), "It never happened."

    return wait


@pytest.fixture
def scratch(tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    return folder


@pytest.fixture
def leftovers(scratch):
    """The temporary files of the launched commands, and their processes at any depth."""

    def find():
        found = list(scratch.iterdir())
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TMPDIR", "").startswith(str(scratch)):
                    found.append(process)
        return found

    return find


@pytest.fixture
def launch(scratch):
    """Starts `weightproof`, to which the target `broken` has been added."""
    started = []

    def start(*arguments, before="", **variables):
        command = [sys.executable, "-B", "-c", LAUNCHER.format(before=before), *arguments]
        started.append(
            subprocess.Popen(
                command,
                env=os.environ | {"TMPDIR": str(scratch), **variables},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
