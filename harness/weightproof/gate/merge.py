"""Several outcomes as one: the shards of a night, or the searches of a pytest session."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from weightproof.results.folder import Evidence, Outcome
from weightproof.results.records import (
    Canary,
    CodeCoverage,
    Finding,
    Results,
    TargetResult,
    summed_resharding,
    summed_survival,
)


def combine(parts: Sequence[Outcome]) -> Outcome:
    runs = [part.results for part in parts]
    targets = defaultdict(list)
    for run in runs:
        for target in run.targets:
            targets[target.name].append(target)
    findings, evidence = _findings(parts)
    canaries = [run.canary for run in runs if run.canary]
    listed = {finding.id for finding in findings}
    results = Results(
        started=min(run.started for run in runs),
        seconds=max(run.seconds for run in runs),
        seed=runs[0].seed,
        profile=runs[0].profile,
        targets=tuple(map(_target, targets.values())),
        findings=findings,
        errors=_distinct(run.errors for run in runs),
        notices=_distinct(run.notices for run in runs),
        canary=Canary(
            caught=all(canary.caught for canary in canaries),
            programs=max(canary.programs for canary in canaries),
        )
        if canaries
        else None,
        earlier=max((run.earlier for run in runs), key=len),
        changes=tuple(dict.fromkeys(change for run in runs for change in run.changes)),
        unseen=tuple({f.id: f for run in runs for f in run.unseen if f.id not in listed}.values()),
        left_out=tuple(n for n in _distinct(run.left_out for run in runs) if n not in targets),
    )
    return Outcome(results, evidence)


def _findings(parts: Sequence[Outcome]) -> tuple[tuple[Finding, ...], dict[str, Evidence]]:
    """List each finding once, with its most serious status and its shortest witness."""
    sightings = [(f, part.evidence.get(f.id)) for part in parts for f in part.results.findings]
    kept: dict[str, Finding] = {}
    evidence: dict[str, Evidence] = {}
    occurrences: Counter[str] = Counter()
    for finding, proof in sorted(sightings, key=lambda sighting: _rank(*sighting)):
        id = finding.id
        if id not in kept and finding.status == "new" and proof:
            id = next((i for i, e in evidence.items() if kept[i].fails and _covers(e, proof)), id)
        if id not in kept:
            kept[id] = finding
            evidence |= {id: proof} if proof else {}
        occurrences[id] += finding.occurrences
    return tuple(
        f.model_copy(update={"occurrences": occurrences[f.id]}) for f in kept.values()
    ), evidence


def _rank(finding: Finding, proof: Evidence | None) -> tuple[int, ...]:
    """A run that saw the bug comes first, then one that saw it fixed, then one that never tried."""
    order = ("regressed", "new", "known", "flaky", "fixed")
    looked = finding.reproduced or finding.status == "fixed"
    needs = len(proof.witness.symptom.needs) if proof else 0
    return not looked, order.index(finding.status), proof is None, needs, len(finding.timeline)


def _covers(general: Evidence, special: Evidence) -> bool:
    """Whether a single search would have counted `special` as a case of `general`."""
    one, other = general.witness, special.witness
    return one.target == other.target and any(s.covers(other.symptom) for s in one.symptoms)


def _target(parts: Sequence[TargetResult]) -> TargetResult:
    ran = [part for part in parts if not part.skipped] or parts
    checks = _sum(part.checks for part in ran)
    suppressed = sum(part.suppressed for part in ran)
    return TargetResult(
        name=ran[0].name,
        versions=next((part.versions for part in ran if part.versions), {}),
        programs=sum(part.programs for part in ran),
        operations=_sum(part.operations for part in ran),
        checks=checks,
        named_checks=_sum(part.named_checks for part in ran),
        errors=_distinct(part.errors for part in ran),
        skipped=ran[0].skipped,
        suppressed=suppressed,
        suppressed_share=round(suppressed / max(1, sum(checks.values()) + suppressed), 4),
        seconds=round(sum(part.seconds for part in ran), 1),
        survival=summed_survival(row for part in ran for row in part.survival),
        models=tuple(sorted({name for part in ran for name in part.models})),
        resharding=summed_resharding(row for part in ran for row in part.resharding),
        not_checked=tuple(_gaps(ran)),
        compared=_distinct(part.compared for part in ran),
        notes=_distinct(part.notes for part in ran),
        grid=next((part.grid for part in ran if part.grid), None),
        saves=next((part.saves for part in ran if part.saves), ()),
        code=_best_coverage(row for part in ran for row in part.code),
    )


def _gaps(parts: Sequence[TargetResult]) -> Iterator[str]:
    """Gaps are stored as text and cannot be combined, so list those of the largest shard."""
    for gap in max(parts, key=lambda part: part.programs).not_checked:
        everywhere = all(gap in part.not_checked for part in parts)
        yield gap if everywhere else f"{gap} (In the largest of {len(parts)} shards.)"


def _best_coverage(rows: Iterable[CodeCoverage]) -> tuple[CodeCoverage, ...]:
    """Shards store counts of lines, not the lines, so each file gets the highest count."""
    return tuple({row.file: row for row in sorted(rows, key=lambda row: row.reached)}.values())


def _sum(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)  # Unlike +, this keeps the zeros that mean "not exercised".
    return dict(total)


def _distinct(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for group in groups for text in group))
