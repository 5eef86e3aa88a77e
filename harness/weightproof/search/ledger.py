"""The findings on one subject, stored or made in this run, and which of them a failure is."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from weightproof.known.baseline import Known
from weightproof.results.folder import Evidence
from weightproof.results.records import Explanation, Finding, Kind, Status, Symptom, Witness
from weightproof.search.subject import Failure

STEERING = 0.8
"""The share of programs left out among those that are certain to show a finding again."""


def symptom_of(failure: Failure) -> Symptom:
    needs = tuple(sorted(failure.features - failure.incidental))
    return Symptom(oracle=failure.oracle, component=failure.component, needs=needs)


def matches(symptom: Symptom, failure: Failure) -> bool:
    alike = (symptom.oracle, symptom.component) == (failure.oracle, failure.component)
    return alike and failure.features.issuperset(symptom.needs)


@dataclass
class Entry:
    """One finding while the run is still learning about it."""

    id: str
    status: Status
    kind: Kind
    witness: Witness
    explanation: Explanation
    script: str = ""
    reason: str = ""
    seconds_to_find: float | None = None
    occurrences: int = 0
    chances: int = 0
    """Generated programs that had every feature it needs."""
    variants: list[Symptom] = field(default_factory=list)
    consequences: list[Symptom] = field(default_factory=list)
    """What it leads to. Other bugs can lead there too, so these count only in its company."""

    @property
    def symptoms(self) -> list[Symptom]:
        return [*self.witness.symptoms, *self.variants]

    def shows_in(self, failure: Failure) -> bool:
        return any(matches(symptom, failure) for symptom in self.symptoms)

    def explains(self, failure: Failure, company: Sequence[Failure]) -> bool:
        follows = any(matches(symptom, failure) for symptom in self.consequences)
        return self.shows_in(failure) or (follows and any(map(self.shows_in, company)))

    def absorb(self, other: "Entry") -> None:
        self.variants += other.variants
        self.consequences += other.consequences
        self.occurrences += other.occurrences

    def finding(self, replay: str) -> Finding:
        return Finding(
            **dict(self.explanation),
            id=self.id,
            target=self.witness.target,
            oracle=self.witness.symptom.oracle,
            component=self.witness.symptom.component,
            status=self.status,
            kind=self.kind,
            witness=f"findings/{self.id}.json",
            script=f"findings/{self.id}.py",
            replay=replay,
            occurrences=self.occurrences,
            seconds_to_find=self.seconds_to_find,
            reason=self.reason,
            reproduced=bool(self.script or self.occurrences),
        )

    def evidence(self) -> Evidence:
        witness = self.witness.model_copy(update={"variants": tuple(self.symptoms[1:])})
        absent = f'"""No script: finding {self.id} did not reproduce in this run."""\n'
        return Evidence(witness, self.script or absent)


class Ledger:
    """Shared by all threads that search one subject."""

    def __init__(self, stored: Iterable[Known] = ()) -> None:
        self._lock = threading.Lock()
        self._entries = {
            k.id: Entry(
                k.id, "known", k.kind, k.witness, Explanation(summary=k.summary), reason=k.reason
            )
            for k in stored
        }
        self._unreplayed = list(self._entries.values())

    @property
    def entries(self) -> list[Entry]:
        with self._lock:
            return list(self._entries.values())

    def add(self, entry: Entry) -> Entry:
        """A finding that is already there stays, unless it was only flaky.

        New findings that are special cases of this one become part of it, as they would have if it
        had been found first.
        """
        with self._lock:
            there = self._entries.get(entry.id)
            if there is None or there.status == "flaky":
                self._entries[entry.id] = entry
            kept = self._entries[entry.id]
            for other in list(self._entries.values()):
                both_new = other is not kept and kept.status == other.status == "new"
                if both_new and kept.witness.symptom.covers(other.witness.symptom):
                    kept.absorb(self._entries.pop(other.id))
            return kept

    def next_to_replay(self) -> Entry | None:
        with self._lock:
            return self._unreplayed.pop(0) if self._unreplayed else None

    def match(self, failure: Failure, company: Sequence[Failure] = ()) -> Entry | None:
        """Fixed and flaky findings explain nothing, so that they cannot hide a live bug."""
        return next((entry for entry in self._live() if entry.explains(failure, company)), None)

    def within_reach(self, features: frozenset[str]) -> list[Entry]:
        """The findings that a program with these features could show again."""
        return [
            entry
            for entry in self._live()
            if any(s.needs and features.issuperset(s.needs) for s in entry.symptoms)
        ]

    def avoidance(self, features: frozenset[str]) -> float:
        """How likely a program is to be left out: by how often its like hit a finding so far."""
        # A stored finding has its witness for one hit, so a short run need not learn it anew.
        rates = [max(1, e.occurrences) / (e.chances + 1) for e in self.within_reach(features)]
        return STEERING * min(1.0, max(rates, default=0.0))

    def _live(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status not in ("fixed", "flaky")]
