"""Only a framework that is not installed is skipped. One that cannot be imported is an error."""

import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from weightproof.adapters import registry
from weightproof.adapters.reference import Reference
from weightproof.errors import NotInstalled, Unavailable
from weightproof.search.engine import Effort, Search
from weightproof.targets import requests
from weightproof.targets.host import absence
from weightproof.targets.runner import Runner
from weightproof.upgrades import golden
from weightproof.workers.environment import Environment


class Gadget(Reference):
    """A third party's adapter, for a framework that each test installs in its own way."""

    packages = ("gadget",)
    runtime = "gadget_runtime"


@pytest.fixture(params=["current", "overlay"])
def environment(request, project, monkeypatch):
    """Its workers import from `site`. With an overlay, as `--with` makes, only they do."""
    Path("site/gadget").mkdir(parents=True)
    Path("gadget_runtime.py").write_text(f"from {Reference.runtime} import *\nimport gadget.nn")
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(registry, "BUILT_IN", {"gadget": lambda: Gadget(name="gadget")})
    path = os.pathsep.join([str(project / "site"), *sys.path[1:]])
    if request.param == "overlay":
        return Environment(variables={"PYTHONPATH": path})
    monkeypatch.setenv("PYTHONPATH", path)
    return Environment()


def search(request):
    return Search([request], Effort(programs=1, jobs=1)).run().results.targets[0]


def unnamed(environment):
    return next(r for r in requests([], lambda _: environment) if r.name == "gadget")


def test_an_absent_framework_is_skipped(environment):
    Path("site/gadget").rename("gadget")  # A folder in the project is no installation.
    result = search(unnamed(environment))
    assert (result.skipped.startswith("gadget is not installed"), result.errors) == (True, ())


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import lost_dependency", "No module named 'lost_dependency'"),
        ("", "No module named 'gadget.nn'"),
        ("raise ModuleNotFoundError('Install a backend.')", "Install a backend."),
        ("raise ModuleNotFoundError('Built for another CPU.', name='gadget')", "another CPU"),
        ("raise ImportError('libcuda.so is missing')", "libcuda.so is missing"),
    ],
)
def test_a_framework_that_cannot_be_imported_is_inconclusive(environment, source, error):
    Path("site/gadget/__init__.py").write_text(source)
    result = search(unnamed(environment))
    assert (result.skipped, error in result.errors[0]) == ("", True)


def test_golden_checkpoints_are_not_skipped_on_a_broken_framework(environment):
    writer = Runner(Reference(name="gadget"), Environment())
    with closing(writer.worker):
        next(golden.store(writer, Path("golden")))
    Path("site/gadget/__init__.py").write_text("import lost_dependency")
    reader = Runner(Gadget(name="gadget"), environment)
    result = search(golden.request(reader, Path("golden"), required=False))
    assert (result.skipped, "lost_dependency" in result.errors[0]) == ("", True)


@pytest.mark.parametrize("runtime", ["no_such_runtime", "no_such_package.runtime"])
def test_a_missing_runtime_module_is_named(runtime):
    adapter = Reference()
    adapter.runtime = runtime
    with pytest.raises(Unavailable, match=f"{runtime}, was not found"):
        absence(adapter, Environment())


@pytest.mark.parametrize(
    ("target", "package"), [("keras-mxnet", "mxnet"), ("tf-estimator", "tensorflow_estimator")]
)
def test_old_frameworks_are_absent_beside_the_new_ones_of_the_same_name(target, package):
    runner = Runner(registry.adapter(target), Environment(flags=("--python", sys.executable)))
    with closing(runner.worker), pytest.raises(NotInstalled, match=f"^{package} is not installed"):
        _ = runner.versions
