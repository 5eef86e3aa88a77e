"""An upgrade of transformers or PEFT: one release saves a model, and another loads it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from weightproof.errors import BadInput
from weightproof.models import explain, history, judge
from weightproof.models.families import Family
from weightproof.models.history import History
from weightproof.models.program import ModelProgram, Recipe, plan
from weightproof.models.subject import WholeModels
from weightproof.search.subject import Edit, Failure, SubjectInfo
from weightproof.targets.host import Host
from weightproof.workers.environment import Environment

ORACLES = ["weight-round-trip", "no-crash"]


class UpgradedModels(WholeModels):
    """A release may rename or fuse weights, so only those that both have count, and the output."""

    kind = "upgrade"

    def __init__(self, family: Family, old: Environment, new: Environment) -> None:
        super().__init__(family, new)
        self._writer = Host(family, old)
        self.hosts.insert(0, self._writer)

    def start(self) -> SubjectInfo:
        with ThreadPoolExecutor() as pool:  # Importing takes much of a short run.
            pool.submit(self.host.worker.start)  # If it fails, the second attempt says why.
            before = {f"from {name}": version for name, version in self._writer.versions.items()}
        own = super().start()
        flags = [word for pin in self._writer.environment.pins for word in ("--from", pin)]
        versions = {**own.versions, **before}
        return replace(own, versions=versions, oracles=ORACLES, replay=[*flags, *own.replay])

    def programs(self, seed: int) -> Iterator[ModelProgram]:
        """Of each program, what comes up to its first load from a file."""
        for program in super().programs(seed):
            if cut := self._cut(program):
                yield cut

    def _cut(self, program: ModelProgram) -> ModelProgram | None:
        for n, operation in enumerate(program.operations):
            if operation.op == "reload" and operation.name in ("pretrained", "sharded", "adapter"):
                return program.but(operations=program.operations[: n + 1])
        return None

    def run(self, host: Host, program: ModelProgram, recipe: Recipe) -> History:
        if self._cut(program) != program:
            raise BadInput("An upgrade's program ends with its only load from a file.")
        *saving, load = plan(program, recipe)
        with host.worker.folder() as folder:
            written = history.run(self._writer, recipe, saving, str(folder), recipe.handing_over)
            if written[-1].error:
                return [event for event in written if not event.error] or written
            taking_over = f"model = None\n{recipe.taking_over}"
            return [*written, *history.run(host, recipe, [load], str(folder), taking_over)]

    def judge(self, program: ModelProgram, recipe: Recipe, events: History) -> judge.Judgement:
        found = judge.crossing(events, recipe)
        if found.violation:  # It is the upgrade's only if each side reads its own files.
            for host in self.hosts:
                alone = super().run(host, program, recipe)
                if alone[-1].step.action == "load" and judge.crossing(alone, recipe).violation:
                    return found._replace(violation=None)
        return found

    def failure(self, seen: explain.Sighting) -> Failure:
        failure = super().failure(seen)
        return replace(failure, features=failure.features | {"upgrade"})

    def simpler(self, program: ModelProgram, failure: Failure) -> Iterator[Edit[ModelProgram]]:
        return (e for e in super().simpler(program, failure) if self._cut(e.program) == e.program)

    def script(self, program: ModelProgram, failure: Failure, *, verify: bool = False) -> str:
        return explain.two_scripts(self.family, self.start().versions, failure.violation)
