"""Tied weights stay tied, each variable is made once, and replicas stay equal."""

from collections.abc import Iterator

from weightproof.check.judge.one_run.run import Breach, Run, some
from weightproof.state.leaf import same


def ties_undone(run: Run) -> Iterator[Breach]:
    """A conversion has made two weights out of one, and they are trained apart."""
    for step, fact in run.facts("untied"):
        one, other = (run.weights.get(path) for path in fact.paths)
        if one and other and one is not other and not other.aliases and one.value != other.value:
            what = (
                f"{other.path} was tied to {one.path}, until a conversion made them two{fact.line}"
            )
            remedy = f"tie them again after the conversion, before the optimizer is made{fact.line}"
            yield Breach(one.owner, step + 1, "tie undone", what, remedy)
            return


def variables_made_twice(run: Run) -> Iterator[Breach]:
    """A layer has two variables of one name, of which only the later one is trained."""
    for step, fact in run.facts("made twice"):
        old, new = (run.weights.get(path) for path in fact.paths)
        if (
            old
            and new
            and old.shape == new.shape
            and run.moves(new)
            and max([0, *run.moves(old)]) <= step
        ):
            what = (
                f"{new.path} is made a second time{fact.line}. The first {fact.value} is still "
                f"among the model's weights, as {old.path}, but is no longer used"
            )
            remedy = "build the layer only once: make its variables in build, and check self.built"
            yield Breach(new.owner, step + 1, "made twice", what, remedy)
            return


def replicas_drifting(run: Run) -> Iterator[Breach]:
    """Weights under a DDP wrapper differ between ranks, and only its module was ever called.

    Under local SGD they differ too, but the wrapper is called.
    """
    called, owners = run.paths("called"), run.recording.readings[-1].owners
    for path, owner in owners.items():
        if (
            owner.type != "DistributedDataParallel"
            or path in called
            or f"{path}.module" not in called
        ):
            continue
        for step, state in enumerate(run.habits.states):
            first = {leaf.path: leaf for leaf in state.values() if not leaf.rank}
            apart = [leaf for leaf in state.values() if not same(leaf, first.get(leaf.path))]
            if weights := [x for x in apart if x.owner == path and x.path in run.optimized]:
                [fact] = (fact for _, fact in run.facts("called") if f"{path}.module" in fact.paths)
                what = (
                    f"{some(weights)} differ between the ranks: {path}.module is called{fact.line}, "
                    f"but never its wrapper {run.named(path)}, so gradients are not averaged"
                )
                keys = {
                    leaf.key
                    for leaf in run.habits.leaves.values()
                    if leaf.rank and leaf.role == "declared"
                }
                yield Breach(
                    path,
                    step,
                    "replicas drift",
                    what,
                    f"call {path} itself, and not its module",
                    keys,
                )
                break
