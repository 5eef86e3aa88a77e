"""A change of transformers or PEFT against its base."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from weightproof.changes.lines import ChangedLines
from weightproof.models import history, judge
from weightproof.models.families import Family
from weightproof.models.history import History
from weightproof.models.program import ModelProgram, Recipe
from weightproof.models.subject import WholeModels
from weightproof.results.records import BEHAVIOUR, TargetResult
from weightproof.search.subject import Failure, SubjectInfo
from weightproof.targets.host import Host
from weightproof.workers.environment import Environment


class ChangedModels(WholeModels):
    """The models are the base's, so that one which the change breaks is not lost."""

    def __init__(self, family: Family, base: Environment, environment: Environment) -> None:
        super().__init__(family, environment)
        self._base = Host(family, base)
        self.hosts.insert(0, self._base)

    def start(self) -> SubjectInfo:
        with ThreadPoolExecutor() as pool:  # Importing takes much of a short run.
            pool.submit(self.host.worker.start)  # If it fails, the second attempt says why.
            before = {f"base {name}": version for name, version in self._base.versions.items()}
        own = super().start()
        flags = [*self._base.environment.flags, *own.replay]
        versions, oracles = {**own.versions, **before}, [*own.oracles, BEHAVIOUR]
        return replace(own, versions=versions, oracles=oracles, replay=flags)

    @cached_property
    def _lines(self) -> ChangedLines:
        return ChangedLines.between(self._base, self.host)

    def in_order(self, kinds: list[str]) -> list[str]:
        """A model's code is in a folder of about its name."""

        def plain(name: str) -> str:
            return "".join(filter(str.isalnum, name.lower())).removesuffix("config")

        changed = {plain(PurePosixPath(code.file).parent.name) for code in self._lines.changes}
        return sorted(
            kinds,
            key=lambda kind: (plain(kind) not in changed, not plain(kind).startswith((*changed,))),
        )

    def run(self, host: Host, program: ModelProgram, recipe: Recipe) -> History:
        if host is self._base or not self._lines.followed:
            return super().run(host, program, recipe)
        with self._lines.following(host) as lines:
            events = super().run(host, program, recipe)
        self._lines.count(lines)
        return events

    def judge(self, program: ModelProgram, recipe: Recipe, events: History) -> judge.Judgement:
        old = self.run(self._base, program, recipe)
        before, after = judge.judge(old, recipe), super().judge(program, recipe, events)
        # From the base's own first failure on, the change has broken nothing.
        ends = len(old) - bool(old[-1].error)
        sound = min(ends, before.violation.step if before.violation else ends)
        after.counts[BEHAVIOUR] = min(sound, len(events))
        if after.violation and after.violation.step < sound:
            return after
        if (error := events[-1].error) and len(events) <= sound:
            told = f"{events[-1].step.action} is refused, which the base carries out"
            violation = judge.Violation(error.type, len(events) - 1, told)
            return judge.Judgement("no-crash/errors", violation, after.counts)
        if judge.unlike(events[:sound], old):
            events = history.steady(events, self.run(self.host, program, recipe))
            old = history.steady(old, self.run(self._base, program, recipe))
        return judge.Judgement(BEHAVIOUR, judge.unlike(events[:sound], old), after.counts)

    def same_failure(self, original: Failure, other: Failure) -> bool:
        return original.oracle == BEHAVIOUR or super().same_failure(original, other)

    def annotate(self, result: TargetResult) -> TargetResult:
        result = super().annotate(result)
        notes = (*self._lines.notes(), *result.notes)
        gaps = (*self._lines.not_checked(), *result.not_checked)
        return result.model_copy(update={"notes": notes, "not_checked": gaps})
