"""The judges: one module for each name in `records.PROMISES`.

A module has a `NAME`, the words of which it `NEEDS` one, and a `PRECEDENCE`: where several oracles
fire on one step, the lowest is the most likely to name the cause. Each of its functions called
`check_*` is a named check, which takes a history and a contract.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType

from weightproof.oracles.violation import Check, Violation
from weightproof.program.contract import Contract
from weightproof.program.history import History
from weightproof.results.records import PROMISES

ORACLES = [import_module(f"{__name__}.{name.replace('-', '_')}") for name in PROMISES]

_CAUSES_FIRST = ["variables", "weight", "trainable"]
_CAUSES_FIRST += ["slot", "ema", "accumulator", "counter", "rate", "scale"]


@dataclass(frozen=True)
class Judgement:
    violations: list[tuple[str, Violation]]
    """With their oracles, causes first. Each symptom stands once."""
    named_checks: Counter[str]

    @property
    def checks(self) -> Counter[str]:
        return Counter(name.partition("/")[0] for name in self.named_checks.elements())


def checks_of(oracle: ModuleType) -> dict[str, Callable[[History, Contract], Iterator[Check]]]:
    """By names such as `slot-order/layout`."""
    found = ((name, check) for name, check in vars(oracle).items() if name.startswith("check_"))
    return {f"{oracle.NAME}/{name.removeprefix('check_')}": check for name, check in found}


def supported(contract: Contract) -> list[ModuleType]:
    offered = contract.vocabulary | ({"model.ranks"} if contract.has_replicas else set())
    offered |= {"usage"} if contract.usages else set()
    return [oracle for oracle in ORACLES if not offered.isdisjoint(oracle.NEEDS)]


def judge(history: History, contract: Contract, oracles: Sequence[ModuleType]) -> Judgement:
    checks: Counter[str] = Counter()
    found: list[tuple[str, Violation]] = []
    for oracle in sorted(oracles, key=lambda oracle: oracle.PRECEDENCE):
        for name, check in checks_of(oracle).items():
            for violation in check(history, contract):
                checks[name] += 1
                found += [(oracle.NAME, replace(violation, check=name))] if violation else []
    first: dict[tuple[str, str], tuple[str, Violation]] = {}
    for name, violation in sorted(found, key=lambda pair: _rank(pair[1])):
        first.setdefault((name, violation.component), (name, violation))
    return Judgement(list(first.values()), checks)


def _rank(violation: Violation) -> tuple[bool, int, int]:
    order = (*_CAUSES_FIRST, violation.component).index(violation.component)
    return not violation.comes_first, violation.step, order
