"""Which known bug a failure is, told by repairing the framework and running the program again."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic

from weightproof.errors import RepairDoesNotApply
from weightproof.known.bugs import SourceEdit
from weightproof.search.findings import Entry, Findings
from weightproof.search.patterns import seen_again
from weightproof.search.subject import Failure, P, Subject


@dataclass
class Repairs(Generic[P]):
    """The repairs of the known bugs on one subject."""

    subject: Subject[P]
    findings: Findings

    @property
    def usable(self) -> list[Entry]:
        """A bug that was fixed has nothing left to repair, so whatever looks like it is new."""
        return [e for e in self.findings.entries if e.repair and e.status == "known"]

    def applied(self, entries: Sequence[Entry]) -> AbstractContextManager[None]:
        return self.subject.repaired([edit for entry in entries for edit in entry.repair])

    def prepare(self) -> None:
        """Try each repair on the installed release, on top of those before it."""
        edits: list[SourceEdit] = []
        for entry in self.usable:
            try:
                entry.details |= self.subject.try_repair(entry.repair, beside=edits)
                edits += entry.repair
            except RepairDoesNotApply as error:
                entry.give_up_repair(f"it does not apply to this release: {error}")

    def curing(self, program: P, failure: Failure, *, experiment: bool) -> list[Entry]:
        """The bugs whose repairs make a failure go away, given that all together do.

        It is empty if the failure also goes away with no repair. A bug that an earlier experiment
        found is taken on its symptoms alone, since only the count of its occurrences is at stake.
        """
        ranked = self._likeliest_first(failure)
        expected = ranked[0].shows_in(failure)
        if not experiment or (expected and ranked[0].occurrences):
            return ranked[:1]
        program = self.subject.up_to(program, failure)

        def cured(entries: Sequence[Entry]) -> bool:
            return not self._shows(program, failure, entries)

        return [] if not expected and cured([]) else _needed(ranked, cured)

    def revealing(self, program: P, failure: Failure, on_stock: Sequence[Failure]) -> list[Entry]:
        """The bugs whose repairs a failure needs in order to show, given that it needs some."""
        ranked = self._likeliest_first([*on_stock, failure][0])
        return _needed(ranked, lambda entries: self._shows(program, failure, entries))

    def _shows(self, program: P, failure: Failure, entries: Sequence[Entry]) -> bool:
        with self.applied(entries):
            return seen_again(failure, self.subject.reexamine(program, failure)) is not None

    def _likeliest_first(self, failure: Failure) -> list[Entry]:
        def distance(entry: Entry) -> tuple[bool, int, bool, int]:
            return min(
                (
                    not pattern.matches(failure),
                    len(pattern.lacking(failure.features)),
                    pattern.symptom.component != failure.component,
                    -len(pattern.symptom.needs),
                )
                for pattern in entry.patterns
            )

        return sorted(self.usable, key=distance)


def _needed(ranked: list[Entry], enough: Callable[[list[Entry]], bool]) -> list[Entry]:
    """A few of `ranked` that are `enough`, where all of them are and none is not."""
    needed: list[Entry] = []

    def with_the_first(count: int) -> bool:
        return enough([*needed, *ranked[:count]])

    while ranked:
        count = (
            1 if with_the_first(1) else bisect_left(range(len(ranked)), True, 2, key=with_the_first)
        )
        *ranked, last = ranked[:count]
        needed.append(last)
        if ranked and enough(needed):
            break
    return needed
