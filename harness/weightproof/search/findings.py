"""The findings on one subject, stored or made in this run, and which of them a failure is."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from weightproof.known.baseline import Known, Shipped
from weightproof.known.bugs import Bug, SourceEdit
from weightproof.results.folder import Evidence
from weightproof.results.records import Explanation, Finding, Kind, Status, Witness
from weightproof.search.patterns import Pattern, gist
from weightproof.search.subject import Failure, P, Subject

REPAIR_NOT_USED = "repair not used"


@dataclass
class Entry:
    """One finding while the run is still learning about it."""

    id: str
    status: Status
    kind: Kind
    witness: Witness
    explanation: Explanation
    patterns: list[Pattern]
    """The first is that of the witness."""
    script: str = ""
    reason: str = ""
    """Why it does not fail the gate. It is empty unless the finding is shipped or accepted."""
    bug: Bug | None = None
    repair: Sequence[SourceEdit] = ()
    """While it has one, the repair decides which failures are this bug, and no pattern does."""
    details: dict[str, str] = field(default_factory=dict)
    seconds_to_find: float | None = None
    what_is_wrong: str = ""
    """For a new one, its error, or else the value that is off and by how much."""
    occurrences: int = 0
    consequences: list[Pattern] = field(default_factory=list)
    """What it leads to. Other bugs can lead there too, so these count only where it shows too."""

    @classmethod
    def stored(cls, known: Known) -> "Entry":
        witness, told = known.witness, Explanation(summary=known.summary)
        patterns = [Pattern(symptom, known.summary) for symptom in witness.symptoms]
        entry = cls(known.id, "known", known.kind, witness, told, patterns, reason=known.reason)
        if isinstance(known, Shipped):
            bug = entry.bug = known.bug
            entry.patterns = [Pattern(c.symptom, c.error) for c in bug.cases_on(witness.target)]
            entry.repair = bug.repair_on(witness.target)
            entry.details = {"known bug": bug.name, "the bug": bug.summary, "promise": bug.promise}
            entry.details |= {"reported at": bug.report, "note": bug.remark}
        return entry

    @property
    def name(self) -> str:
        return self.bug.name if self.bug else self.id

    @property
    def is_new(self) -> bool:
        """One that an earlier run found and nobody accepted is stored as known, with no reason."""
        return self.status == "new" or (self.status == "known" and not self.reason)

    def shows_in(self, failure: Failure) -> bool:
        return any(pattern.matches(failure) for pattern in self.patterns)

    def explains(self, failure: Failure, others: Sequence[Failure]) -> bool:
        """`others` are the failures of the same program."""
        follows = any(pattern.matches(failure) for pattern in self.consequences)
        return self.shows_in(failure) or (follows and any(map(self.shows_in, others)))

    def describe(
        self, subject: Subject[P], program: P, failure: Failure, *, verify: bool = False
    ) -> None:
        self.explanation = subject.explain(program, failure)
        self.script = subject.script(program, failure, verify=verify)
        if hidden := self.details.get("hidden by"):
            self.script = f"# This bug is hidden by {hidden}\n{self.script}"

    def lies_behind(self, hiding: Sequence["Entry"]) -> None:
        if names := " and ".join(entry.name for entry in hiding):
            self.details["hidden by"] = f"the known bug {names}. It shows once that is repaired."
            self.details["repair first"] = "".join(e.details.get("repair", "") for e in hiding)

    def give_up_repair(self, why: str) -> None:
        """From now on, the bug is recognised by its symptoms."""
        self.repair, self.details[REPAIR_NOT_USED] = (), why

    def absorb(self, other: "Entry") -> None:
        self.patterns += [pattern for pattern in other.patterns if pattern not in self.patterns]
        self.consequences += other.consequences
        self.occurrences += other.occurrences
        if more := set(other.patterns[0].symptom.needs) - set(other.witness.symptom.needs):
            so_far = self.details.get("also with")
            self.details["also with"] = "; ".join(filter(None, [so_far, ", ".join(sorted(more))]))

    def finding(self, replay: str) -> Finding:
        details = *self.explanation.details, *(item for item in self.details.items() if item[1])
        return Finding(
            **dict(self.explanation, details=details),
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
        variants = tuple(dict.fromkeys(pattern.symptom for pattern in self.patterns[1:]))
        absent = f'"""No script: finding {self.id} did not reproduce in this run."""\n'
        return Evidence(
            self.witness.model_copy(update={"variants": variants}), self.script or absent
        )


class Findings:
    """Shared by all threads that search one subject."""

    def __init__(self, stored: Iterable[Known] = ()) -> None:
        self._lock = threading.Lock()
        self._entries = {known.id: Entry.stored(known) for known in stored}
        self._unreplayed = list(self._entries.values())
        self._notices: list[str] = []

    @property
    def entries(self) -> list[Entry]:
        with self._lock:
            return list(self._entries.values())

    def add(self, entry: Entry) -> Entry:
        """The entry that a failure which no finding matched has become, or become a part of.

        New findings that are special cases of this one become part of it, as they would have if it
        had been found first.
        """
        own = entry.patterns[0]
        with self._lock:
            while (there := self._entries.get(entry.id)) and there.status != "flaky":
                if not (there.reason or there.status == "fixed") and _one_bug(there, entry):
                    there.absorb(entry)
                    return there
                # It has the symptom of another finding, but was shown not to be that one.
                entry.id = own.symptom.id_on(entry.witness.target, there.id, gist(own.error))
                entry.details.setdefault("differs from", _difference(there))
            for other in list(self._entries.values()):
                special = entry.witness.symptom.covers(other.witness.symptom)
                if entry.status == other.status == "new" and special and _one_bug(entry, other):
                    entry.absorb(self._entries.pop(other.id))
            self._entries[entry.id] = entry
            return entry

    def remove(self, entry: Entry, notice: str) -> None:
        with self._lock:
            del self._entries[entry.id]
            self._notices.append(notice)

    def notices(self, target: str) -> list[str]:
        known = [entry for entry in self.entries if entry.status == "known"]
        names = ", ".join(entry.name for entry in known if REPAIR_NOT_USED in entry.details)
        fallback = (
            f"On {target}, the repairs of these known bugs could not be used: {names}. "
            "They are recognised by their symptoms instead, which is less exact."
        )
        return [*self._notices, *([fallback] if names else [])]

    def next_to_replay(self, wanted: Callable[[Entry], bool]) -> Entry | None:
        with self._lock:
            if entry := next(filter(wanted, self._unreplayed), None):
                self._unreplayed.remove(entry)
            return entry

    def match(self, failure: Failure, others: Sequence[Failure] = ()) -> Entry | None:
        return next((e for e in self._told_by_pattern() if e.explains(failure, others)), None)

    def _told_by_pattern(self) -> list[Entry]:
        """Fixed and flaky findings explain nothing, so that they cannot hide a live bug."""
        return [e for e in self.entries if e.status not in ("fixed", "flaky") and not e.repair]


def _one_bug(one: Entry, other: Entry) -> bool:
    """Whether two findings with one symptom agree in the rest."""
    same_error = one.patterns[0].quotes(other.patterns[0].error)
    return same_error and one.witness.behind == other.witness.behind


def _difference(other: Entry) -> str:
    if other.status == "fixed":
        return f"{other.name}, which looked the same, but whose own witness passes now"
    if other.repair:
        return f"{other.name}, which looks the same, but whose repair does not mend this"
    return f"{other.name}, which has another class, option or error"
