"""What a save or a load changed in a run, and whether that did harm."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from weightproof.check.judge.compare import CallPair, Difference
from weightproof.check.judge.habits import Habits
from weightproof.check.program import PlannedCall
from weightproof.state.leaf import same


@dataclass
class StateChange(Difference):
    """A difference that first showed at a save or a load."""

    at: CallPair
    erased: bool = False
    outlived_a_step: bool = False


@dataclass
class RunVerdict:
    changes: dict[str, StateChange] = field(default_factory=dict)
    harm: list[Difference] = field(default_factory=list)
    """What differs and should not, after the first call at which anything does."""
    harmed: CallPair | None = None
    checks: int = 0
    saw_state: bool = False
    """A loop that is restarted after its end takes no step, and so shows none."""

    @property
    def lasting(self) -> dict[str, StateChange]:
        return {key: change for key, change in self.changes.items() if not change.erased}

    @property
    def has_spread(self) -> bool:
        """Whether anything went wrong besides what the save or the load itself changed."""
        return bool({difference.key for difference in self.harm} - self.changes.keys())

    @property
    def only_products_differ(self) -> bool:
        return all(d.leaf.kind == "product" or d.key in self.changes for d in self.harm) and any(
            d.leaf.kind == "product" for d in self.harm
        )

    def restored(self, component: str, calls: Sequence[PlannedCall]) -> bool:
        """Whether the component is known to have come through every save and load unchanged."""
        if not self.harmed:
            return True
        held = {leaf.component for leaf in (self.harmed.expected.state or {}).values()}
        changed = {change.component for change in self.changes.values()}
        unjudged = calls[calls.index(self.harmed.call) :]
        return component in held - changed and not any(call.interrupts for call in unjudged)


def judge(
    branch: Sequence[CallPair],
    habits: Habits,
    decisive: Container[str] = (),
    products: Sequence[Difference] = (),
) -> RunVerdict:
    """Follow one run up to the first harm; all that comes later is its consequence.

    `decisive` has the generators and scores that experiments have shown something to depend on.
    `products` are the files that the run left otherwise than its twin did.
    """
    verdict, interruption = RunVerdict(), None
    at_last = next((pair.state for pair in reversed(branch) if pair.got.state is not None), [])
    never_erased = {difference.key for difference in at_last}
    for pair in branch:
        call = pair.call
        interruption = pair if call.interrupts else interruption
        verdict.checks += interruption is not None
        found = [difference for difference in pair.state if difference.key not in habits.volatile]
        if pair.got.state is not None:
            verdict.saw_state |= bool(interruption and call.kind != "save" and pair.got.state)
            _follow_changes(verdict, pair, found)
        since = interruption or branch[0]
        counted = [
            d
            for d in ([] if call.interrupts else found)
            if (d.key in decisive and d.leaf.kind == "random" and d.expected)
            or (
                _counts(d, pair, since, habits) and (d.leaf.role != "held" or d.key in never_erased)
            )
        ]
        # A change that has only outlived an action may still be erased by the next step.
        too_early = call.kind == "action" and {d.key for d in counted} <= verdict.lasting.keys()
        if pair.outputs or (counted and not too_early):
            verdict.harm, verdict.harmed = [*pair.outputs, *counted], pair
            break
    # A best score that is lost does no harm while the run is still improving, but will later.
    scores = [c for c in verdict.changes.values() if c.key in decisive and c.leaf.kind != "random"]
    if not verdict.harmed and (products or scores):
        verdict.harm, verdict.harmed = list(products), branch[-1]
    verdict.harm += scores
    return verdict


def harm_between_runs(pair: CallPair, habits: Habits) -> list[Difference]:
    """What must not differ between two uninterrupted runs."""

    def is_firm(d: Difference) -> bool:
        if d.leaf.role == "held":
            return habits.is_state(d.leaf) and (
                habits.is_like_a_weight(d.leaf) or not habits.trained
            )
        may_be_a_timer = d.leaf.kind == "number" or (
            d.leaf.kind == "array" and bool(habits.trained) and not habits.is_like_a_weight(d.leaf)
        )
        return d.leaf.role == "declared" and not may_be_a_timer and d.expected is not None

    return [*pair.outputs, *filter(is_firm, pair.state)]


def _counts(difference: Difference, pair: CallPair, since: CallPair, habits: Habits) -> bool:
    """Whether it is wrong to differ after a step, whatever else happens."""
    leaf, got = difference.leaf, difference.got
    if not habits.is_state(leaf):
        return False
    if difference.expected is None:
        # A restart may hold more objects, but none that the twin has may gain a tensor.
        return leaf.role == "declared" and bool(leaf.shape) and leaf.owner in pair.expected.owners
    # A copy that training has not touched since the load may yet be replaced as a whole.
    updated = not same((since.expected.state or {}).get(leaf.key), leaf)
    if leaf.role == "held":
        return updated and got is not None and got.layout == leaf.layout
    if leaf.kind == "weight" and leaf.key in habits.moves:
        return updated
    if got is None and all(x.component != leaf.component for x in (pair.got.state or {}).values()):
        return updated
    return not habits.is_spent(leaf, len(since.call.trajectory))


def _follow_changes(verdict: RunVerdict, pair: CallPair, found: list[Difference]) -> None:
    keys = {difference.key for difference in found}
    for key, change in verdict.lasting.items():
        change.erased = key not in keys
        change.outlived_a_step |= not change.erased and pair.call.kind == "step"
    lasting = verdict.lasting
    for new in found if pair.call.interrupts else ():
        old = lasting.get(new.key)
        # A load replaces everything, unless it only brings back what the save had changed.
        replaced = old and (old.got, old.expected) != (new.got, new.expected)
        if old is None or (pair.call.kind == "load" and replaced):
            verdict.changes[new.key] = StateChange(new.got, new.expected, pair)
