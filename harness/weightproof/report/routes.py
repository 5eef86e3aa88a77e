"""What survives which route: the counts from generated programs, together with the findings."""

from collections import defaultdict
from dataclasses import dataclass, field

from weightproof.results.records import Finding, Results, Survival, TargetResult

COMPONENTS = {
    "weight": "weights",
    "trainable": "which weights train",
    "slot": "optimizer slots",
    "ema": "averages",
    "accumulator": "accumulated gradients",
    "counter": "step counters",
    "rate": "learning rate",
    "scale": "loss scale",
    "rng": "random state",
}
CRASHES, OTHER = "crashes", "other failures"


@dataclass
class RouteCell:
    measured: list[Survival] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class RouteTable:
    columns: list[str]
    rows: dict[str, dict[str, RouteCell]]
    """By route, then by column."""

    @property
    def measurable(self) -> list[str]:
        return [column for column in self.columns if column not in (CRASHES, OTHER)]

    @property
    def excuses(self) -> list[str]:
        """What the documentation says about each loss that is not promised otherwise."""
        counts = (c for row in self.rows.values() for cell in row.values() for c in cell.measured)
        return list(dict.fromkeys(count.excuse for count in counts if count.lost and count.excuse))

    @property
    def findings(self) -> list[Finding]:
        return [f for row in self.rows.values() for cell in row.values() for f in cell.findings]


def tables(results: Results) -> dict[str, RouteTable]:
    """By target, with the frameworks before the reference."""
    targets = sorted(results.targets, key=lambda target: target.name == "reference")
    found = {target.name: _table(results, target) for target in targets}
    return {name: table for name, table in found.items() if table.rows}


def _table(results: Results, target: TargetResult) -> RouteTable:
    """Witnesses are not among the counted programs, and a load that crashes is never counted."""
    rows: dict[str, dict[str, RouteCell]] = defaultdict(lambda: defaultdict(RouteCell))
    live = [f for f in results.findings if f.target == target.name and f.status != "fixed"]
    for count in (count for count in target.survival if count.kept or count.lost):
        cell = rows[count.route][COMPONENTS.get(count.component, count.component)]
        cell.measured.append(count)
        cell.findings += [finding for finding in live if finding.id in count.findings]
    for finding in (finding for finding in live if finding.route):
        if finding not in (there := rows[finding.route][_column(finding)].findings):
            there.append(finding)
    used = {column for row in rows.values() for column in row}
    usual = [CRASHES, *COMPONENTS.values(), OTHER]
    columns = [*(column for column in usual if column in used), *sorted(used.difference(usual))]
    return RouteTable(columns, dict(sorted(rows.items())))


def _column(finding: Finding) -> str:
    """A wrong step after a load shows in the weights, although the route may have kept them."""
    by_oracle = {"no-crash": CRASHES, "training-step": OTHER}
    return by_oracle.get(finding.oracle) or COMPONENTS.get(finding.component, OTHER)
