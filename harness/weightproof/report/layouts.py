"""Which layouts were saved, and into which they were loaded."""

from collections import defaultdict
from dataclasses import dataclass, field

from weightproof.results.records import Finding, Resharding, Results, TargetResult

NAMES = {
    "data": "replicated",
    "zero": "ZeRO",
    "fsdp": "FSDP",
    "hsdp": "HSDP",
    "tp": "tensor parallel",
    "fsdp_tp": "FSDP and tensor parallel",
}


@dataclass
class LayoutCell:
    counted: Resharding | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class LayoutTable:
    saved: list[str]
    loaded: list[str]
    cells: dict[tuple[str, ...], LayoutCell]

    @staticmethod
    def title(placement: str) -> tuple[str, str]:
        """The layout's usual name, and its number of ranks."""
        layout, _, ranks = placement.partition(" ")
        return NAMES.get(layout, layout), ranks


def tables(results: Results) -> dict[str, LayoutTable]:
    """By target. One that never left a single device has none."""
    found = {target.name: _cells(results, target) for target in results.targets}
    return {
        name: LayoutTable(sorted({a for a, _ in cells}), sorted({b for _, b in cells}), cells)
        for name, cells in found.items()
        if any(set(pair) != {"data 1"} for pair in cells)
    }


def _cells(results: Results, target: TargetResult) -> dict[tuple[str, ...], LayoutCell]:
    """Stored witnesses are not among the counted programs, and a load that raises is not either."""
    cells: dict[tuple[str, ...], LayoutCell] = defaultdict(LayoutCell)
    live = [f for f in results.findings if f.target == target.name and f.status != "fixed"]
    for row in target.resharding:
        cells[row.saved, row.loaded] = LayoutCell(row, [f for f in live if f.id in row.findings])
    for finding in (finding for finding in live if finding.layouts):
        if finding not in (there := cells[finding.layouts].findings):
            there.append(finding)
    return dict(cells)
