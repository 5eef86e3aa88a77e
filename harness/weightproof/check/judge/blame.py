"""Which of the things that a save or a load changed did the harm.

A correct resume changes plenty: stale gradients, a start step, an iterator. So a suspect is not
blamed merely for differing. It is tried: an experiment changes it in an uninterrupted run.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Literal, NamedTuple

from weightproof.check.judge.compare import Difference, by_component
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.harm import RunVerdict, StateChange
from weightproof.check.start import Override
from weightproof.results.records import LATER_STEPS
from weightproof.state.leaf import Leaf, same

UNEXPLAINED = LATER_STEPS
POSITION = "position in the data"


class Cause(NamedTuple):
    component: str
    changes: Sequence[StateChange]
    evidence: Literal["lasts", "tried", "suspected", "none"]
    effects: Sequence[Difference] = ()
    """What else came out differently in the uninterrupted run in which it was tried."""

    @property
    def is_certain(self) -> bool:
        return self.evidence in ("lasts", "tried")

    def is_drawn(self, habits: Habits) -> bool:
        """Whether it is a generator or may be data, which differ at any other place in a run."""
        leaves = (change.leaf for change in self.changes[:1])
        return any(leaf.role == "held" and leaf.key not in habits.averages for leaf in leaves)


def evident(verdict: RunVerdict, habits: Habits) -> list[Cause]:
    """The components that were changed, are state, and still differ when the harm shows."""
    harmed, spread = {difference.key for difference in verdict.harm}, verdict.has_spread
    draws_otherwise = any(difference.leaf.kind == "random" for difference in verdict.harm)

    def is_evident(change: StateChange) -> bool:
        # After a wrong step, the batch and all that a step makes anew differ too.
        if spread and change.leaf.role == "held" and change.leaf.kind != "random":
            is_drawn = draws_otherwise and _is_made_anew(change, habits)
            is_a_batch = is_drawn and bool(habits.trained) and change.key not in habits.averages
            return (
                change.got is not None and habits.is_like_a_weight(change.leaf) and not is_a_batch
            )
        return True

    lost = by_component(c for c in verdict.changes.values() if c.key in harmed and is_evident(c))
    owners = {
        changes[0].leaf.owner for name, changes in lost.items() if name == changes[0].leaf.owner
    }
    return [
        Cause(component, changes, "tried" if changes[0].is_plain else "lasts")
        for component, changes in lost.items()
        if not _is_lost_with_its_model(changes, owners)
    ]


def suspects(
    verdict: RunVerdict, habits: Habits, *, displaced: bool
) -> dict[str, list[StateChange]]:
    """By component, the other changes that an experiment can make in an uninterrupted run.

    With a lost generator, or at another place in the data, any array may differ for that reason.
    """
    certain = {cause.component: cause for cause in evident(verdict, habits)}
    displaced |= any(cause.changes[0].leaf.kind == "random" for cause in certain.values())

    def can_try(change: StateChange) -> bool:
        leaf, got = change.expected, change.got
        if leaf is None or leaf.aliases or not leaf.writable or change.component in certain:
            return False
        if leaf.kind in ("random", "gradient"):
            return True
        if not leaf.shape:
            return got is not None and not got.shape
        return not (_is_made_anew(change, habits) or (displaced and not _is_a_copy(leaf, habits)))

    return by_component(filter(can_try, verdict.changes.values())) if verdict.has_spread else {}


def override(change: StateChange) -> Override:
    """Only its digest is known of an array, so that is just made different."""
    leaf, got = change.leaf, change.got
    is_literal = got and not leaf.shape and leaf.kind != "random"
    return Override(leaf.path, leaf.rank, got.value if got and is_literal else "")


def causes(
    verdict: RunVerdict,
    habits: Habits,
    tried: dict[str, list[StateChange]],
    confirmed: Mapping[str, Sequence[Difference]],
) -> list[Cause]:
    """At least one. Of the suspects that were `tried`, those that are `confirmed` did harm."""
    found = evident(verdict, habits)
    found += [
        Cause(name, tried[name], "tried", effects)
        for name, effects in confirmed.items()
        if not any(_is_another_name(tried[other], tried[name]) for other in confirmed)
    ]
    if found:
        return found
    if verdict.only_products_differ:
        # A best score may be handed over in a copy, so that trying it has shown nothing.
        scores = by_component(
            change
            for change in verdict.changes.values()
            if change.leaf.kind == "number" and habits.direction(change.key)
            if change.key in habits.first and same(change.got, habits.first[change.key])
        )
        for name, changes in scores.items():
            return [Cause(name, changes, "suspected")]
        return [Cause(name, (), "none") for name in by_component(verdict.harm)]
    # Trying the length of a container has also tried its items.
    cleared = [c.leaf.about or c.leaf.path for changes in tried.values() for c in changes]
    prefixes, known = (
        tuple(f"{path}." for path in cleared),
        {x.variable for x in habits.first.values()},
    )
    plausible = [
        change
        for change in verdict.changes.values()
        if not f"{change.leaf.about or change.leaf.path}.".startswith(prefixes)
        or change.leaf.kind == "memory"
        if change.leaf.variable in known
        and not (change.leaf.shape and _is_made_anew(change, habits))
        if change.expected or change.leaf.role == "declared"
    ]
    for component, group in by_component(sorted(plausible, key=_unlikeliness)).items():
        return [Cause(component, group, "suspected")]
    return [Cause(UNEXPLAINED, (), "none")]


def _is_another_name(long: Sequence[StateChange], short: Sequence[StateChange]) -> bool:
    """An attribute is read under `self`, and under any variable that has the same object."""
    one, other = long[0], short[0]
    is_alike = same(one.got, other.got) and same(one.expected, other.expected)
    return is_alike and one.leaf.path.endswith(f".{other.leaf.path}")


def _is_a_copy(leaf: Leaf, habits: Habits) -> bool:
    return habits.is_like_a_weight(leaf) and not habits.moves_always(leaf.key)


def _is_made_anew(change: StateChange, habits: Habits) -> bool:
    """Whether it is like a batch: new in each step, and after the load not simply started over."""
    started_over = change.got is None or same(change.got, habits.first.get(change.key))
    return habits.moves_always(change.key) and not started_over


def _is_lost_with_its_model(changes: Sequence[StateChange], lost: Container[str]) -> bool:
    """One state_dict holds a model's parameters and its persistent buffers."""
    leaf = changes[0].leaf
    weights = all(
        c.leaf.kind in ("weight", "average") and c.leaf.role == "declared" for c in changes
    )
    return weights and leaf.owner in lost and leaf.component != leaf.owner


def _unlikeliness(c: StateChange) -> tuple[bool, ...]:
    """A guess among what cannot be tried prefers state to plain values."""
    return c.is_plain, c.expected is None, c.erased, c.got is None, c.leaf.role != "declared"
