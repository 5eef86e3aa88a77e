"""Every oracle fires, on a fault that the ordinary search finds, and none fires without one."""

from contextlib import closing
from itertools import islice

import pytest

from weightproof.adapters.reference import Reference
from weightproof.reference.faults import FAULTS
from weightproof.results.records import ORACLES
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

ON_ONE_RANK = set(ORACLES) - {"replicas", "equivalence"}
"""The reference has no ranks and no usages. `test_sharded.py` and `test_usages.py` plant faults for
those in real frameworks."""


@pytest.fixture(scope="module")
def sound():
    """The programs of one search of the reference, each with the judgement on it."""
    with closing(Target(Reference(), Environment())) as target:
        return [(program, target.examine(program)) for program in islice(target.programs(0), 150)]


def test_the_reference_passes_and_exercises_every_oracle(sound):
    assert [program for program, examination in sound if examination.failures] == []
    assert {oracle for _, examination in sound for oracle in examination.checks} == ON_ONE_RANK


def test_every_oracle_has_a_fault_to_catch():
    assert {fault.oracle for fault in FAULTS.values()} == ON_ONE_RANK


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_by_its_oracle(sound, name):
    with closing(Target(Reference(name), Environment())) as target:
        first = (f.oracle for program, _ in sound for f in target.examine(program).failures[:1])
        assert FAULTS[name].oracle in first
