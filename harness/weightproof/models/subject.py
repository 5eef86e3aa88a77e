"""The models of one family as the engine's subject."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice, takewhile
from operator import ne
from typing import ClassVar

from weightproof.errors import BadInput, HarnessFault
from weightproof.known.bugs import SourceEdit
from weightproof.models import explain, generator, history, judge
from weightproof.models.explain import Sighting
from weightproof.models.families import Family
from weightproof.models.history import History
from weightproof.models.program import PLAIN_NAMES, ModelProgram, Operation, Recipe, features, plan
from weightproof.results.records import Explanation, SubjectKind, TargetResult
from weightproof.search.patterns import classes_in
from weightproof.search.subject import Edit, Examination, Failure, Subject, SubjectInfo
from weightproof.targets.host import Host, is_in_repair, is_ours
from weightproof.workers.environment import Environment
from weightproof.workers.worker import Snippet

DRAWN_AFTER_A_SWEEP = 20
NAMES_IN_A_LINE = 40


class WholeModels(Subject[ModelProgram]):
    kind: ClassVar[SubjectKind] = "model"
    program_type = ModelProgram

    def __init__(
        self,
        family: Family,
        environment: Environment,
        sweep: generator.Sweep | None = None,
        *,
        whole: bool = False,
    ) -> None:
        """With `whole`, the search is one sweep and a few more programs, whatever its limit is."""
        self.name, self.family, self.host = family.name, family, Host(family, environment)
        self.hosts = [self.host]
        """The first says what can be built, and the last is the one that is judged."""
        self._sweep, self._whole = sweep or generator.Sweep(), whole
        self._recipes: dict[str, Recipe | str] = {}
        self._refusals: dict[str, str] = {}

    def start(self) -> SubjectInfo:
        flags = [*self.family.flags, *self.host.environment.flags]
        return SubjectInfo(self.host.versions, judge.ORACLES, flags, self._whole * 10**9)

    def programs(self, seed: int) -> Iterator[ModelProgram]:
        catalogue = self.hosts[0].ask(self.family.listing())
        shuffled = random.Random(seed // 1000).sample(sorted(catalogue), len(catalogue))
        self._sweep.plan(catalogue, self.in_order(shuffled))
        yield from self._sweep.programs(self.family, self.recipe, seed // 1000)
        drawn = generator.drawn(self._sweep, self.recipe, seed)
        yield from islice(drawn, DRAWN_AFTER_A_SWEEP if self._whole else None)

    def in_order(self, kinds: list[str]) -> list[str]:
        return kinds

    def recipe(self, program: ModelProgram) -> Recipe | str:
        """A text says why this model cannot be built."""
        if (question := self.family.question(program)) not in self._recipes:
            (reply,) = self.hosts[0].worker.run([Snippet("use_repairs([])", question)])
            found = reply.error.headline if reply.error else Recipe.model_validate(reply.value)
            self._recipes[question] = self.family.completed(program, found)
        return self._recipes[question]

    def examine(self, program: ModelProgram, *, fresh: bool = False) -> Examination:
        if isinstance(recipe := self.recipe(program), str):
            raise BadInput(f"{self.name} cannot build {program.setup}: {recipe}")
        with self.host.worker.in_fresh_process() if fresh else nullcontext():
            events = self.run(self.host, program, recipe)
            check, violation, counts = self.judge(program, recipe, events)
        end = events[-1]
        if end.error and is_ours(end.error):
            raise HarnessFault(f"in {program.setup}\n{end.error.traceback}")
        if end.error and judge.is_refusal(end):
            self._refusals.setdefault(f"{end.step.action} on {program.setup}", end.error.headline)
        failures = (
            [self.failure(Sighting(program, recipe, events, check, violation))] if violation else []
        )
        return Examination(
            failures,
            Counter(name.partition("/")[0] for name in counts.elements()),
            Counter(event.step.action for event in events[1:]),
            checks_skipped=len(plan(program, recipe)) - violation.step - 1 if violation else 0,
            named_checks=counts,
        )

    def run(self, host: Host, program: ModelProgram, recipe: Recipe) -> History:
        with host.worker.folder() as folder:
            return history.run(host, recipe, plan(program, recipe), str(folder))

    def judge(self, program: ModelProgram, recipe: Recipe, events: History) -> judge.Judgement:
        """What two runs of the same program disagree on, such as a timer, is nobody's state."""
        found = judge.judge(events, recipe)
        if found.violation and found.violation.is_computed:
            again = self.run(self.host, program, recipe)
            return judge.judge(history.steady(events, again), recipe)
        return found

    def failure(self, seen: Sighting) -> Failure:
        found = frozenset(features(seen.program, seen.steps))
        error = None if seen.violation.got else seen.history[seen.violation.step].error
        return Failure(
            seen.check.partition("/")[0],
            seen.violation.component,
            found,
            seen,
            # One cause in many models is one finding, which lists them all.
            incidental=classes_in(found) if self.family.has_shared_causes else frozenset(),
            error=error.headline if error else "",
            summary=seen.summary,
            kind="hazard" if seen.history[seen.violation.step].warnings and not error else "defect",
            in_repair=bool(error and is_in_repair(error)),
        )

    def features(self, program: ModelProgram) -> frozenset[str]:
        recipe = self.recipe(program)
        return frozenset(
            features(program, [] if isinstance(recipe, str) else plan(program, recipe))
        )

    def simpler(self, program: ModelProgram, failure: Failure) -> Iterator[Edit[ModelProgram]]:
        for edit in self._edits(program, failure.violation):
            if edit.program != program and not isinstance(self.recipe(edit.program), str):
                yield edit

    def _edits(self, program: ModelProgram, seen: Sighting) -> Iterator[Edit[ModelProgram]]:
        ops, used = program.operations, {step.position for step in seen.steps}
        yield Edit(
            "unused", program.but(operations=tuple(o for n, o in enumerate(ops) if n in used))
        )
        for n, op in reversed(list(enumerate(ops))):
            yield Edit(f"{op} {n}", program.but(operations=ops[:n] + ops[n + 1 :]))
        for key in program.options:
            others = {k: v for k, v in program.options.items() if k != key}
            yield Edit(key, program.but(options=others))
        plain = {"reload": next(iter(seen.recipe.routes))}
        unused = [name for name in PLAIN_NAMES[1:] if all(op.name != name for op in ops)]
        for name in dict.fromkeys(op.name for op in ops if op.name not in (None, *PLAIN_NAMES)):
            new = [
                Operation(op=op.op, name=plain.get(op.op, [*unused, name][0]))
                if op.name == name
                else op
                for op in ops
            ]
            yield Edit(f"plain {name}", program.but(operations=tuple(new)), substitutes=True)
        perturbing = tuple(Operation(op="set_weights") if op.op == "train" else op for op in ops)
        yield Edit("no training", program.but(operations=perturbing), substitutes=True)
        for key, value in program.options.items():
            for other in takewhile(partial(ne, value), seen.recipe.choices.get(key, ())):
                changed = program.but(options={**program.options, key: other})
                yield Edit(f"{key}={other}", changed, substitutes=True)
        for model in takewhile(partial(ne, program.model), self.family.plainest):
            yield Edit(model, program.but(model=model), substitutes=True)

    def explain(self, program: ModelProgram, failure: Failure) -> Explanation:
        return explain.explain(failure.violation)

    def script(self, program: ModelProgram, failure: Failure, *, verify: bool = False) -> str:
        return explain.script(self.family, self.host.versions, failure.violation)

    def repaired(self, edits: Sequence[SourceEdit]) -> AbstractContextManager[None]:
        return self.host.repaired(edits)

    def try_repair(
        self, edits: Sequence[SourceEdit], beside: Sequence[SourceEdit] = ()
    ) -> dict[str, str]:
        return self.host.try_repair(edits, beside)

    def annotate(self, result: TargetResult) -> TargetResult:
        sweep, things = self._sweep, self.family.things
        idle = sorted(
            kind for kind, recipe in sweep.built.items() if not (recipe.forward or recipe.is_own)
        )
        left = len(sweep.catalogue) - len(sweep.built) - len(sweep.unbuilt)
        notes = [f"Checked {len(sweep.built)} of the {len(sweep.catalogue)} {things}."]
        gaps = [f"The search ended before the turn of {left} {things}."] if left else []
        gaps += _listed("No batch was found, so only their state was compared", idle)
        gaps += _listed("These options were refused", sorted(sweep.refused_options))
        gaps += _listed("These operations were refused", sorted(self._refusals))
        gaps += (f"{kind} could not be built: {why}" for kind, why in sorted(sweep.unbuilt.items()))
        named_checks = dict.fromkeys(judge.CHECKS, 0) | result.named_checks
        update = {"notes": tuple(notes), "not_checked": tuple(gaps), "named_checks": named_checks}
        return result.model_copy(update=update | {"models": tuple(sorted(sweep.built))})

    def abort(self) -> None:
        for host in self.hosts:
            host.worker.abort()

    def close(self) -> None:
        for host in self.hosts:
            host.worker.close()


def _listed(title: str, names: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(names), NAMES_IN_A_LINE):
        yield f"{title}: {', '.join(names[start : start + NAMES_IN_A_LINE])}."
