"""State that a run which was cut short has not been seen to need, such as an average to come."""

from itertools import pairwise

from weightproof.check.judge.restarts import Restarts
from weightproof.state.leaf import Leaf


def idle_copies(restarts: Restarts) -> dict[str, list[Leaf]]:
    """By object, the arrays that wait beside the weights from one save to the next.

    They are those of an average, or they begin as a copy of weights that are trained, or as zeros
    in their shape. Weights that are frozen from the start are neither.
    """
    habits, first = restarts.habits, restarts.twin.readings[0]
    initial = {habits.first[x.key].value for x in habits.trained if x.key in habits.first}

    def is_a_copy(leaf: Leaf) -> bool:
        is_blank = len(leaf.shape) > 1 and habits.is_like_a_weight(leaf) and not leaf.numbers.any()
        return bool(leaf.excerpt and leaf.value in initial) or (is_blank and leaf.role == "held")

    def rests(leaves: list[Leaf]) -> bool:
        moves = {index for leaf in leaves for index in habits.moves.get(leaf.key, ())}
        spans = pairwise([0, *restarts.saves])
        return any(moves.isdisjoint(range(start + 1, end + 1)) for start, end in spans)

    groups: dict[str, list[Leaf]] = {}
    for leaf in habits.first.values():
        if leaf.kind in ("weight", "average", "array") and leaf.role != "incidental":
            groups.setdefault(leaf.holder, []).append(leaf)
    return {
        name: leaves
        for name, leaves in groups.items()
        if leaves[0].kind == "average"
        or (any(map(is_a_copy, leaves)) and leaves[0].variable not in first.dormant)
        if rests(leaves)
    }
