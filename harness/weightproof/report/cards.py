"""What the page says about one finding, beyond what the finding says itself."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from weightproof.report import wording
from weightproof.results.folder import Outcome
from weightproof.results.records import VERIFIED_DIFF, Finding

Standing = Literal["seen", "fixed", "flaky", "unconfirmed"]

REMARKS: dict[Standing, str] = {
    "fixed": "Its witness ran to its end in this run, and passed.",
    "flaky": "It did not fail again in a fresh process, so it does not fail the gate.",
    "unconfirmed": "This run neither reproduced it nor saw its witness pass, so it may still be "
    "there. The replay command tells.",
}
REMEDY = "to mend"
DIFFS = ("repair", "repair first", VERIFIED_DIFF)

_MARKS: dict[Standing, tuple[str, str]] = {
    "seen": ("failing", "fails here"),
    "fixed": ("fixed", "passes now"),
    "flaky": ("flaky", "failed here once"),
    "unconfirmed": ("unconfirmed", "failed here in an earlier run"),
}
_LABELS = {
    "control": "for comparison",
    "twin": "uninterrupted run",
    "check": "found by the check",
    "note": "remark",
}
"""For the labels that only a reader of the manual would understand."""


class TimelineEntry(NamedTuple):
    text: str
    look: str = ""
    """A CSS class, if the step is marked."""
    mark: str = ""


def standing(finding: Finding) -> Standing:
    if finding.status in ("fixed", "flaky"):
        return "fixed" if finding.status == "fixed" else "flaky"
    return "seen" if finding.reproduced else "unconfirmed"


def steps(finding: Finding) -> Iterator[TimelineEntry]:
    """Only what failed in this run is marked as failing."""
    timeline, failing = wording.program(finding)
    look, mark = _MARKS[standing(finding)]
    marks = {len(timeline) if failing is None else failing: (look, mark)}
    if look == "failing" and failing is not None and finding.losing_step is not None:
        marks = {
            finding.losing_step: (look, "state is lost here"),
            failing: ("effect", "shows here"),
        }
    for index, text in enumerate([*timeline, *["end"] * (failing is None and bool(timeline))]):
        yield TimelineEntry(text, *marks.get(index, ()))


def lines(finding: Finding) -> list[tuple[str, str]]:
    """Its details but for the remedy, which has a place of its own. The controls come last."""
    shown = sorted(finding.details, key=lambda line: line[0] in ("twin", "control", "check"))
    return [(_LABELS.get(label, label), text) for label, text in shown if text and label != REMEDY]


def hiding(outcome: Outcome, finding: Finding) -> list[Finding]:
    """The known bugs that it lies behind."""
    evidence = outcome.evidence.get(finding.id)
    names = evidence.witness.behind if evidence else ()
    others = (other for other in outcome.results.findings if other.target == finding.target)
    return (
        [other for other in others if dict(other.details).get("known bug") in names]
        if names
        else []
    )
