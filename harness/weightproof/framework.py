"""Programs for your own property tests, and a framework to run them on."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from hypothesis.strategies import SearchStrategy

from weightproof import environments
from weightproof.adapters import registry
from weightproof.errors import BadInput, unknown
from weightproof.program import describe, words
from weightproof.program.contract import Catalogue, Route
from weightproof.program.history import State, select
from weightproof.program.operations import CALLBACKS, Program
from weightproof.targets import strategies
from weightproof.targets.runner import Runner
from weightproof.targets.swarm import Swarm

_WORDS = words.SETUP_WORDS | words.operation_words(*words.OPERATIONS.keys() - {"copy", "usage"})
_WORDS |= {f"callback={kind}" for kind in CALLBACKS}


def programs(*more: str) -> SearchStrategy[Program]:
    """Programs that set weights, train, save and load, on small models with common optimizers.

    `more` are further choices that they may make, such as `"freeze"` or `"optimizer.clip=norm"`.
    """
    for word in sorted(set(more) - _WORDS):
        raise unknown("choice", word, sorted(_WORDS))
    chosen = frozenset({*strategies.BASIC_WORDS - {"optimizer.built"}, *more})
    return strategies.full(Swarm(chosen, [Route("main", "", "")], Catalogue()))


class Snapshot(NamedTuple):
    """A model and its optimizer after one operation. Each mapping has arrays by canonical name."""

    weights: State
    slots: State
    averages: State
    everything: State


class Framework(AbstractContextManager["Framework"]):
    """A target, in a process of its own that lasts until the `with` block ends."""

    def __init__(self, target: str, pins: Sequence[str] = (), python: str | None = None) -> None:
        environment = environments.resolve(pins, python, target)
        self._runner = Runner(registry.adapter(target), environment)

    def run(self, program: Program) -> list[Snapshot]:
        """One snapshot of the new model, and one after each operation that could be carried out.

        Raises `AssertionError` if the framework raises.
        """
        name = self._runner.adapter.name
        if lacking := words.unsupported(program, self._runner.contract):
            raise BadInput(f"{name} cannot run this program: it has no {', '.join(lacking)}.")
        build, *events = self._runner.run(program).events
        if error := [build, *events][-1].error:
            raise AssertionError(f"{name} fails in {describe.sequence(program)}\n{error.traceback}")
        after = {event.step.index: event.state for event in events if event.step.index is not None}
        return [
            Snapshot(select(state, "weight"), select(state, "slot"), select(state, "ema"), state)
            for state in (build.state, *after.values())
        ]

    def __exit__(self, *error: object) -> None:
        self._runner.worker.close()
