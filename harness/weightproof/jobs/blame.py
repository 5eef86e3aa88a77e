"""Which of the things that an interruption changed did the harm.

A correct resume changes plenty: stale gradients, a start step, an iterator. So that none of them
is blamed for standing nearby, a suspect is tried: its loaded value is written into the twin.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from weightproof.jobs.judge import Drift, Judgement
from weightproof.jobs.life import Lineage
from weightproof.jobs.state.names import is_bookkeeping
from weightproof.jobs.twins import Twins

UNEXPLAINED = "later steps"
TRIALS = 4
"""How often a component is tried in a sweep that already has a cause, before it is let off."""


@dataclass(frozen=True)
class Cause:
    component: str
    drifts: Sequence[Drift]
    evidence: Literal["lasts", "tried", "suspected", "none"]

    @property
    def is_certain(self) -> bool:
        return self.evidence in ("lasts", "tried")


class Blame:
    """Remembers its trials, since a sweep meets the same suspects at every cut."""

    def __init__(self) -> None:
        self._guilty: set[str] = set()
        self._acquittals: Counter[str] = Counter()

    def causes(self, judgement: Judgement, twins: Twins | None) -> list[Cause]:
        """At least one. Without `twins`, nothing is tried."""
        assert judgement.harmed
        still_open, harmed = judgement.open, {difference.path for difference in judgement.harm}
        lasting = [drift for path, drift in still_open.items() if path in harmed]
        # An array that each step makes anew differs after any wrong step, through no fault of its.
        firm = [d for d in lasting if d.difference.got or d.difference.leaf.role != "array"]
        spread = bool(harmed - still_open.keys())
        causes = [
            Cause(component, drifts, "lasts")
            for component, drifts in _by_component(firm if spread else lasting).items()
        ]
        named = {cause.component for cause in causes}
        others = [d for d in judgement.drifts.values() if d.difference.leaf.component not in named]
        if spread and twins:
            lineage = judgement.harmed.beat.lineage
            causes += self._try(others, lineage, twins, bool(causes))
            if not causes and not any(lineage):
                # A wrong step count acts at once in a resumed run, which seeks in its data by it,
                # but in the twin only when the next epoch begins.
                causes += self._try(others, (None,) * twins.shape.steps, twins, explained=False)
        tried = [drift.difference.path for drift in others if twins and _can_try(drift)]
        # The items of a container are cleared with its length.
        cleared = tuple(f"{path.removeprefix('len(').removesuffix(')')}." for path in tried)
        untried = [
            drift
            for drift in others
            if drift.difference.path not in tried
            and not f"{drift.difference.path}.".startswith(cleared)
        ]
        return causes or [_likeliest(untried)]

    def _try(
        self, drifts: Sequence[Drift], lineage: Lineage, twins: Twins, explained: bool
    ) -> list[Cause]:
        def do_harm(group: Iterable[Drift]) -> bool:
            spoiling: dict[int, dict[str, str]] = defaultdict(dict)
            for drift in group:
                path, got, _ = drift.difference
                spoiling[len(drift.moment.beat.lineage)][path] = got.value if got else "None"
            return twins.is_harmed_by(spoiling, lineage)

        suspects = _by_component(filter(_can_try, drifts))
        explained |= bool(self._guilty & suspects.keys())
        new = {
            component: group
            for component, group in suspects.items()
            if component not in self._guilty
            and not (explained and self._acquittals[component] >= TRIALS)
        }
        # Together first: two counters can differ in ways that cancel, and mostly all are innocent.
        if new and do_harm(drift for group in new.values() for drift in group):
            self._guilty |= {name for name in new if len(new) == 1 or do_harm(new[name])}
        self._acquittals.update(new.keys() - self._guilty)
        return [Cause(name, suspects[name], "tried") for name in suspects if name in self._guilty]


def _can_try(drift: Drift) -> bool:
    _, got, expected = drift.difference
    if expected is None or not expected.spoilable:
        return False
    return bool(expected.layout) or (got is not None and not got.layout)


def _likeliest(drifts: Sequence[Drift]) -> Cause:
    """Among what cannot be tried: state before plain values, and never a log."""

    def rank(drift: Drift) -> tuple[object, ...]:
        path, got, expected = drift.difference
        role = "array" if path.startswith("memory(") else drift.difference.leaf.role
        return role == "other", expected is None, drift.erased, got is None, role != "training"

    plausible = [
        drift
        for drift in drifts
        if not any(map(is_bookkeeping, drift.difference.path.split(".")))
        and (drift.difference.expected or drift.difference.leaf.role == "training")
    ]
    for component, group in _by_component(sorted(plausible, key=rank)).items():
        return Cause(component, group, "suspected")
    return Cause(UNEXPLAINED, (), "none")


def _by_component(drifts: Iterable[Drift]) -> dict[str, list[Drift]]:
    groups = defaultdict(list)
    for drift in drifts:
        groups[drift.difference.leaf.component].append(drift)
    return dict(groups)
