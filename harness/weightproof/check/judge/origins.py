"""Where in a training run the arrays of another process come from, told by their values."""

from collections.abc import Iterable

import numpy as np

from weightproof.check.judge.habits import Habits
from weightproof.check.recording import Reading
from weightproof.state.leaf import Leaf

Origin = tuple[str, int]
"""The key of a leaf of the training run, and the reading at which it had the value."""


class Origins:
    """Names cannot tell, since the other process may be other code. A cast counts as the same."""

    def __init__(self, habits: Habits) -> None:
        self._versions: dict[tuple[int, ...], dict[Leaf, list[int]]] = {}
        for index, state in enumerate(habits.states):
            for leaf in state.values():
                if leaf.shape and leaf.role != "incidental" and not leaf.aliases:
                    self._versions.setdefault(leaf.shape, {}).setdefault(leaf, []).append(index)

    def of(self, leaf: Leaf) -> set[Origin]:
        versions = self._versions.get(leaf.shape, {}).items()
        return {(one.key, n) for one, indices in versions if is_alike(leaf, one) for n in indices}


def is_alike(one: Leaf, other: Leaf) -> bool:
    if one.shape != other.shape or one.dtype == other.dtype:
        return (one.shape, one.value) == (other.shape, other.value)
    rounding = 2**-7 if "16" in one.dtype + other.dtype else 2**-22
    is_sampled = 0 < one.numbers.size == other.numbers.size
    return bool(is_sampled and np.allclose(one.numbers, other.numbers, rounding, 1e-7))


def parameters(leaves: Iterable[Leaf]) -> list[Leaf]:
    """The weights that an optimizer can train, or all where no library says which those are."""
    leaves = list(leaves)
    trainable = {(leaf.about, leaf.rank) for leaf in leaves if leaf.kind == "trainable"}
    weights = [x for x in leaves if x.kind in ("weight", "average") and x.shape and not x.aliases]
    return [x for x in weights if (x.path, x.rank) in trainable or not (trainable and x.owner)]


def missed_keys(reading: Reading) -> str:
    """A further sentence, if a load before this reading has passed over keys."""
    facts = (fact for fact in reading.facts if fact.kind == "missing keys")
    return next(
        (f". The load{x.line} is not strict: it misses the key {x.value}" for x in facts), ""
    )
