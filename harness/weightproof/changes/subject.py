"""A change as the engine's subject. It is to blame for what its base does not do."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from weightproof import oracles
from weightproof.adapters.adapter import Adapter
from weightproof.changes import judge
from weightproof.changes.lines import ChangedLines
from weightproof.changes.steering import Steering
from weightproof.oracles import no_crash
from weightproof.oracles.violation import Violation
from weightproof.program import words
from weightproof.program.history import History
from weightproof.program.operations import Program
from weightproof.results.records import BEHAVIOUR, TargetResult
from weightproof.search.subject import Edit, Examination, Failure, SubjectInfo
from weightproof.targets import generator, script, sweep
from weightproof.targets.coverage import Coverage
from weightproof.targets.failure import Observation
from weightproof.targets.runner import Runner
from weightproof.targets.subject import FrameworkSubject
from weightproof.targets.target import LOCAL_ORACLES
from weightproof.workers.environment import Environment

TRACED = frozenset({"model.mode=compiled", "predict.via=export"})
"""With these words, a compiler would also trace the function that follows the lines."""


class Change(FrameworkSubject):
    """The classes and options are the base's, so that one which the change breaks is not lost."""

    kind = "target"

    def __init__(
        self,
        adapter: Adapter,
        base: Environment,
        environment: Environment,
        vocabulary: generator.Vocabulary = "full",
    ) -> None:
        self._base = Runner(adapter, base)
        super().__init__(adapter.name, self._base, Runner(adapter, environment))
        self._vocabulary = vocabulary
        self._refused = False
        """Whether the base has turned down a guessed option of the last program."""
        self._to_follow: Program | None = None
        self._is_swept = False
        self._old_failures = self._mended = self._passed_over = 0

    def start(self) -> SubjectInfo:
        with ThreadPoolExecutor() as pool:  # Importing takes much of a short run.
            pool.submit(self.runner.worker.start)  # If it fails, the second attempt says why.
            before = {f"base {name}": version for name, version in self._base.versions.items()}
        supported = [one for one in oracles.supported(self.runner.contract) if one in LOCAL_ORACLES]
        names = [*(oracle.NAME for oracle in supported), BEHAVIOUR]
        flags = [*self._base.environment.flags, *self.runner.environment.flags]
        return SubjectInfo({**self.runner.versions, **before}, names, flags)

    def programs(self, seed: int) -> Iterator[Program]:
        is_full = self._vocabulary == "full"
        swept = list(map(self.in_fast_mode, self.sweep_of_release(seed)[0] if is_full else []))
        contract, coverage = self.contract(catalogued=is_full), Coverage()

        def drawn() -> Iterator[Program]:
            for program in generator.programs(contract, self._vocabulary, coverage, seed):
                coverage.add(program)
                is_read = words.INSPECTED in contract.sweep_words
                yield program.but(model=program.model.but(inspected=is_read))

        for chosen in self._steering.ordered(swept, drawn()):
            self._is_swept = any(chosen is program for program in swept)
            waiting = [chosen]
            while waiting:
                program = self._to_follow = waiting.pop()
                if self._both_can_run(program):
                    self._refused = False
                    yield program
                    waiting += sweep.pieces(program) if self._refused and self._is_swept else []

    def _both_can_run(self, program: Program) -> bool:
        contract = self.contract_for(program)
        base = replace(self._base.contract, catalogue=contract.catalogue)
        return not (words.unsupported(program, contract) or words.unsupported(program, base))

    def examine(self, program: Program, *, fresh: bool = False) -> Examination:
        with ExitStack() as stack:
            for runner in self._runners if fresh else ():
                stack.enter_context(runner.afresh())
            return self._examine(program)

    def _examine(self, program: Program) -> Examination:
        contract, is_searched = self.require_support(program), program is self._to_follow
        new, is_untouched = self._run(program)
        if is_untouched and self._is_swept and not new.events[-1].error:
            self._passed_over += 1
            return Examination()
        old = self._base.run(program)
        self._refused |= is_searched and bool(old.events[-1].error) and len(old.events) <= 2
        before, after = (oracles.judge(run, contract, LOCAL_ORACLES) for run in (old, new))
        had, has = ({(o, v.component) for o, v in one.violations} for one in (before, after))
        found = [(o, v) for o, v in after.violations if (o, v.component) not in had]
        if old.events[-1].error:  # Whatever the change does from there on, it has broken nothing.
            found = [(o, v) for o, v in found if v.step < len(old.events) - 1]
        if not found and (error := judge.new_error(new, old)):
            found = [(no_crash.NAME, error)]
        mended = [v.step for o, v in before.violations if (o, v.component) not in has]
        if not found and (change := self._first_change(program, new, old)):
            found = [] if mended and min(mended) <= change.step else [(BEHAVIOUR, change)]
        self._old_failures += is_searched and bool(had & has)
        self._mended += is_searched and bool(mended)
        compared = sum(
            not (a.error or b.error) for a, b in zip(new.events, old.events, strict=False)
        )
        return Examination(
            [Observation(violation, new).failure(oracle) for oracle, violation in found[:1]],
            {**after.checks, BEHAVIOUR: compared},
            new.carried_out,
            named_checks=after.named_checks,
        )

    def _run(self, program: Program) -> tuple[History, bool]:
        """Its run on the change, and whether that has met nothing that differs from the base."""
        follows, self._to_follow = program is self._to_follow, None
        changed = self._steering.changed
        if not (follows and changed.followed and words.of_program(program).isdisjoint(TRACED)):
            return self.runner.run(program), False
        with changed.following(self.runner) as lines:
            history = self.runner.run(program)
        self._steering.has_run(program, lines)
        return history, changed.is_all_followed and not lines

    def _first_change(self, program: Program, new: History, old: History) -> Violation | None:
        if next(judge.differences(new, old), None) is None:
            return None
        return judge.first_change([new, self.runner.run(program)], [old, self._base.run(program)])

    @cached_property
    def _steering(self) -> Steering:
        return Steering(ChangedLines.between(self._base, self.runner), self.runner.contract.usages)

    def same_failure(self, original: Failure, other: Failure) -> bool:
        """Where a difference first shows depends on the program, so any will do for another."""
        return original.oracle == BEHAVIOUR or super().same_failure(original, other)

    def simpler(self, program: Program, failure: Failure) -> Iterator[Edit[Program]]:
        return self.runnable_edits(program, failure)

    def script(self, program: Program, failure: Failure, *, verify: bool = False) -> str:
        seen: Observation = failure.violation
        return script.standalone(self.runner, seen.history, seen.violation, verify=verify)

    def annotate(self, result: TargetResult) -> TargetResult:
        notes = self._steering.changed.notes()
        if self._passed_over:
            notes.append(
                f"{self._passed_over} programs of the sweep ran no changed function, and so were "
                "not run on the base."
            )
        if self._old_failures:
            notes.append(f"{self._old_failures} programs fail on the base too, which is not new.")
        if self._mended:
            notes.append(f"{self._mended} programs show a failure on the base that is gone now.")
        update = {"notes": tuple(notes), "not_checked": tuple(self._steering.changed.not_checked())}
        return result.model_copy(update=update)
