"""The adapter in `docs/adapters.md`, offered by another package."""

import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(not find_spec("torch"), reason="pip install torch")
def test_the_manuals_adapter_is_found_and_searched(pytestconfig, tmp_path):
    manual = (pytestconfig.rootpath / "docs/adapters.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL))
    ((group, entries),) = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    ((name, location),) = entries.items()
    (tmp_path / "pickled_torch.py").write_text(blocks["python"])
    (installed := tmp_path / "pickled_torch-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: pickled-torch\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\n{name} = {location}\n")

    flags = ["--target", name, "--vocabulary", "basic", "--programs", "3", "--out", "out"]
    subprocess.run(
        [sys.executable, "-m", "weightproof", "run", *flags],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        check=True,
    )

    (target,) = json.loads((tmp_path / "out/results.json").read_text())["targets"]
    assert target["name"] == name
    assert target["operations"]["load"] > 0
