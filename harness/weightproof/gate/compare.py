"""What a run means in the light of accepted findings and of the runs before it."""

from collections.abc import Iterator, Mapping, Sequence

from weightproof.gate.history import WINDOW
from weightproof.known.baseline import Known, Shipped
from weightproof.results.records import Change, Finding, Results, Status


def compare(
    results: Results, earlier: Sequence[Results], accepted: Mapping[str, Known] | None = None
) -> Results:
    """Settle statuses, and say since when and what changed. `earlier` is oldest first.

    The search calls everything that it was given "known", also the findings that are only being
    watched; `accepted` tells them apart. Without it, the statuses have been settled once, and
    change only where a run that knew no history has a finding that was fixed before.
    """
    changes = tuple(_changes(results, earlier))
    last = {
        f.id: f.model_copy(update={"since": f.since or r.started})
        for r in earlier
        for f in r.findings
    }
    findings = []
    for finding in results.findings:
        before = last.get(finding.id)
        status = _status(finding, before, accepted)
        update: dict[str, object] = {"status": status, "was": before and before.status}
        if before and before.status == status:
            update |= {"since": before.since, "changes": before.changes}
        else:
            own = tuple(change for change in changes if change.target == finding.target)
            update |= {"since": results.started, "changes": own}
        if before and not finding.reproduced:  # Only an earlier run can say what it looked like.
            finding = before.model_copy(
                update=finding.model_dump(include={"replay", "reason", "reproduced", "occurrences"})
            )
        if isinstance(known := (accepted or {}).get(finding.id), Shipped):
            update["details"] = _with_bug(finding, known)
        findings.append(finding.model_copy(update=update))

    listed, ran = {f.id for f in findings}, {t.name for t in results.targets if t.programs}
    failed = earlier[-1].failures if earlier else []
    trend = [*earlier[0].earlier, *(run.digest for run in earlier)] if earlier else []
    return results.model_copy(
        update={
            "findings": tuple(findings),
            "changes": changes,
            "unseen": tuple(f for f in failed if f.id not in listed and f.target in ran),
            "earlier": tuple(trend[-(WINDOW - 1) :]),
        }
    )


def _with_bug(finding: Finding, known: Shipped) -> tuple[tuple[str, str], ...]:
    """Its details, with what the bug's record says in general."""
    lines = [("the bug", known.bug.summary), ("promise", known.bug.promise)]
    kept = [line for line in finding.details if line[0] not in dict(lines)]
    return (*(line for line in lines if line[1] != finding.summary), *kept)


def _status(
    finding: Finding, before: Finding | None, accepted: Mapping[str, Known] | None
) -> Status:
    if finding.status in ("fixed", "flaky", "regressed"):
        return finding.status
    if accepted is None:
        came_back = before and before.status == "fixed" and finding.reproduced
        return "regressed" if came_back and finding.was is None else finding.status
    known = accepted.get(finding.id)
    if before and known and known.accepted and before.since and known.accepted > before.since:
        before = None  # Somebody has looked at it since, and their word counts.
    was = before.status if before else None
    if was == "fixed" or (known and known.fixed):
        return "regressed" if finding.reproduced else "fixed"
    if was == "regressed":
        return "regressed"
    return finding.status if known else "new"


def _changes(results: Results, earlier: Sequence[Results]) -> Iterator[Change]:
    """Against the last run in which each target started."""
    last = {t.name: t.versions for run in earlier for t in run.targets if t.versions}
    for target in results.targets:
        if not (target.versions and target.name in last):
            continue
        for package in sorted({*target.versions, *last[target.name]}):
            before, after = last[target.name].get(package, ""), target.versions.get(package, "")
            if before != after:
                yield Change(target=target.name, package=package, before=before, after=after)
