"""One run as its oracles see it, and what they say of it."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from weightproof.check.judge.habits import Habits
from weightproof.check.recording import Fact, Recording
from weightproof.results.records import Kind
from weightproof.state.leaf import Leaf
from weightproof.state.support import FactKind


class Breach(NamedTuple):
    component: str
    step: int
    """The first step that it affects."""
    label: str
    what: str
    remedy: str
    keys: Set[str] = frozenset()
    """The leaves that it makes wrong. A restart that gets these wrong shows nothing new."""
    if_used: Sequence[Leaf] = ()
    """It counts only if an experiment shows that training depends on these."""
    kind: Kind = "defect"


@dataclass
class Run:
    recording: Recording
    habits: Habits

    def facts(self, kind: FactKind) -> Iterator[tuple[int, Fact]]:
        """Each with the number of steps that had been taken when it was next read."""
        readings = enumerate(self.recording.readings)
        return ((n, fact) for n, reading in readings for fact in reading.facts if fact.kind == kind)

    def paths(self, kind: FactKind) -> set[str]:
        return {path for _, fact in self.facts(kind) for path in fact.paths}

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        """Those of the first rank, by path. Facts are noted there."""
        return {leaf.path: leaf for leaf in self.habits.leaves.values() if not leaf.rank}

    @cached_property
    def weights(self) -> dict[str, Leaf]:
        leaves = self.leaves.items()
        return {p: x for p, x in leaves if (x.kind, x.role) == ("weight", "declared") and x.shape}

    @cached_property
    def optimized(self) -> dict[str, str]:
        """For each weight that an optimizer has ever held, that optimizer."""
        return {leaf.about: leaf.owner for leaf in self.leaves.values() if leaf.kind == "updates"}

    def moves(self, leaf: Leaf) -> list[int]:
        """Its first appearance is no change."""
        return [
            n for n in self.habits.moves.get(leaf.key, ()) if leaf.key in self.habits.states[n - 1]
        ]

    def named(self, path: str) -> str:
        """With the line that first assigns its variable, if that is known."""
        variable = next((x.variable for x in self.leaves.values() if path in (x.path, x.owner)), "")
        place = self.recording.readings[-1].places.get(variable)
        return f"{path} ({place})" if place else path


def some(leaves: Iterable[Leaf]) -> str:
    first, *others = dict.fromkeys(leaf.path.removesuffix("._raw_value") for leaf in leaves)
    return first + (
        f" and {len(others)} more" if len(others) > 1 else "".join(f" and {x}" for x in others)
    )


def by_owner(leaves: Iterable[Leaf]) -> dict[str, list[Leaf]]:
    groups: dict[str, list[Leaf]] = {}
    for leaf in leaves:
        groups.setdefault(leaf.owner or leaf.component, []).append(leaf)
    return groups
