"""`--model` takes a whole model of your own through every route that it has."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).with_name("language_model.py")


@pytest.mark.parametrize(("name", "status"), [("sound", 0), ("forgetful", 1)])
def test_a_buffer_that_is_left_out_of_the_save_is_named(name, status, tmp_path):
    pytest.importorskip("torch")
    words = ["run", "--target", "torch", "--model", f"{EXAMPLE}:{name}"]
    done = subprocess.run(
        [sys.executable, "-m", "weightproof", *words], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == status, done.stdout + done.stderr
    assert ("not saved counts" in " ".join(done.stdout.split())) == bool(status)
