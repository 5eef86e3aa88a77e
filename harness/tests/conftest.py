import pytest


@pytest.fixture
def empty_project(tmp_path, monkeypatch):
    """The working folder, whose path has a space and an accent."""
    root = tmp_path / "mon projét"
    root.mkdir()
    (root / "pyproject.toml").touch()
    monkeypatch.chdir(root)
    return root
