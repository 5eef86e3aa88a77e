"""Importing the job that `FILE.py:NAME` names."""

import contextlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from weightproof.check.forms import Command, Job, Loop
from weightproof.check.observer.driver import Driver
from weightproof.check.observer.startup import imported_versions, users_traceback
from weightproof.check.start import Description
from weightproof.errors import BadInput, NotInstalled, unknown


def open_job(file: str, name: str, paths: list[str]) -> tuple[Driver | None, dict[str, Any]]:
    """A job's driver, and what the controller is to know. `paths` are folders to import from."""
    try:
        job = load(Path(file), name, paths)
    except (BadInput, NotInstalled) as error:
        return None, {"skips": isinstance(error, NotInstalled), "refusal": str(error)}
    if isinstance(job, Command):
        return None, {"command": vars(job)}
    if isinstance(job, Job) and "torch" in sys.modules:
        with contextlib.suppress(ImportError):  # The first optimizer would, in each fork anew.
            importlib.import_module("torch._dynamo")
    golden = str(Path(file).parent / job.golden) if job.golden else None
    described = Description("loop", 0, (), tuple(job.ignore), job.reseed, golden)
    if isinstance(job, Job):
        actions = tuple(sorted(job.actions))
        described = described._replace(form="job", steps=job.steps, actions=actions)
    else:
        described = described._replace(checkpoint=job.checkpoint)
    greeting = {"description": described._asdict(), "versions": imported_versions()}
    return Driver(job) if isinstance(job, Job) else None, greeting


def load(file: Path, name: str, paths: list[str]) -> Job | Loop | Command:
    try:
        members = vars(_import(file, paths))
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None
    except BaseException as error:
        if type(error).__name__ == "Skipped":  # It comes from pytest.importorskip.
            raise NotInstalled(f"{file.name} skips itself: {error}") from None
        raise BadInput(f"Importing {file} raised:\n{users_traceback(error)}") from None
    if name not in members:
        jobs = [key for key, value in members.items() if isinstance(value, Job | Loop | Command)]
        raise BadInput(f"{file}: {unknown('job', name, jobs)}")
    job = getattr(members[name], "weightproof_job", members[name])  # A suite carries its job.
    if not isinstance(job, Job | Loop | Command):
        kind = type(job).__name__
        raise BadInput(f"{file}:{name} is a {kind}, not a weightproof.Job, Loop or Command.")
    return job


def _import(file: Path, paths: list[str]) -> Any:
    """Import the file under its name in the project, so that its classes can be pickled."""
    root, parts = file.parent, [file.stem]
    while (root / "__init__.py").is_file() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    sys.path[:0] = [str(root), str(Path.cwd())]
    sys.path += [path for path in (str(file.parent), *paths) if path not in sys.path]
    sys.argv = [str(file)]
    found = None
    with contextlib.suppress(ImportError, ValueError):
        found = importlib.util.find_spec(".".join(parts))
    if found and found.origin == str(file):
        return importlib.import_module(found.name)
    # Another module has its name, or it is no identifier.
    spec = importlib.util.spec_from_file_location("weightproof_job", file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
