"""Experiments that change something in an uninterrupted run, to see what depends on it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from weightproof.check.examine.control import Control, Overrides
from weightproof.check.judge import blame
from weightproof.check.judge.compare import Difference
from weightproof.check.judge.harm import StateChange, harm_between_runs
from weightproof.check.program import Trajectory
from weightproof.check.start import Override
from weightproof.state.leaf import Leaf

TRIALS = 4
"""How often a component must prove harmless before a sweep that has a cause stops trying it."""
UNBEATABLE = 1e30

Suspects = Mapping[str, Sequence[StateChange]]


class Trials:
    """It remembers what they have shown, since a sweep meets the same suspects at every cut."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._effects: dict[tuple[str, Trajectory], list[Difference] | None] = {}
        self._confirmed: dict[str, list[Difference]] = {}
        self._times_harmless: Counter[str] = Counter()

    def decisive(self, leaves: Iterable[Leaf], trajectory: Trajectory = ()) -> set[str]:
        """Those of the leaves that are generators, or best scores, on which something depends.

        Often nothing does: a DataLoader draws a seed for its workers even if it has none.
        """
        habits = self._control.twin_of(trajectory)[1]
        moving = {
            x.key: x for x in leaves if x.key in habits.moves and x.key not in habits.volatile
        }
        generators = (leaf for leaf in moving.values() if leaf.kind == "random")
        found = {leaf.key for leaf in generators if self._of_generator(leaf, trajectory) != []}
        scores = [
            leaf
            for leaf in moving.values()
            if (leaf.kind, leaf.role) == ("number", "incidental") and not leaf.aliases
            if leaf.writable and habits.direction(leaf.key) and self._writes_products
        ]
        return found | set(self._deciding_products(scores))

    def draws_batches(self, generator: Leaf) -> bool:
        """Whether a generator decides which batches there are, or their order."""
        return any(d.leaf.kind == "position" for d in self._of_generator(generator, ()) or ())

    def confirm(
        self, suspects: Suspects, trajectory: Trajectory, *, explained: bool, anew: bool
    ) -> dict[str, list[Difference]]:
        """The suspects that do harm, with that harm. Unless `anew`, earlier trials count."""
        known = {} if anew else {n: harm for n, harm in self._confirmed.items() if n in suspects}
        skips = (explained or known) and not anew
        new = [
            name
            for name in suspects
            if name not in known and not (skips and self._times_harmless[name] >= TRIALS)
        ]
        found = self._harmful(new, suspects, trajectory)
        self._confirmed |= found
        self._times_harmless.update(set(new) - found.keys())
        return known | found

    def effects(
        self, overrides: Overrides, trajectory: Trajectory, *, on_products: bool = True
    ) -> list[Difference] | None:
        """What else comes out differently with these overrides. `None` if the run raises."""
        control = self._control
        start = control.uninterrupted(trajectory, read=False, overrides=overrides)
        if (run := control.experiments.record(start)).error:
            return None
        habits = control.twin_of(trajectory)[1]
        changed = {override.path for some in overrides.values() for override in some}
        harm = [
            d for pair in control.pairs(trajectory, run) for d in harm_between_runs(pair, habits)
        ]
        if on_products and control.owns_loop:
            harm += control.products.differences(run, 0, 0, control.twin)
        return [difference for difference in harm if difference.leaf.path not in changed]

    def _harmful(
        self, names: list[str], suspects: Suspects, trajectory: Trajectory
    ) -> dict[str, list[Difference]]:
        """All are tried together first: most are harmless, and two counters can cancel out."""
        overrides: dict[int, list[Override]] = defaultdict(list)
        for change in (change for name in names for change in suspects[name]):
            overrides[len(change.at.call.trajectory)].append(blame.override(change))
        if not names or (effects := self.effects(overrides, trajectory)) == []:
            return {}
        if len(names) == 1:  # The restart did not raise. If this does, the value only does not fit.
            return {names[0]: effects} if effects else {}
        halves = names[: len(names) // 2], names[len(names) // 2 :]
        first, second = (self._harmful(half, suspects, trajectory) for half in halves)
        return first | second

    def _of_generator(self, leaf: Leaf, trajectory: Trajectory) -> list[Difference] | None:
        """The effects of moving it on before every step."""
        plain = self._control.plain
        trajectory = (
            trajectory if any(trajectory) and not self._effects.get((leaf.key, plain)) else plain
        )
        if (leaf.key, trajectory) not in self._effects:
            throughout = dict.fromkeys(range(len(trajectory)), (Override(leaf.path, leaf.rank),))
            self._effects[leaf.key, trajectory] = self.effects(
                throughout, trajectory, on_products=False
            )
        return self._effects[leaf.key, trajectory]

    @property
    def _writes_products(self) -> bool:
        """Whether weights are written for good while the run is still training."""
        twin = self._control.twin
        products = self._control.products.of(twin.readings[max(0, twin.steps - 1)])
        return any(file.holds for files in products.values() for _, file in files)

    def _deciding_products(self, scores: list[Leaf]) -> list[str]:
        """Each is made unbeatable before every step. It is a score if only products change."""
        control = self._control
        overrides = [
            Override(leaf.path, leaf.rank, repr(UNBEATABLE * control.habits.direction(leaf.key)))
            for leaf in sorted(scores)
        ]
        throughout = dict.fromkeys(range(len(control.plain)), overrides)
        if not scores or (effects := self.effects(throughout, control.plain)) == []:
            return []
        if len(scores) == 1:
            return [scores[0].key] if any(d.leaf.kind == "product" for d in effects or ()) else []
        halves = scores[: len(scores) // 2], scores[len(scores) // 2 :]
        return [key for half in halves for key in self._deciding_products(half)]
