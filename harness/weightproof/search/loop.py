"""One thread's search of one subject: generate, run, attribute, reduce and confirm."""

import math
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Generic

from weightproof.errors import BadInput, HarnessFault, Unavailable
from weightproof.results.records import (
    Resharding,
    Survival,
    Witness,
    summed_resharding,
    summed_survival,
)
from weightproof.search.attribution import Repairs
from weightproof.search.findings import Entry, Findings
from weightproof.search.patterns import Pattern, seen_again
from weightproof.search.reduce import Reduction, reduce
from weightproof.search.replay import StoredFindings
from weightproof.search.subject import Examination, Failure, P, Subject, SubjectInfo

REDUCTION_ALLOWANCE = 60.0
"""Seconds for which a reduction may go on after the time for searching is up."""


@dataclass
class Tally:
    """What the generated programs amounted to, without twins, replays and reductions."""

    programs: int = 0
    suppressed: int = 0
    operations: Counter[str] = field(default_factory=Counter)
    checks: Counter[str] = field(default_factory=Counter)
    named_checks: Counter[str] = field(default_factory=Counter)
    survival: tuple[Survival, ...] = ()
    resharding: tuple[Resharding, ...] = ()
    errors: list[str] = field(default_factory=list)

    def count(self, examination: Examination) -> None:
        self.programs += 1
        self.operations.update(examination.operations)
        self.checks.update(examination.checks)
        self.named_checks.update(examination.named_checks)

    def count_loads(self, examination: Examination, findings: Sequence[str]) -> None:
        """A load that has lost what it promises is put down to the findings of its program."""
        blamed = {"findings": tuple(sorted(findings))}
        kept = (
            r.model_copy(update=blamed) if r.promised and r.lost else r
            for r in examination.survival
        )
        moved = (r.model_copy(update=blamed) if r.lossy else r for r in examination.resharding)
        self.survival = summed_survival([*self.survival, *kept])
        self.resharding = summed_resharding([*self.resharding, *moved])


class _RepairAtFault(Exception):
    """A repair made a program fail and was given up, so the program has to be judged anew."""


@dataclass
class SearchLoop(Generic[P]):
    subject: Subject[P]
    info: SubjectInfo
    findings: Findings
    tally: Tally
    deadline: float
    on_program: Callable[[], None] = lambda: None
    on_finding: Callable[[], None] = lambda: None
    began: float = field(default_factory=time.monotonic)
    allowance: float = REDUCTION_ALLOWANCE
    is_stopped: Callable[[], bool] = lambda: False

    @cached_property
    def repairs(self) -> Repairs[P]:
        return Repairs(self.subject, self.findings)

    @cached_property
    def stored(self) -> StoredFindings[P]:
        return StoredFindings(self.repairs, self.info.versions)

    def replay_stored(self, *, every: bool = True) -> None:
        """Tell "still there" from "fixed", in at most a fifth of the time."""
        self.stored.prepare()
        until = (4 * time.monotonic() + self.deadline) / 5
        self._replay(until, lambda entry: every or self.stored.is_in_doubt(entry))

    def replay_shown(self) -> None:
        """A known bug that a generated program has shown is told by its own, shorter witness."""
        self._replay(self.deadline, lambda entry: entry.occurrences > 0 and not entry.script)

    def _replay(self, until: float, wanted: Callable[[Entry], bool]) -> None:
        for program in self.stored.replay(until, wanted):
            self._guarded(program, counted=False)

    def search(self, seed: int, limit: int | None) -> None:
        required, programs = self.info.required, self.subject.programs(seed)
        while (limit is None or self.tally.programs < required + limit) and not self.is_stopped():
            if time.monotonic() >= self.deadline:
                if (done := self.tally.programs) < required:
                    self.tally.errors.append(
                        f"The time was up after {done} of the {required} programs that a verdict "
                        "needs. Give the search more time."
                    )
                return
            if (program := next(programs, None)) is None:
                return
            self._guarded(program, counted=True)
            self.on_program()
            if self.tally.programs == 1:
                self._sweep(seed, limit)

    def _sweep(self, seed: int, limit: int | None) -> None:
        """It leaves the other programs half of their number, and a third of the time."""
        most = None if limit is None else self.info.required + limit // 2
        reserved = (self.deadline - time.monotonic()) / 3 if self.deadline < math.inf else 0
        programs = islice(self.subject.sweep(seed), most)
        while time.monotonic() < self.deadline - reserved and (program := next(programs, None)):
            self._guarded(program, counted=True)
            self.on_program()

    def judge(self, program: P, tally: Tally) -> list[Entry]:
        """The findings that a program shows."""
        on_stock = self.subject.examine(program)
        tally.count(on_stock)
        while True:
            try:
                entries = self._attribute(program, on_stock, tally)
            except _RepairAtFault:
                continue
            distinct = list({entry.id: entry for entry in entries}.values())
            for entry in distinct:
                entry.occurrences += 1
            tally.count_loads(on_stock, [entry.id for entry in distinct])
            return distinct

    def _guarded(self, program: P, *, counted: bool) -> None:
        """A fault of ours makes the run inconclusive, but costs only this program."""
        tally = self.tally if counted else Tally()
        before = tally.programs
        try:
            self.judge(program, tally)
        except (BadInput, Unavailable, OSError):
            raise
        except Exception as fault:
            account = fault if isinstance(fault, HarnessFault) else traceback.format_exc()
            tally.programs = before + 1
            self.tally.errors.append(f"weightproof's own fault: {account}")

    def _attribute(self, program: P, on_stock: Examination, tally: Tally) -> list[Entry]:
        """What the repairs cure is known. The rest is reduced with them in place."""
        usable, left, cured = self.repairs.usable if on_stock.failures else [], on_stock, []
        if usable:
            with self.repairs.applied(usable):
                left = self.subject.examine(program)
            gone = [failure for failure in on_stock.failures if not seen_again(failure, left)]
            if gone and left.checks:
                cured = self.repairs.curing(program, gone[0], experiment=not self._overdue())
            if not left.checks or not (cured or left.failures):  # The repairs explain nothing.
                usable, left = [], on_stock
        with self.repairs.applied(usable):
            entries = [self._identify(Reduction(program, f, left), usable) for f in left.failures]
            if left.failures:
                self.subject.look_behind(program, left)
        tally.checks.update(Counter(left.checks) - Counter(on_stock.checks))
        tally.named_checks.update(Counter(left.named_checks) - Counter(on_stock.named_checks))
        known = sum(entry.status == "known" for entry in entries)
        tally.suppressed += len(cured) + known + (left.checks_skipped if known else 0)
        return [*cured, *entries]

    def _identify(self, case: Reduction[P], repaired: Sequence[Entry]) -> Entry:
        """The finding that a failure belongs to, which may take reducing it to tell."""
        if entry := self.findings.match(case.failure, case.examination.failures):
            # There may have been no time to replay its own witness.
            if not entry.script and entry.shows_in(case.failure):
                entry.describe(self.subject, case.program, case.failure)
            return entry
        found_after, original = time.monotonic() - self.began, case.failure
        case = reduce(self.subject, case, self._reduced_enough, partial(self._may_become, original))
        alike = [case.unsubstituted or case.failure]
        if original.features >= case.failure.features:  # Only the component may have changed.
            alike.append(
                replace(case.failure, oracle=original.oracle, component=original.component)
            )
        entry, first = self.findings.match(case.failure), case.examination.failures[0]
        if entry is None and first is not case.failure:
            # It cannot be had without an earlier failure, so it is a consequence of that one.
            entry = self._identify(Reduction(case.program, first, case.examination), repaired)
            entry.consequences += [Pattern.of(f) for f in [case.failure, *alike]]
            return entry
        entry = entry or self._cure(case, repaired) or self._record(case, repaired, found_after)
        for failure in alike:
            entry.patterns += [] if entry.shows_in(failure) else [Pattern.of(failure)]
        return entry

    def _cure(self, case: Reduction[P], repaired: Sequence[Entry]) -> Entry | None:
        """The known bug that a reduced failure is, if the repairs said nothing about the whole.

        With them, a program may get further, to an option that the framework refuses.
        """
        if repaired or not self.repairs.usable:
            return None
        with self.repairs.applied(self.repairs.usable):
            left = self.subject.examine(case.program)
        if left.failures or not left.checks:
            return None
        return next(iter(self.repairs.curing(case.program, case.failure, experiment=True)), None)

    def _overdue(self) -> bool:
        return time.monotonic() > self.deadline + self.allowance

    def _reduced_enough(self, failure: Failure) -> bool:
        return self._overdue() or self.findings.match(failure) is not None

    def _may_become(self, original: Failure, reduced: Failure) -> bool:
        """One bug can lose both slots and averages, but accepting one loss excuses no other."""
        entry = self.findings.match(reduced)
        return reduced.component == original.component or not (entry and entry.reason)

    def _record(self, case: Reduction[P], repaired: Sequence[Entry], found_after: float) -> Entry:
        confirmed, behind = self._confirm(case, repaired)
        witness = Witness(
            subject=self.subject.kind,
            target=self.subject.name,
            source=self.subject.source,
            versions=dict(self.info.versions),
            symptom=case.failure.symptom,
            behind=tuple(entry.name for entry in behind),
            program=case.program.model_dump(mode="json"),
            neighbour=case.neighbour.model_dump(mode="json") if case.neighbour else None,
        )
        elsewhere = [witness.source] if witness.source not in ("", witness.target) else []
        entry = Entry(
            id=witness.symptom.id_on(self.subject.name, *elsewhere),
            status="new" if confirmed else "flaky",
            kind=case.failure.kind,
            witness=witness,
            explanation=self.subject.explain(case.program, case.failure),
            patterns=[Pattern.of(case.failure)],
            what_is_wrong=case.failure.summary.rpartition(" failed: ")[2],
            seconds_to_find=round(found_after, 1),
        )
        entry.lies_behind(behind)
        with self.repairs.applied(behind):
            entry.describe(self.subject, case.program, case.failure, verify=confirmed)
        entry = self.findings.add(entry)
        self.on_finding()
        return entry

    def _confirm(self, case: Reduction[P], repaired: Sequence[Entry]) -> tuple[bool, list[Entry]]:
        """Whether it fails again in a fresh process, and the known bugs that hide it there."""
        program, failure = case.program, case.failure
        if repaired:
            with self.repairs.applied([]):
                on_stock = self.subject.examine(program, fresh=True)
            if seen_again(failure, on_stock):
                return True, []
        again = self.subject.examine(program, fresh=True).failures
        confirmed = any(self.subject.same_failure(failure, other) for other in again)
        if not (confirmed and repaired):
            return confirmed, []
        needed = self.repairs.revealing(program, failure, on_stock.failures)
        if on_stock.failures and not failure.in_repair:
            return True, needed
        why = f"it makes a program fail, which is weightproof's own fault: {failure.summary}"
        for entry in needed:
            entry.give_up_repair(why)
        raise _RepairAtFault
