"""A job as a pytest test, and as an assertion inside any test."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from weightproof.check.forms import Command, Job, Loop
from weightproof.errors import BadInput

# The rest of weightproof is imported late, since workers import the test's module and lack the
# packages that it needs.

_UNPICKLING = """\
import pathlib, pickle
job = pickle.loads(pathlib.Path(__file__).with_suffix(".pickle").read_bytes())
"""


def suite(job: Job | Loop | Command | str) -> Callable[..., None]:
    """A test that checks the job. Bind it to a module-level name that starts with `test_`.

    A job can also be named as `"FILE.py:NAME"`, from the folder of the test's file. Then pytest's
    process never imports it. The test is skipped if that file calls `pytest.importorskip` in vain.
    """
    _require_job("suite", job)
    module = sys._getframe(1).f_globals

    def test(weightproof_session: Any) -> None:
        __tracebackhide__ = True
        from weightproof import environments
        from weightproof.check.subject import Scope, request

        settings, file = weightproof_session.settings, Path(module["__file__"])
        if (spec := _spec(job, module) or _bound(test, module)) is None:
            raise BadInput(
                f"Bind the job to a module-level name in {file.name}: workers import it again."
            )
        environment = environments.resolve(settings.pins, settings.python, None)
        scope = Scope.of(settings)
        endless = bool(settings.budget or settings.programs)
        wanted = request(
            spec, environment, scope, endless=endless, required=not isinstance(job, str)
        )
        outcome = weightproof_session.search(f"job {spec}", lambda: [wanted])
        weightproof_session.judge(outcome, wanted.name)

    vars(test)["weightproof_job"] = job
    return test


def assert_resumes(
    job: Job | Loop | Command | str, *, crashes: bool = False, tolerance: str | None = None
) -> None:
    """Raise `AssertionError` unless the job resumes exactly, and also if that cannot be told.

    It stops at the first finding, and neither reads a baseline nor writes a report.
    """
    __tracebackhide__ = True
    import cloudpickle

    from weightproof.check.subject import Scope, request
    from weightproof.report import terminal
    from weightproof.search.engine import INTERRUPTED, Effort, Search
    from weightproof.workers.environment import Environment

    _require_job("assert_resumes", job)
    with tempfile.TemporaryDirectory(prefix="weightproof-") as folder:
        if (spec := _spec(job, sys._getframe(1).f_globals)) is None:  # It was made in the test.
            (file := Path(folder, "asserted.py")).write_text(_UNPICKLING)
            file.with_suffix(".pickle").write_bytes(cloudpickle.dumps(job))
            spec = f"{file}:job"
        wanted = request(spec, Environment(), Scope(crashes, tolerance), endless=False)
        results = Search([wanted], Effort(jobs=1, fail_fast=True)).run().results
    if INTERRUPTED in results.errors:
        raise KeyboardInterrupt
    accounts = [terminal.explained(f, f"FAIL {f.oracle}").plain for f in results.failures]
    if told := accounts or [f"Inconclusive: {doubt}" for doubt in results.doubts]:
        raise AssertionError("\n\n".join(told))


def _require_job(function: str, job: object) -> None:
    if not isinstance(job, Job | Loop | Command | str):
        kinds = "a Job, a Loop, a Command or 'FILE.py:NAME'"
        raise BadInput(f"{function} takes {kinds}, not {type(job).__name__}.")


def _spec(job: Job | Loop | Command | str, module: dict[str, Any]) -> str | Command | None:
    if isinstance(job, str):
        return os.path.relpath(Path(module.get("__file__", "")).parent / job)
    return job if isinstance(job, Command) else _bound(job, module)


def _bound(wanted: object, module: dict[str, Any]) -> str | None:
    """A script is left out, since importing it again would run its check again."""
    names = (name for name, value in module.items() if value is wanted and name.isidentifier())
    name = next(names, None) if module["__name__"] != "__main__" else None
    return name and f"{os.path.relpath(module['__file__'])}:{name}"
