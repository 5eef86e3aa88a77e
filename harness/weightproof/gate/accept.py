"""Turning the findings of a run into known ones."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from weightproof.errors import BadInput, unknown
from weightproof.known.baseline import Known
from weightproof.results import folder
from weightproof.results.records import Finding


def accepted(ids: Sequence[str], reason: str, out: Path) -> list[Known]:
    """The records to store. Any mistake raises before one of them is written."""
    if not reason.strip(" .\t\r\n"):
        raise BadInput("--reason must say why this should not fail the gate, such as a bug's URL.")
    findings = folder.load_results(out).findings
    chosen = {finding.id: finding for finding in (_find(id, findings, out) for id in ids)}
    return [
        Known(
            id=id,
            kind=finding.kind,
            summary=finding.summary,
            reason=reason.strip(),
            accepted=datetime.now(UTC),
            fixed=finding.status == "fixed",
            witness=folder.load_witness(out, id),
        )
        for id, finding in chosen.items()
    ]


def _find(id: str, findings: Sequence[Finding], out: Path) -> Finding:
    """By its id, the start of it, or the path of its witness."""
    start = Path(id.strip()).stem.lower()
    matching = [f for f in findings if len(start) >= 4 and f.id.startswith(start)]
    if not matching:
        ids = [finding.id for finding in findings]
        raise BadInput(
            f"{unknown('finding', id, ids)} These are from {out}; --out names another run."
        )
    if len(matching) > 1:
        raise BadInput(f"{id!r} could be {' or '.join(finding.id for finding in matching)}.")
    if matching[0].status == "flaky":
        raise BadInput(f"Finding {id} is flaky: it does not fail the gate, and cannot be replayed.")
    return matching[0]
