"""Running stored witnesses again: one that a user names, or all at the start of a search."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic

from weightproof.errors import BadInput, HarnessFault, RepairDoesNotApply, Unavailable
from weightproof.known import bugs
from weightproof.results import files
from weightproof.results.records import BEHAVIOUR, Witness
from weightproof.search.attribution import Repairs
from weightproof.search.findings import REPAIR_NOT_USED, Entry
from weightproof.search.patterns import classes_in, seen_again
from weightproof.search.subject import Examination, Failure, P, Subject


@dataclass(frozen=True)
class Replay(Generic[P]):
    program: P
    failure: Failure | None
    """The witness's own failure, if it is still there."""
    others: list[Failure]


def replay(subject: Subject[P], witness: Witness, source: str = "The witness") -> Replay[P]:
    """Raises `Unavailable` if the program does not get far enough to tell."""
    program = files.validate(witness.program, subject.program_type, f"{source} has a bad program")
    subject.start()
    edits: list[bugs.SourceEdit] = []
    for bug in (bug for bug in bugs.shipped() if bug.name in witness.behind):
        try:
            subject.try_repair(bug.repair_on(subject.name), beside=edits)
        except RepairDoesNotApply:
            continue  # This release may have mended that bug itself.
        edits += bug.repair_on(subject.name)
    with subject.repaired(edits):
        examination = subject.examine(program)
    symptoms = {(s.oracle, s.component) for s in witness.symptoms}
    # Another release or backend may crash in another place, or lose something else first.
    alike = [f for f in examination.failures if f.oracle == witness.symptom.oracle]
    exact = [f for f in examination.failures if (f.oracle, f.component) in symptoms]
    failure = next(
        iter(exact or [f for f in alike if f.oracle in ("no-crash", "resume", BEHAVIOUR)]), None
    )
    if failure is None and (examination.checks_skipped or not any(examination.checks.values())):
        causes = [subject.explain(program, other).summary for other in examination.failures]
        raise Unavailable(f"The program did not run to its end here. {' '.join(causes)}".strip())
    return Replay(program, failure, [f for f in examination.failures if f is not failure])


class StoredFindings(Generic[P]):
    """Settles whether each shipped, accepted or earlier finding is still there."""

    def __init__(self, repairs: Repairs[P], versions: Mapping[str, str]) -> None:
        self._repairs, self._subject, self._findings = repairs, repairs.subject, repairs.findings
        self._tested_release = bugs.tested_on(versions)

    def prepare(self) -> None:
        self._repairs.prepare()
        for stored in self._findings.entries:
            self._narrow(stored)

    def is_in_doubt(self, entry: Entry) -> bool:
        """A shipped bug is certain to be in the release on which it was recorded."""
        return not (entry.bug and self._tested_release) or REPAIR_NOT_USED in entry.details

    def replay(self, until: float, wanted: Callable[[Entry], bool]) -> Iterator[P]:
        """Yields the witnesses of shipped bugs that now fail in another way, to be looked into."""
        while time.monotonic() < until and (entry := self._findings.next_to_replay(wanted)):
            try:
                yield from self._settle(entry)
            except (BadInput, HarnessFault):
                continue  # It cannot run here, which says nothing about whether it is fixed.

    def _program(self, entry: Entry, witness: Witness) -> P:
        return files.validate(witness.program, self._subject.program_type, entry.id)

    def _narrow(self, entry: Entry) -> None:
        """A stored symptom may leave out the class and the option, which its program still has."""
        if entry.bug:
            return
        try:
            features = self._subject.features(self._program(entry, entry.witness))
        except BadInput:
            return
        entry.patterns = [
            p if classes_in(p.symptom.needs) else p.needing(classes_in(features))
            for p in entry.patterns
        ]

    def _settle(self, entry: Entry) -> Iterator[P]:
        cases = entry.bug.cases_on(entry.witness.target) if entry.bug else []
        passed = True
        for witness in [case.witness for case in cases] or [entry.witness]:
            program = self._program(entry, witness)
            if not self._subject.concerns(program):
                return
            others = [other for other in self._repairs.usable if other is not entry]
            behind = [other for other in others if other.name in witness.behind]
            # Another known bug may be in the way, so a witness that fails otherwise runs twice.
            for repaired in [behind, others][: 1 + (others != behind)]:
                with self._repairs.applied(repaired):
                    examination = self._subject.examine(program)
                    candidates = (*examination.failures, *examination.repeats)
                    if failure := next(filter(entry.shows_in, candidates), None):
                        entry.lies_behind(behind)
                        entry.describe(self._subject, program, failure)
                if failure:
                    self._compare_with_repairs(entry, program, failure)
                    return
                if not examination.failures:
                    break
            if not self._passes(witness, examination):
                passed = False
                yield from [program] if entry.bug and examination.failures else []
        entry.status = "fixed" if passed else entry.status

    def _passes(self, witness: Witness, examination: Examination) -> bool:
        """It ran to its end, its oracle looked, and only other findings showed, if any."""
        unexplained = [f for f in examination.failures if not self._findings.match(f)]
        looked = examination.checks.get(witness.symptom.oracle)
        return bool(looked) and not (examination.checks_skipped or unexplained)

    def _compare_with_repairs(self, entry: Entry, program: P, failure: Failure) -> None:
        untested = entry.repair and not self._tested_release
        unaccepted = not entry.reason and self._repairs.usable
        if not (untested or unaccepted):
            return
        with self._repairs.applied(self._repairs.usable):
            repaired = self._subject.examine(program)
        if untested and seen_again(failure, repaired):
            entry.give_up_repair("it has no effect on this release")
        elif unaccepted and repaired.checks and not repaired.failures:
            notice = f"Finding {entry.id} of an earlier run is a known bug: a repair mends it."
            self._findings.remove(entry, notice)
