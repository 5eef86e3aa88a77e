"""Tied weights stay tied, each variable is made once, and replicas stay equal."""

from collections.abc import Iterator

from weightproof.check.judge.breach import Breach, some
from weightproof.check.judge.one_run.run import Run
from weightproof.state.leaf import same


def ties_undone(run: Run) -> Iterator[Breach]:
    """A conversion has made two weights out of one, and they are trained apart."""
    for step, fact in run.facts("untied"):
        one, other = map(run.weights.get, fact.paths)
        if one and other and one.value != other.value and not other.aliases:
            what = f"{other.path} was tied to {one.path}, until a conversion{fact.line} parted them"
            remedy = "tie them again after the conversion, before the optimizer is made"
            yield Breach(one.owner, step + 1, "tie undone", what, remedy)


def variables_made_twice(run: Run) -> Iterator[Breach]:
    """A layer has two variables of one name, of which only the later one is trained."""
    for step, fact in run.facts("made twice"):
        old, new = map(run.weights.get, fact.paths)
        if not (old and new and old.shape == new.shape):
            continue
        if run.moves(new) and all(n <= step for n in run.moves(old)):
            what = (
                f"{new.path} is made a second time{fact.line}. The first {fact.value} is still "
                f"among the model's weights, as {old.path}, but is no longer used"
            )
            remedy = "make the layer's variables only once, in its build method"
            yield Breach(new.owner, step + 1, "made twice", what, remedy)


def replicas_drifting(run: Run) -> Iterator[Breach]:
    """Weights under a DDP wrapper differ between ranks, and only its module was ever called.

    Under local SGD they differ too, but the wrapper is called.
    """
    calls = {path: fact for _, fact in run.facts("called") for path in fact.paths}
    for wrapper, owner in run.recording.readings[-1].owners.items():
        call = calls.get(f"{wrapper}.module")
        if owner.type != "DistributedDataParallel" or wrapper in calls or call is None:
            continue
        for step, state in enumerate(run.habits.states):
            first = {leaf.path: leaf for leaf in state.values() if not leaf.rank}
            trained = (x for x in state.values() if x.owner == wrapper and x.path in run.optimized)
            if apart := [leaf for leaf in trained if not same(leaf, first.get(leaf.path))]:
                what = (
                    f"the ranks differ in {some(apart)}: {wrapper}.module is called{call.line}, "
                    f"but never its wrapper {run.named(wrapper)}, so gradients are not averaged"
                )
                remedy = f"call {wrapper} itself, and not its module"
                keys = {leaf.key for leaf in run.habits.leaves.values() if leaf.rank}
                yield Breach(wrapper, step, "replicas drift", what, remedy, keys)
                break
