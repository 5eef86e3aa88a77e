"""The judges. Each is a module with a `NAME`, the words of which it `NEEDS` one, and a `check`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from weightproof.oracles import (
    ema_persistence,
    isolation,
    no_crash,
    reassignment,
    resume,
    slot_order,
    structure,
    training_step,
    weight_round_trip,
)
from weightproof.oracles.violation import Check, Violation
from weightproof.program.contract import Contract
from weightproof.program.history import History


class Oracle(Protocol):
    @property
    def NAME(self) -> str: ...

    @property
    def NEEDS(self) -> Sequence[str]: ...

    def check(self, history: History, contract: Contract) -> Iterator[Check]: ...


ORACLES: Sequence[Oracle] = (
    structure,
    weight_round_trip,
    slot_order,
    reassignment,
    training_step,
    ema_persistence,
    isolation,
    no_crash,
    resume,
)
"""Where several fire on one step, the earlier is more likely to name the cause."""

_CAUSES_FIRST = ["variables", "weight", "trainable"]
_CAUSES_FIRST += ["slot", "ema", "accumulator", "counter", "rate", "scale"]


@dataclass(frozen=True)
class Judgement:
    violations: list[tuple[str, Violation]]
    """With their oracles, causes first. Each symptom stands once."""
    checks: Counter[str]


def supported(contract: Contract) -> list[Oracle]:
    return [oracle for oracle in ORACLES if not contract.vocabulary.isdisjoint(oracle.NEEDS)]


def judge(history: History, contract: Contract, oracles: Sequence[Oracle] = ORACLES) -> Judgement:
    checks: Counter[str] = Counter()
    found: list[tuple[str, Violation]] = []
    for oracle in oracles:
        for violation in oracle.check(history, contract):
            checks[oracle.NAME] += 1
            found += [(oracle.NAME, violation)] if violation else []
    first: dict[tuple[str, str], tuple[str, Violation]] = {}
    for name, violation in sorted(found, key=lambda pair: _rank(pair[1])):
        first.setdefault((name, violation.component), (name, violation))
    return Judgement(list(first.values()), checks)


def _rank(violation: Violation) -> tuple[bool, int, int]:
    order = (*_CAUSES_FIRST, violation.component).index(violation.component)
    return not violation.discredits_state, violation.step, order
