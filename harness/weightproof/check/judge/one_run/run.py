"""One uninterrupted run, as its oracles see it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from weightproof.check.judge.habits import Habits
from weightproof.check.recording import Fact, Recording
from weightproof.state.leaf import Leaf, LeafKind
from weightproof.state.support import FactKind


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

    def of_kind(self, kind: LeafKind) -> list[Leaf]:
        return [leaf for leaf in self.leaves.values() if leaf.kind == kind]

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        """Those of the first rank, by path. Facts are noted there."""
        return {leaf.path: leaf for leaf in self.habits.leaves.values() if not leaf.rank}

    @cached_property
    def weights(self) -> dict[str, Leaf]:
        return {x.path: x for x in self.of_kind("weight") if x.role == "declared" and x.shape}

    @cached_property
    def trainable(self) -> set[str]:
        return {flag.about for flag in self.of_kind("trainable") if flag.value == "True"}

    @cached_property
    def optimized(self) -> dict[str, str]:
        """For each weight that an optimizer has ever held, that optimizer."""
        return {link.about: link.owner for link in self.of_kind("updates")}

    def moves(self, leaf: Leaf) -> list[int]:
        """The readings at which it has changed. Its first appearance is no change."""
        states = self.habits.states
        return [n for n in self.habits.moves.get(leaf.key, ()) if leaf.key in states[n - 1]]

    def named(self, path: str) -> str:
        """With the line that first assigns its variable, if that is known."""
        variable = next((x.variable for x in self.leaves.values() if path in (x.path, x.owner)), "")
        place = self.recording.readings[-1].places.get(variable)
        return f"{path} ({place})" if place else path
