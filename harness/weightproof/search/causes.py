"""Listing under one new finding the others that may be nothing but further signs of it.

They keep no witness, and accepting the one excuses none of them. So if one has a cause of its own,
it is reported as soon as the first is mended or accepted.
"""

from collections.abc import Sequence
from dataclasses import replace

from weightproof.results.records import BEHAVIOUR
from weightproof.search.findings import Entry

IN_EVERY_RUN = {"set_weights", "train", "save", "load", "optimizer.slots"}
"""A fault that needs no more than these spoils nearly any other program too."""


def one_for_each_cause(entries: Sequence[Entry]) -> list[Entry]:
    signs: dict[str, list[Entry]] = {}
    causes: list[Entry] = []
    for entry in sorted(filter(_can_be_joined, entries), key=_plainest_first):
        if cause := next((one for one in causes if _may_cause(one, entry)), None):
            signs.setdefault(cause.id, []).append(entry)
        else:
            causes.append(entry)
    joined = {sign.id for some in signs.values() for sign in some}
    return [_with(entry, signs.get(entry.id, [])) for entry in entries if entry.id not in joined]


def _can_be_joined(entry: Entry) -> bool:
    """A change of behaviour may be meant, and then all of it has to be accepted."""
    witness = entry.witness
    is_a_fault = witness.subject == "target" and witness.symptom.oracle != BEHAVIOUR
    return entry.status == "new" and is_a_fault


def _needs(entry: Entry) -> set[str]:
    return {need for need in entry.patterns[0].symptom.needs if not need.startswith("at ")}


def _plainest_first(entry: Entry) -> tuple[int, int]:
    return len(_needs(entry) - IN_EVERY_RUN), len(_needs(entry))


def _may_cause(cause: Entry, other: Entry) -> bool:
    one, two = cause.witness.symptom, other.witness.symptom
    is_alike = (one.oracle, one.component) == (two.oracle, two.component)
    is_everywhere = _needs(cause) <= IN_EVERY_RUN
    says_the_same = bool(cause.what_is_wrong) and cause.what_is_wrong == other.what_is_wrong
    return says_the_same or (is_everywhere and (is_alike or "usage" in two.needs))


def _with(entry: Entry, signs: Sequence[Entry]) -> Entry:
    told = "\n".join(sign.explanation.summary for sign in signs)
    return replace(entry, details={**entry.details, "may also cause": told}) if signs else entry
