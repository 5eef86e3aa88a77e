"""One thread's search of one subject."""

import random
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic

from weightproof.errors import BadInput, HarnessFault, Unavailable
from weightproof.results import files
from weightproof.results.records import Witness
from weightproof.search.ledger import Entry, Ledger, symptom_of
from weightproof.search.reduce import Reduction, reduce
from weightproof.search.subject import Examination, Failure, P, Profile, Subject

REDUCTION_ALLOWANCE = 60.0
"""Seconds for which a reduction may go on after its lane's time is up."""


@dataclass
class Tally:
    """What the generated programs amounted to, without twins, replays and reductions."""

    programs: int = 0
    suppressed: int = 0
    operations: Counter[str] = field(default_factory=Counter)
    checks: Counter[str] = field(default_factory=Counter)
    survival: Counter[tuple[str, str, bool, bool]] = field(default_factory=Counter)
    """By route, component, whether it was promised, and whether it was kept."""
    errors: list[str] = field(default_factory=list)

    def count(self, examination: Examination) -> None:
        self.programs += 1
        self.operations.update(examination.operations)
        self.checks.update(examination.checks)
        for row in examination.survival:
            self.survival[row.route, row.component, row.promised, True] += row.kept
            self.survival[row.route, row.component, row.promised, False] += row.lost


@dataclass
class Lane(Generic[P]):
    subject: Subject[P]
    profile: Profile
    ledger: Ledger
    tally: Tally
    deadline: float
    on_program: Callable[[], None] = lambda: None
    on_finding: Callable[[], None] = lambda: None
    began: float = field(default_factory=time.monotonic)
    allowance: float = REDUCTION_ALLOWANCE

    def replay_stored(self) -> None:
        """Tell "still there" from "fixed", in at most half of the lane's time."""
        halfway = (time.monotonic() + self.deadline) / 2
        while time.monotonic() < halfway and (entry := self.ledger.next_to_replay()):
            try:
                program = files.validate(entry.witness.program, self.subject.program_type, entry.id)
                if not self.subject.concerns(program):
                    continue
                examination = self.subject.examine(program)
            except (BadInput, HarnessFault):
                continue  # It cannot run here, which says nothing about whether it is fixed.
            if failure := next(filter(entry.shows_in, examination.failures), None):
                self._describe(entry, program, failure)
            elif not examination.forgone:
                entry.status = "fixed"

    def search(self, seed: int, limit: int | None) -> None:
        steering = random.Random(seed)
        programs = self.subject.programs(seed)
        while self.tally.programs != limit and time.monotonic() < self.deadline:
            if (program := next(programs, None)) is None:
                return
            features = self.subject.features(program)
            avoided = steering.random() < self.ledger.avoidance(features)
            if avoided and self.tally.programs:  # The first one exercises every oracle.
                continue
            for entry in self.ledger.within_reach(features):
                entry.chances += 1
            try:
                self._try(program)
            except (BadInput, Unavailable, OSError):
                raise
            except Exception as fault:  # It makes the run inconclusive, but costs one program.
                account = fault if isinstance(fault, HarnessFault) else traceback.format_exc()
                self.tally.programs += 1
                self.tally.errors.append(f"weightproof's own fault: {account}")
            self.on_program()

    def _try(self, program: P) -> None:
        examination = self.subject.examine(program)
        self.tally.count(examination)
        entries = [self._identify(Reduction(program, f, examination)) for f in examination.failures]
        for entry in {entry.id: entry for entry in entries}.values():
            entry.occurrences += 1
        if known := sum(entry.status == "known" for entry in entries):
            self.tally.suppressed += known + examination.forgone

    def _identify(self, case: Reduction[P]) -> Entry:
        """The finding that a failure belongs to, which may take reducing it to tell."""
        if entry := self.ledger.match(case.failure, case.examination.failures):
            # There may have been no time to replay its own witness.
            if not entry.script and entry.shows_in(case.failure):
                self._describe(entry, case.program, case.failure)
            return entry
        found_after = time.monotonic() - self.began
        original, case = case.failure, reduce(self.subject, case, self._reduced_enough)
        alike = [case.unsubstituted or case.failure]
        if original.features >= case.failure.features:  # Only the component may have changed.
            alike.append(
                replace(case.failure, oracle=original.oracle, component=original.component)
            )
        entry, first = self.ledger.match(case.failure), case.examination.failures[0]
        if entry is None and first is not case.failure:
            # It cannot be had without an earlier failure, so it is a consequence of that one.
            entry = self._identify(Reduction(case.program, first, case.examination))
            entry.consequences += map(symptom_of, [case.failure, *alike])
            return entry
        entry = entry or self._record(case, found_after)
        for failure in alike:
            entry.variants += [] if entry.shows_in(failure) else [symptom_of(failure)]
        return entry

    def _reduced_enough(self, failure: Failure) -> bool:
        overdue = time.monotonic() > self.deadline + self.allowance
        return overdue or self.ledger.match(failure) is not None

    def _record(self, case: Reduction[P], found_after: float) -> Entry:
        again = self.subject.examine(case.program, fresh=True).failures
        confirmed = any(self.subject.same_failure(case.failure, other) for other in again)
        witness = Witness(
            subject=self.subject.kind,
            target=self.subject.name,
            versions=dict(self.profile.versions),
            symptom=symptom_of(case.failure),
            program=case.program.model_dump(mode="json"),
            neighbour=case.neighbour.model_dump(mode="json") if case.neighbour else None,
        )
        entry = self.ledger.add(
            Entry(
                id=witness.symptom.id_on(self.subject.name),
                status="new" if confirmed else "flaky",
                kind=case.failure.kind,
                witness=witness,
                explanation=self.subject.explain(case.program, case.failure),
                script=self.subject.script(case.program, case.failure, verify=confirmed),
                seconds_to_find=round(found_after, 1),
            )
        )
        if entry.status == "fixed" and confirmed:
            # Its stored witness passes, but another program shows the same symptom.
            entry.status, entry.witness = "known", witness
            self._describe(entry, case.program, case.failure)
        self.on_finding()
        return entry

    def _describe(self, entry: Entry, program: P, failure: Failure) -> None:
        entry.explanation = self.subject.explain(program, failure)
        entry.script = self.subject.script(program, failure)
