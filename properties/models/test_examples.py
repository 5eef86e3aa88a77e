"""`--model` takes a whole model of your own through every route that it has."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).with_name("language_model.py")


def test_a_buffer_that_is_left_out_of_the_save_is_named(tmp_path):
    pytest.importorskip("torch")

    def search(name):
        words = ["run", "--target", "torch", "--model", f"{EXAMPLE}:{name}", "--out", name]
        command = [sys.executable, "-m", "weightproof", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, "not saved counts" in " ".join(done.stdout.split())

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(search, ["sound", "forgetful"])) == [(0, False), (1, True)]
