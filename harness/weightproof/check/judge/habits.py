"""What each leaf does in an uninterrupted run, which tells state from all else that a run holds.

Data never changes, and a batch is given to a step. A timer differs between two runs. A log gains
entries, and a tally only grows. A buffer is emptied again, or takes over what another held. What is
left, training has changed.
"""

from collections.abc import Sequence, Set
from functools import cached_property
from itertools import pairwise

import numpy as np

from weightproof.check.recording import Reading
from weightproof.state.leaf import Leaf, State, differing, same

_WEIGHTS, _PLAIN = ("weight", "average"), ("counter", "number", "value")


class Habits:
    def __init__(self, twin: Sequence[Reading], volatile: Set[str] = frozenset()) -> None:
        self.volatile = volatile
        """The leaves that differ between any two runs, and that nothing depends on."""
        self.has_ended = twin[-1].has_ended
        self.states: list[State] = []
        for reading in twin:
            self.states.append(reading.state or next(reversed(self.states), {}))
        self.first, self.last = self.states[0], self.states[-1]
        self.leaves: State = dict(self.first)
        """Every leaf that there ever was, as it was last."""
        self.moves: dict[str, list[int]] = {}
        """For each leaf that changes, the readings at which it has."""
        for index, (before, after) in enumerate(pairwise(self.states), 1):
            for key in differing(after, before):
                self.moves.setdefault(key, []).append(index)
                self.leaves[key] = after.get(key) or before[key]
        outputs = (leaf for reading in twin for leaf in reading.output.values())
        self._batches = {leaf.value for leaf in outputs if leaf.kind == "position" and leaf.shape}
        self._unknown_objects = {p for p, one in twin[-1].owners.items() if one.kind == "object"}
        """The numbers that these gain during the run may be a log, even in a `state_dict`."""
        self._verdicts: dict[str, bool] = {}

    @cached_property
    def trained(self) -> list[Leaf]:
        """The weights that change, as far as a framework says which arrays are weights."""
        moving = (self.leaves[key] for key in self.moves if key not in self.volatile)
        return [leaf for leaf in moving if leaf.kind in _WEIGHTS and leaf.role == "declared"]

    @cached_property
    def _layouts_of_weights(self) -> set[str]:
        """Without a framework, weights are told by having a companion, such as their momentum."""
        if self.trained:
            return {leaf.layout for leaf in self.trained}
        layouts = [self.leaves[key].layout for key in self.moves if not self.leaves[key].aliases]
        return {layout for layout in layouts if layout and layouts.count(layout) > 1} or {*layouts}

    def is_like_a_weight(self, leaf: Leaf) -> bool:
        return bool(leaf.shape) and leaf.layout in self._layouts_of_weights

    def is_state(self, leaf: Leaf) -> bool:
        """Whether it is declared as state, or is an array that training updates."""
        if leaf.key in self.volatile or (leaf.aliases and leaf.role == "held"):
            return False
        if leaf.role == "declared" and leaf.kind in _PLAIN and not leaf.about:
            return leaf.key in self.first or leaf.owner not in self._unknown_objects
        if leaf.role != "held" or leaf.kind == "random":
            return leaf.role == "declared"
        if leaf.key not in self._verdicts:
            self._verdicts[leaf.key] = self._is_updated(leaf)
        return self._verdicts[leaf.key]

    def moves_always(self, key: str) -> bool:
        """Whether nearly every step changes it. The last reading may be of a stale variable."""
        return len(self.moves.get(key, ())) >= max(1, len(self.states) - 2)

    def is_spent(self, leaf: Leaf, index: int) -> bool:
        """Whether its object has done its work by this reading, like that of an earlier stage."""
        last_move = self._last_moves.get(leaf.holder)
        return self.has_ended and last_move is not None and last_move <= index

    @cached_property
    def averages(self) -> dict[str, Leaf]:
        """The arrays that keep moving a part of the way to a trained weight, with that weight."""
        found, updated = {}, [leaf for leaf in self.trained if self.moves_always(leaf.key)]
        for key in self.moves:
            leaf = self.leaves[key]
            if leaf.numbers.size > 1 and leaf.kind != "slot" and not leaf.aliases:
                alike = (
                    one for one in updated if one.shape == leaf.shape and one.rank == leaf.rank
                )
                others = (one for one in alike if one.component != leaf.component or not one.owner)
                if weight := next((one for one in others if self._follows(key, one.key)), None):
                    found[key] = weight
        return found

    def _follows(self, key: str, weight: str) -> bool:
        shares = []
        for index in self.moves[key][:12]:
            before, after = self.states[index - 1], self.states[index]
            three = before.get(key), after.get(key), after.get(weight)
            is_read = all(leaf and leaf.shape == self.leaves[key].shape for leaf in three)
            if is_read and not same(after[key], after[weight]):  # A copy shows nothing either way.
                step = after[key].numbers - before[key].numbers
                gap = after[weight].numbers - before[key].numbers
                with np.errstate(all="ignore"):
                    share = step @ gap / (gap @ gap)
                    is_parallel = np.linalg.norm(step - share * gap) < 0.1 * np.linalg.norm(step)
                shares.append(bool(is_parallel and 0 < share < 0.999))
        return 2 * sum(shares) > len(shares) > 1

    def direction(self, key: str) -> int:
        """1 for a number that only ever rises, as a best score may, and -1 for one that falls."""
        numbers = [state[key].numbers for state in self.states if key in state]
        with np.errstate(invalid="ignore"):
            changes = np.nan_to_num(np.diff(np.concatenate([np.empty(0), *numbers])))
        return int((changes > 0).any()) - int((changes < 0).any())

    @cached_property
    def _last_moves(self) -> dict[str, int]:
        last: dict[str, int] = {}
        for key, moves in self.moves.items():
            name = self.leaves[key].holder
            last[name] = max(last.get(name, 0), moves[-1])
        return last

    def _is_updated(self, leaf: Leaf) -> bool:
        key, moves = leaf.key, self.moves.get(leaf.key, ())
        changes = [(n, self.states[n - 1].get(key), self.states[n].get(key)) for n in moves]
        updates = [(n, a, b) for n, a, b in changes if a and b and a.layout == b.layout]
        if "float" not in leaf.dtype or not any(self._is_computed(*one) for one in updates):
            return False
        values = [new for _, _, new in updates]
        is_emptied = any(same(new, updates[0][1]) for new in values)
        is_a_batch = any(new.value in self._batches for new in values) and bool(self.trained)
        if is_emptied or is_a_batch or all((new.numbers % 1 == 0).all() for new in values):
            return False
        only_grows = all((new.numbers >= old.numbers).all() for _, old, new in updates)
        return self.is_like_a_weight(leaf) or (key in self.first and not only_grows)

    def _is_computed(self, index: int, old: Leaf, new: Leaf) -> bool:
        """Whether it has changed as a whole, and not to what the run already held elsewhere."""
        entries = (np.nan_to_num(old.numbers) != np.nan_to_num(new.numbers)).sum()
        is_entry = len(new.shape) == 1 and new.numbers.size > 1 and entries <= 1
        return not is_entry and not any(
            new.value == x.value for x in self.states[index - 1].values()
        )
