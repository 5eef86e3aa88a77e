"""A framework as the engine's subject."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from functools import partial

from weightproof import oracles
from weightproof.adapters.adapter import Adapter
from weightproof.errors import HarnessFault
from weightproof.known.bugs import SourceEdit, is_older_than_tested
from weightproof.oracles import no_crash, resume
from weightproof.oracles.violation import Violation
from weightproof.program import describe, refusals, words
from weightproof.program import operations as ops
from weightproof.program.contract import Contract
from weightproof.program.history import Error, History
from weightproof.program.operations import Program
from weightproof.program.plan import plan
from weightproof.program.spec import ModelSpec, OptimizerSpec, Part
from weightproof.program.twin import twin
from weightproof.results.records import TargetResult
from weightproof.search.subject import Edit, Examination, Failure, SubjectInfo
from weightproof.targets import generator, loads, script, users
from weightproof.targets.coverage import Coverage, idle_checks
from weightproof.targets.failure import Observation, alike
from weightproof.targets.host import is_in_repair, is_ours
from weightproof.targets.runner import Runner
from weightproof.targets.sources import OwnClasses, Release, SweepProgress
from weightproof.targets.subject import FrameworkSubject
from weightproof.workers.environment import Environment

LOCAL_ORACLES = [oracle for oracle in oracles.ORACLES if oracle is not resume]
MISSING_NAMES = {"AttributeError", "NameError", "UnboundLocalError"}
"""A framework's layer does not turn down an option with one of these."""

NO_REFUSALS = {*MISSING_NAMES, "IndexError", "KeyError"}
"""A framework's optimizer or schedule does not turn down an option with one of these."""


class Target(FrameworkSubject):
    kind = "target"

    def __init__(
        self,
        adapter: Adapter,
        environment: Environment,
        vocabulary: generator.Vocabulary = "full",
        *,
        catalogue: bool = True,
        references: Sequence[users.ClassName] = (),
        progress: SweepProgress | None = None,
    ) -> None:
        """Without `catalogue`, the release's other classes are never drawn, and the sweep is short.

        With `references`, the search is about the user's classes instead of the release's.
        """
        if references:  # Importing them must leave no bytecode in the user's folders.
            variables = {**environment.variables, "PYTHONDONTWRITEBYTECODE": "1"}
            adapter, environment = copy(adapter), replace(environment, variables=variables)
        super().__init__(adapter.name, Runner(adapter, environment))
        self._flags = [word for r in references for word in (f"--{r.role}", r.text)]
        given = self, vocabulary, not catalogue, progress or SweepProgress()
        self.source_of_programs = OwnClasses(*given, references) if references else Release(*given)
        self._refusal: tuple[Program, str] | None = None
        """The last program of the sweep that could not take one step, and why."""
        self._coverage = Coverage()
        self._queued: list[Program] = []
        """Programs that an examination gave reason to try in their own right."""
        self._unbuildable: dict[str, str] = {}

    def start(self) -> SubjectInfo:
        names = [oracle.NAME for oracle in oracles.supported(self.runner.contract)]
        flags = [*self._flags, *self.runner.environment.flags]
        return SubjectInfo(self.runner.versions, names, flags, self.source_of_programs.required())

    def contract(self, *, catalogued: bool) -> Contract:
        return self.source_of_programs.extended(super().contract(catalogued=catalogued))

    def programs(self, seed: int) -> Iterator[Program]:
        for program in self.source_of_programs.drawn(seed):
            yield program
            while self._queued:
                yield self._queued.pop()

    def sweep(self, seed: int) -> Iterator[Program]:
        source, is_whole = self.source_of_programs, bool(self.runner.contract.sweep_words)
        planning = partial(source.planned, seed)
        while source.goes_on_sweeping() and (program := source.progress.next(planning)):
            trains = is_whole and any(isinstance(op, ops.Train) for op in program.operations)
            yield (program := self.in_fast_mode(program) if trains else program)
            if self._refusal and self._refusal[0] == program:
                source.progress.refused(*self._refusal)

    def examine(self, program: Program, *, fresh: bool = False) -> Examination:
        self._coverage.add(program)
        with self.runner.afresh() if fresh else nullcontext():
            return self._examine(program, twins=True)

    def reexamine(self, program: Program, failure: Failure) -> Examination:
        return self._examine(program, twins=failure.oracle == resume.NAME)

    def _examine(self, program: Program, *, twins: bool) -> Examination:
        contract = self.require_support(program)
        history = self.runner.run(program)
        end = history.events[-1]
        if end.error and not no_crash.is_refusal(end):
            our_slip = is_in_repair(end.error) or (end.error.reading and is_ours(end.error))
            if not our_slip and self._never_works(program, history):
                return Examination()
            # A usage is the same in every run, so what it misses has gone from the framework.
            is_usage = isinstance(end.step.op, ops.Usage) and not end.error.reading
            if is_ours(end.error) and not is_usage:
                raise HarnessFault(f"in {describe.sequence(program)}\n{end.error.traceback}")
        judgement = oracles.judge(history, contract, LOCAL_ORACLES)
        if twins and not (judgement.violations or end.error):
            history = self._with_twins(program, history)
            last = oracles.judge(history, contract, [resume])
            judgement = replace(last, named_checks=judgement.named_checks + last.named_checks)
        violations, checks = judgement.violations, judgement.checks
        steps_lost = len(plan(program, contract)) - len(history.events)
        failures, repeats = list[Failure](), list[Failure]()
        for failure in (self._failure(history, *violation) for violation in violations):
            repeated = any(self.same_failure(earlier, failure) for earlier in failures)
            (repeats if repeated else failures).append(failure)
        return Examination(
            failures,
            checks,
            history.carried_out,
            checks_skipped=checks.total() * steps_lost // len(history.events) if violations else 0,
            survival=list(loads.survival(history)),
            named_checks=judgement.named_checks,
            repeats=repeats,
            resharding=list(loads.resharding(history)) if contract.sharding else (),
        )

    def _never_works(self, program: Program, history: History) -> bool:
        """Guessed options and 16-bit kernels may be invalid, which a single step shows."""
        model = program.model
        guessed = model.spare or model.compile_options or any(x.catalogued for x in model.layers)
        ordinary = model.precision == "float32" and not guessed
        catalogued = any(part.catalogued for part in program.parts)
        if ordinary and not catalogued:
            return False
        # A guessed option of an optimizer is first used when it updates.
        steps = program.optimizer.accumulation if catalogued else 1
        plain = program.but(operations=[ops.Train().but(steps=steps)])
        if ordinary and not program.optimizer.algorithm.from_user:
            # A framework's optimizer that can train one ordinary model must train them all.
            plain = plain.but(model=ModelSpec(mode=model.mode))
        end = history.events[-1]
        plain = plain.but(model=plain.model.placed_like(end.step.after.model))
        error = end.error if end.step.number == 0 else self.runner.run(plain).events[-1].error
        stock = not any(part.from_user for part in program.parts)
        is_old = is_older_than_tested(self.runner.versions)
        if error and stock and _is_a_slip(error, plain, ordinary=ordinary, is_old=is_old):
            return False
        if error and model.inspected:
            self._refusal = program, error.headline
        elif error:
            kinds = [part.kind for part in program.parts if part.catalogued]
            self._unbuildable.setdefault(" with ".join(kinds) or model.precision, error.headline)
        return error is not None

    def _with_twins(self, program: Program, history: History) -> History:
        other = twin(program, history, self.runner.contract)
        if other is None:
            return history
        twins = [self.runner.run(other, watch=False)]
        if twins[0].events[-1].error:
            if other != program and not words.unsupported(other, self.contract_for(other)):
                self._queued = [other]
        elif resume.first_difference(history, twins[0]) or resume.lost_attributes(
            history, twins[0]
        ):
            twins.append(self.runner.run(other, watch=False))
        return replace(history, twins=tuple(twins))

    def look_behind(self, program: Program, examination: Examination) -> None:
        """Compare what came before a failure with its twin, so that one bug hides no other."""
        seen: list[Observation] = [failure.violation for failure in examination.failures]
        history, failed_at = seen[0].history, min(s.violation.step for s in seen)
        if history.twins:
            return
        failing = history.events[failed_at].step.index
        start = program.but(operations=program.operations[: failing or 0])
        sound = History(tuple(e for e in history.events[:failed_at] if e.step.index != failing))
        if not any(isinstance(op, ops.Fit | ops.Load | ops.Copy) for op in start.operations):
            return
        if other := twin(start, sound, self.runner.contract):
            end = self.runner.run(other, watch=False).events[-1]
            if end.error or resume.differing_state(sound.events[-1].state, end.state):
                self._queued = [start]

    def _failure(self, history: History, oracle: str, violation: Violation) -> Failure:
        failure = Observation(violation, history).failure(oracle)
        warned = bool(history.events[violation.step].warnings) and oracle != no_crash.NAME
        documented = not failure.features.isdisjoint(self.runner.contract.hazards)
        foretold = warned or (documented and oracle in ("reassignment", "structure"))
        return replace(failure, kind="hazard") if foretold else failure

    def concerns(self, program: Program) -> bool:
        return self.source_of_programs.concerns(program)

    def repaired(self, edits: Sequence[SourceEdit]) -> AbstractContextManager[None]:
        return self.runner.repaired(edits)

    def try_repair(
        self, edits: Sequence[SourceEdit], beside: Sequence[SourceEdit] = ()
    ) -> dict[str, str]:
        return self.runner.try_repair(edits, beside)

    def up_to(self, program: Program, failure: Failure) -> Program:
        seen: Observation = failure.violation
        index = seen.step.index
        return program if index is None else program.but(operations=program.operations[: index + 1])

    def same_failure(self, original: Failure, other: Failure) -> bool:
        return alike(original, other)

    def simpler(self, program: Program, failure: Failure) -> Iterator[Edit[Program]]:
        return self.runnable_edits(program, failure)

    def script(self, program: Program, failure: Failure, *, verify: bool = False) -> str:
        seen: Observation = failure.violation
        return script.standalone(self.runner, seen.history, seen.violation, verify=verify)

    def annotate(self, result: TargetResult) -> TargetResult:
        contract = self.runner.contract
        names = [
            name for oracle in oracles.supported(contract) for name in oracles.checks_of(oracle)
        ]
        named_checks = dict.fromkeys(names, 0) | result.named_checks
        source = self.source_of_programs
        errors, notes = (*result.errors, *source.errors()), (*result.notes, *source.notes())
        update = {"named_checks": named_checks, "errors": errors, "notes": notes}
        result = result.model_copy(update=update)
        if source.vocabulary == "basic" or not result.programs:
            return result
        # The main route is the default, so no program has it among its features.
        gaps = self._coverage.gaps(contract.vocabulary - {f"route={contract.routes[0].name}"})
        if idle := [name for name, count in named_checks.items() if not count]:
            gaps.append(idle_checks(idle))
        failed = [f"Did not run: {what}: {why}" for what, why in sorted(self._unbuildable.items())]
        return result.model_copy(update={"not_checked": (*gaps, *failed, *source.not_checked())})


def _is_a_slip(error: Error, program: Program, *, ordinary: bool, is_old: bool) -> bool:
    """Whether a first step fails by the framework's own mistake, and not for a wrong guess."""
    catalogued = [part for part in program.parts if part.catalogued]
    if catalogued and all(part.assembled and not part.options for part in catalogued):
        # Nothing in an assembly is guessed, but an old release may lack a piece of it. Keras wraps
        # what a first call raises in a RuntimeError.
        refused = is_old and refusals.is_deliberate(error) and error.type != "RuntimeError"
        return not (refused or is_ours(error)) and program.model.precision == "float32"
    at_its_defaults = OptimizerSpec(algorithm=Part(kind=program.optimizer.algorithm.kind))
    if ordinary and program.optimizer == at_its_defaults:
        return not is_ours(error)  # Nothing was guessed, so there is nothing to refuse.
    is_guessed = catalogued or program.model.compile_options
    if is_guessed and (refusals.is_deliberate(error) or is_ours(error)):
        return ordinary and error.type in NO_REFUSALS
    if ordinary:
        guessed = any(part.catalogued and part.options for part in program.parts)
        return error.type in NO_REFUSALS or not guessed
    if not is_guessed:  # Then it is in 16 bits.
        return not refusals.NO_KERNEL.search(f"{error.message} {error.cause}")
    return error.type in MISSING_NAMES
