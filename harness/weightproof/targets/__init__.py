"""Frameworks under test: programs for them are generated, run, judged and explained here."""

from collections.abc import Callable, Sequence
from functools import partial

from weightproof.adapters import registry
from weightproof.adapters.adapter import Adapter
from weightproof.adapters.reference import Reference
from weightproof.search.engine import Request
from weightproof.targets import users
from weightproof.targets.generator import Vocabulary
from weightproof.targets.host import absence
from weightproof.targets.sources import SweepProgress
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

CANARY_FAULT = "OnePercentTooFar"


def requests(
    names: Sequence[str],
    environment_for: Callable[[str], Environment],
    vocabulary: Vocabulary = "full",
    *,
    catalogue: bool = True,
    references: Sequence[users.ClassName] = (),
) -> list[Request]:
    """The targets with these names. With none, all of them, of which any may be missing."""

    def request(adapter: Adapter) -> Request:
        environment = environment_for(adapter.name)
        target = partial(
            Target,
            adapter,
            environment,
            vocabulary,
            catalogue=catalogue,
            references=references,
            progress=SweepProgress(),
        )
        absent = absence(adapter, environment)
        return Request(adapter.name, target, bool(names), absent=absent, weight=adapter.slowness)

    adapters = [registry.adapter(name) for name in dict.fromkeys(names or registry.names())]
    return [request(adapter) for adapter in adapters]


def canary() -> Request:
    """A target that is known to be broken, so that a search which finds nothing can be trusted."""
    adapter = Reference(CANARY_FAULT, name="canary")
    return Request(adapter.name, partial(Target, adapter, Environment()))
