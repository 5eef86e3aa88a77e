"""What the subjects that run programs on a framework share: a target, an upgrade, golden files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from weightproof.errors import BadInput
from weightproof.program import words
from weightproof.program.contract import Contract
from weightproof.program.operations import Program
from weightproof.program.plan import plan, without_skipped
from weightproof.program.spec import USER_PREFIX, Layer
from weightproof.results.records import Explanation
from weightproof.search.subject import Edit, Failure, Subject
from weightproof.targets import explain, simplify, sweep
from weightproof.targets.failure import Observation
from weightproof.targets.runner import Runner


class FrameworkSubject(Subject[Program]):
    program_type = Program

    def __init__(self, name: str, *runners: Runner) -> None:
        """The first runner is the one whose catalogue counts, and the last is the one judged."""
        self.name, self.runner, self._runners = name, runners[-1], runners

    def contract(self, *, catalogued: bool) -> Contract:
        """Surveying the catalogue takes seconds, so it waits until it is needed."""
        contract = self.runner.contract
        return replace(contract, catalogue=self._runners[0].catalogue) if catalogued else contract

    def contract_for(self, program: Program) -> Contract:
        listed = [*program.model.layers, program.optimizer.algorithm, program.optimizer.schedule]
        return self.contract(catalogued=any(p and p.catalogued and not p.from_user for p in listed))

    def sweep_of_release(self, seed: int) -> tuple[list[Program], Sequence[str]]:
        """Its programs, and the classes and options that had to be set aside."""
        first = self._runners[0]
        if not first.contract.sweep_words:
            return sweep.of_backend(first.contract, seed), ()
        has_spare = words.SPARE in first.contract.sweep_words
        spare = sweep.SpareParts.model_validate(first.ask("spare_parts()") if has_spare else {})
        return sweep.of_release(self.contract(catalogued=True), spare, seed), spare.set_aside

    def require_support(self, program: Program) -> Contract:
        for part in program.parts:
            if part.from_user and part.kind not in self.runner.adapter.imports:
                flag, name = (
                    "--layer" if isinstance(part, Layer) else "--optimizer",
                    part.kind.removeprefix(USER_PREFIX),
                )
                # A witness is data: only code that the user names is ever run.
                raise BadInput(
                    f"This program is about your own {name}. "
                    f"Give {flag} FILE.py:{name} or {flag} module:{name}."
                )
        if lacking := words.unsupported(program, contract := self.contract_for(program)):
            raise BadInput(f"{self.name} cannot run this program: it has no {', '.join(lacking)}.")
        return contract

    def edits(self, program: Program, failure: Failure) -> Iterator[Edit[Program]]:
        seen: Observation = failure.violation
        return simplify.edits(program, seen.step.index, self.contract_for(program))

    def runnable_edits(self, program: Program, failure: Failure) -> Iterator[Edit[Program]]:
        contract = self.contract_for(program)
        for edit in self.edits(program, failure):
            pruned = without_skipped(edit.program, contract)
            if pruned != program and not words.unsupported(pruned, contract):
                yield replace(edit, program=pruned)

    def features(self, program: Program) -> frozenset[str]:
        steps = plan(program, self.runner.contract)
        return words.features(steps) | set(map(words.position, steps))

    def in_fast_mode(self, program: Program) -> Program:
        eager = program.but(model=program.model.but(mode="eager"))
        return program if words.unsupported(eager, self.contract_for(program)) else eager

    def in_default_mode(self, program: Program) -> Program:
        eager = program.model.mode == "eager"
        return program.but(model=program.model.but(mode="default")) if eager else program

    def explain(self, program: Program, failure: Failure) -> Explanation:
        seen: Observation = failure.violation
        told = explain.explain(program, seen.history, failure.oracle, seen.violation)
        check = [("check", seen.violation.check)] if seen.violation.check else []
        call = explain.last_call(self.runner.adapter.render(seen.step))
        return told.model_copy(update={"details": (*told.details, *check), "call": call})

    def abort(self) -> None:
        for runner in self._runners:
            runner.worker.abort()

    def close(self) -> None:
        for runner in self._runners:
            runner.worker.close()
