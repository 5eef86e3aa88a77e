"""One adapter in one worker: it turns programs into histories."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from weightproof.adapters.adapter import Adapter
from weightproof.program.contract import Catalogue, CatalogueEntry, Contract
from weightproof.program.history import Event, History
from weightproof.program.operations import Program
from weightproof.program.plan import plan
from weightproof.program.spec import Layer, Part
from weightproof.targets.host import Host
from weightproof.targets.render import StepSource, processes, restarts
from weightproof.workers.environment import Environment
from weightproof.workers.worker import Snippet

RUNS_PER_PROCESS = 300
"""Frameworks keep traces and caches that nothing frees, so processes are replaced now and then."""


class Runner(Host):
    def __init__(self, adapter: Adapter, environment: Environment) -> None:
        super().__init__(adapter, environment)
        self.adapter = adapter
        self._runs, self._strict = 0, False
        self._contract, self._catalogue = cache(self._read_contract), cache(self._survey)

    @property
    def contract(self) -> Contract:
        """The adapter's, less what the installed release lacks. It has no catalogue."""
        return self._contract()

    @property
    def catalogue(self) -> Catalogue:
        return self._catalogue()

    def _read_contract(self) -> Contract:
        contract, missing = self.adapter.contract(self.versions), set(self.ask("missing()"))
        routes = [route for route in contract.routes if f"route={route.name}" not in missing]
        if sharding := contract.sharding:
            layouts = [
                name for name in sharding.parallelisms if f"model.layout={name}" not in missing
            ]
            contract = replace(contract, sharding=replace(sharding, parallelisms=tuple(layouts)))
        swept = contract.sweep_words - missing
        usages = {name: u for name, u in contract.usages.items() if f"usage={name}" not in missing}
        kept = contract.words - missing
        return replace(contract, words=kept, sweep_words=swept, routes=routes, usages=usages)

    def _survey(self) -> Catalogue:
        found = self.ask("catalogue()")
        assembled = self.ask("assemblies()") if self.contract.sweep_words else {}

        def listings(role: str, kind: type[Part]) -> list[CatalogueEntry]:
            return [
                catalogue_entry(kind, **row)
                for row in [*found.get(role, ()), *assembled.get(role, ())]
            ]

        return Catalogue(
            listings("layers", Layer),
            listings("algorithms", Part),
            listings("schedules", Part),
            found.get("left_out", ()),
        )

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """Runs happen in a new process and with the compiler's defaults, as a user's would."""
        self._strict = True
        try:
            with self.worker.in_fresh_process():
                yield
        finally:
            self._strict = False

    def run(self, program: Program, *, watch: bool = True) -> History:
        """Unwatched, only the end is looked at."""
        self._runs += 1
        steps, events = plan(program, self.contract), list[Event]()
        watch_from = 0 if watch else steps[-1].number
        if self._runs % RUNS_PER_PROCESS == 0:
            self.worker.refresh()
        with self.worker.folder() as folder, ExitStack() as later_processes:
            for sources in processes(self.adapter, steps):
                if restarts(sources[0].step):
                    later_processes.enter_context(self.worker.in_fresh_process())
                events += self.run_process(sources, str(folder), watch_from)
                if events[-1].error:
                    break
        return History(tuple(events))

    def run_process(
        self, sources: Sequence[StepSource], folder: str, watch_from: int = 0
    ) -> list[Event]:
        # Optimizing a graph takes far longer than running it once. Programs that ask for
        # compilation are the share that still meets the optimizers, and so does every script.
        quickly = sources[0].step.after.model.mode != "compiled" and not self._strict
        snippets = [Snippet(f"{self.preparation(quickly=quickly)}\nfolder = {folder!r}")]
        for written in sources:
            views = written.views if written.step.number >= watch_from else {}
            read = ", ".join(f"{name!r}: {expression}" for name, expression in views.items())
            snippets.append(Snippet(written.source, f"{{{read}}}"))
        if ranks := self.adapter.ranks(sources[0].step.after):
            snippets = [
                Snippet(f"answer = in_pool({ranks}, {s.run!r}, {s.read!r}, {number})", "answer")
                for number, s in enumerate(snippets)
            ]
        return [
            Event(
                written.step,
                _views(reply.value),
                self._without_routine(reply.warnings),
                reply.error,
            )
            for written, reply in zip(sources, self.carry_out(snippets), strict=False)
        ]

    def _without_routine(self, warnings: Sequence[str]) -> tuple[str, ...]:
        return tuple(w for w in warnings if not any(part in w for part in self.adapter.chatter))


def _views(read: dict[str, Any] | None) -> dict[str, Any]:
    """Some values arrive as text, and the others as arrays already."""
    return {
        view: {name: np.asarray(value) for name, value in values.items()}
        for view, values in (read or {}).items()
    }


def catalogue_entry(kind: type[Part], /, **row: Any) -> CatalogueEntry:
    """From what the runtime's `listing` says about a class."""
    extras = row.pop("options"), row.pop("weighted", True), row.pop("further", {})
    choices, name = row.pop("choices", ()), {"name": "l0"} if kind is Layer else {}
    return CatalogueEntry(kind(**row, **name), *extras, choices)
