"""The sweep on old releases of Keras, which lack some of its words and have bugs of their own."""

import math
from contextlib import closing

import pytest

from weightproof import environments
from weightproof.adapters import registry
from weightproof.program.operations import MonitoredFit, Program
from weightproof.program.spec import Layer
from weightproof.search.findings import Findings
from weightproof.search.loop import SearchLoop, Tally
from weightproof.targets import sweep
from weightproof.targets.target import Target

pytestmark = pytest.mark.history


@pytest.fixture
def target(version):
    environment = environments.resolve([f"keras=={version}"], None, "keras-torch")
    with closing(Target(registry.adapter("keras-torch"), environment)) as started:
        yield started


@pytest.mark.parametrize("version", ["3.0.3"])
def test_the_sweep_asks_nothing_of_a_release_that_it_lacks(target):
    planned = target.source_of_programs.planned(0)
    fits = [p for p in planned if isinstance(p.operations[0], MonitoredFit)]

    assert fits
    for program in fits:
        target.examine(program)  # This raises if a line of weightproof's own has failed.
    assert not [p for p in planned if p.model.layers[0].kind == "WithInt8Dense"]


@pytest.mark.parametrize(
    ("version", "route", "kind", "wrappers"),
    [
        ("3.14.1", "keras", "WithNestedContainers", ["nested_list"]),
        ("3.13.2", "shared_clone", "WithTwelveInAModel", ["functional", "functional"]),
    ],
)
def test_a_bug_is_one_finding_with_and_without_an_assembly(target, route, kind, wrappers):
    loop = SearchLoop(target, target.start(), Findings([]), Tally(), math.inf)
    trip = sweep.round_trip(target.runner.contract, route)
    layers = Layer(name="l0", kind=kind), Layer(name="l0", wrappers=wrappers)
    programs = [Program(model=sweep.model_of([layer]), operations=trip) for layer in layers]

    found = [loop.judge(program, Tally()) for program in programs]

    assert len({entry.id for entries in found for entry in entries}) == 1
    assert all(found)
