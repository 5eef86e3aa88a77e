"""Every property is checked on every target. One search serves them all."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import pytest

from weightproof import oracles, pytest_plugin
from weightproof.errors import BadInput, unknown
from weightproof.gate import frameworks
from weightproof.gate.session import Session
from weightproof.results.folder import Outcome
from weightproof.search.engine import Request

NAMES = [name for oracle in oracles.ORACLES for name in (oracle.NAME, *oracles.checks_of(oracle))]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "holds" in metafunc.fixturenames:
        try:
            names = frameworks.names(pytest_plugin.settings(metafunc.config))
        except (BadInput, pytest.UsageError) as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
        metafunc.parametrize("target", names)


@pytest.fixture(scope="session")
def searched(request: pytest.FixtureRequest, weightproof_session: Session) -> Outcome:
    """The outcome on the targets of the selected tests, so that `-k torch` starts no others."""
    selected = {
        test.callspec.params["target"]
        for test in request.session.items
        if isinstance(test, pytest.Function) and "holds" in test.fixturenames
    }

    def requests() -> list[Request]:
        offered = frameworks.requests(weightproof_session.settings)
        # To select one target alone is to ask for it by name.
        by_name = len(selected) == 1
        return [replace(r, required=r.required or by_name) for r in offered if r.name in selected]

    # This takes minutes, so its progress is let through.
    capture = request.config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        print(file=sys.stderr)
        return weightproof_session.search(
            "properties", requests, frameworks.programs(weightproof_session.settings), live=True
        )


@pytest.fixture
def holds(target: str, searched: Outcome, weightproof_session: Session) -> Callable[[str], None]:
    """`holds(check)` fails on a new finding, xfails on a known one, and skips if not exercised."""

    def check(name: str) -> None:
        __tracebackhide__ = True
        if name not in NAMES:
            raise unknown("check", name, NAMES)
        weightproof_session.judge(searched, target, name)

    return check
