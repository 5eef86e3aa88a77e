"""One search of every target serves all `holds`. An example runs on one `framework`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache

import pytest

from weightproof import Framework, oracles, pytest_plugin
from weightproof.errors import BadInput, unknown
from weightproof.gate import frameworks
from weightproof.gate.session import Session
from weightproof.models import judge
from weightproof.results.folder import Outcome
from weightproof.results.records import BEHAVIOUR
from weightproof.search.engine import Request

NAMES = [name for oracle in oracles.ORACLES for name in (oracle.NAME, *oracles.checks_of(oracle))]
NAMES += judge.CHECKS
QUICKEST_FIRST = ["torch", "keras-torch", "keras-jax"]
OFFERS = pytest.StashKey[dict[str, frozenset[str]]]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "needs(*words): only for targets that have one of these")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test is collected for the targets that it can apply to."""
    if {"holds", "framework"}.isdisjoint(metafunc.fixturenames):
        return
    offers = _offers(metafunc.config)
    needs = metafunc.definition.get_closest_marker("needs")
    names = [name for name in offers if needs is None or offers[name] & {*needs.args}]
    if "holds" in metafunc.fixturenames:
        metafunc.parametrize("target", names)
    else:
        order = [*QUICKEST_FIRST, *(name for name in offers if name != "reference"), "reference"]
        metafunc.parametrize("framework", sorted(names, key=order.index)[:1], indirect=True)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """pytest would keep a test that applies to no target, and skip it."""

    def applies(item: pytest.Item) -> bool:
        values = getattr(getattr(item, "callspec", None), "params", {}).values()
        return not item.get_closest_marker("needs") or all(isinstance(v, str) for v in values)

    items[:] = filter(applies, items)


def _offers(config: pytest.Config) -> dict[str, frozenset[str]]:
    if OFFERS not in config.stash:
        try:
            chosen = pytest_plugin.settings(config)
            names = frameworks.names(chosen)
            config.stash[OFFERS] = {name: frameworks.offers(name, chosen) for name in names}
        except (BadInput, pytest.UsageError) as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
    return config.stash[OFFERS]


@pytest.fixture(scope="session")
def open_framework(pytestconfig: pytest.Config) -> Iterator[Callable[[str], Framework]]:
    chosen = pytest_plugin.settings(pytestconfig)
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(Framework(name, chosen.pins, chosen.python)))


@pytest.fixture(scope="module")
def framework(request: pytest.FixtureRequest, open_framework: Callable[[str], Framework]):
    return open_framework(request.param)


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
        if name not in (*NAMES, BEHAVIOUR):
            raise unknown("check", name, NAMES)
        weightproof_session.judge(searched, target, name)

    return check
