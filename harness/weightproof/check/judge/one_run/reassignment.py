"""Training sees the objects that the model has now, and changes the weights that it is meant to."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from weightproof.check.judge.one_run.run import Breach, Run, by_owner, some
from weightproof.state.leaf import Leaf


def replaced_weights(run: Run) -> Iterator[Breach]:
    """A weight with gradients is never updated, while an optimizer holds the one that it replaced.

    Either alone is sound: a GAN's other half gets gradients, and master weights are in no model.
    """
    with_gradient, owners = run.paths("gradient"), run.recording.readings[-1].owners
    left_out = [
        leaf
        for path, leaf in run.weights.items()
        if path in with_gradient and path not in run.optimized and not run.moves(leaf)
    ]
    orphans = [
        leaf
        for path, leaf in run.weights.items()
        if path in run.optimized and path not in with_gradient and not run.moves(leaf)
        if leaf.owner == run.optimized[path] or leaf.owner not in owners
    ]
    for model, leaves in by_owner(left_out).items():
        facts = [(n, f) for n, f in run.facts("replaced") if {x.path for x in leaves} & {*f.paths}]
        step, fact = facts[0] if facts else (0, None)
        if fact or orphans:
            leaves = [
                leaf for leaf in leaves if not fact or any(leaf.path in f.paths for _, f in facts)
            ]
            optimizer = run.named(run.optimized[orphans[0].path]) if orphans else "the optimizer"
            line = f" at {fact.lines[0]}" if fact and fact.lines else ""
            what = f"{some(leaves)} gets gradients, but {optimizer} holds the one that it replaced{line}"
            remedy = f"make the optimizer after the weight has been replaced{line}"
            yield Breach(model, step + 1, "never trained", what, remedy)


def scheduler_of_another_optimizer(run: Run) -> Iterator[Breach]:
    """The scheduled optimizer never steps, and another one over the same weights keeps its rate."""
    stepped = {fact.paths[0] for _, fact in run.facts("updated")}
    links = [leaf for leaf in run.leaves.values() if leaf.kind == "updates"]
    changing = {x.owner for x in run.leaves.values() if x.kind == "setting" and run.moves(x)}
    for link in (leaf for leaf in run.leaves.values() if leaf.kind == "schedules"):
        scheduled = {leaf.about for leaf in links if leaf.owner == link.about}
        others = {leaf.owner for leaf in links if leaf.about in scheduled} & stepped - changing
        if others and link.about in changing - stepped:
            what = (
                f"{run.named(link.owner)} changes the rate of an optimizer that never steps. "
                f"{run.named(min(others))} updates the same weights, at a rate that never changes"
            )
            yield Breach(
                link.owner, 1, "never applied", what, f"make {link.owner} anew from {min(others)}"
            )


def weights_cut_off(run: Run) -> Iterator[Breach]:
    """A weight in an optimizer is used in a checkpoint that no gradient enters, and never gets one."""
    paths = run.paths("cut off") & run.optimized.keys() - run.paths("gradient")
    trainable = {
        x.about for x in run.leaves.values() if x.kind == "trainable" and x.value == "True"
    }
    leaves = (leaf for path, leaf in run.weights.items() if path in paths & trainable)
    for model, cut in by_owner(leaves).items() if run.paths("updated") else ():
        fact = next(fact for _, fact in run.facts("cut off") if cut[0].path in fact.paths)
        what = (
            f"{some(cut)} of {run.named(model)} are used{fact.line}, but never get a gradient: they "
            "lie in a reentrant checkpoint, none of whose inputs requires one"
        )
        remedy = (
            "checkpoint with use_reentrant=False, or make the checkpoint's input require a gradient"
        )
        yield Breach(model, 1, "never trained", what, remedy)


def flags_changed_after_tracing(run: Run) -> Iterator[Breach]:
    """Keras reads `trainable` as it traces a step, so a later change has no effect until `compile`."""
    states, owners = run.habits.states, run.recording.readings[-1].owners
    flags = (x for x in run.leaves.values() if x.kind == "trainable" and x.about in run.weights)
    for model, own in by_owner(x for x in flags if run.moves(x)).items():
        if model not in owners or owners[model].library != "keras":
            continue
        changes = sorted({index for flag in own for index in run.moves(flag)})
        for start, end in pairwise([*changes, len(states) - 1]):
            steps = set(range(start + 1, end + 1))
            for value, label in (("True", "never trained"), ("False", "still trained")):
                changed = [
                    x for x in own if start in run.moves(x) and states[start][x.key].value == value
                ]
                weights = [run.weights[flag.about] for flag in changed]
                moves = [steps.intersection(run.moves(weight)) for weight in weights]
                is_ignored = not any(moves) if value == "True" else all(m == steps for m in moves)
                if weights and len(steps) > 1 and is_ignored:
                    layer = next(filter(None, (flag.access for flag in changed)), model)
                    what = (
                        f"{some(weights)} of the layer {layer} got trainable={value} after the step "
                        "was traced, which has no effect"
                    )
                    remedy = "end fit, set trainable, call compile again, and then go on with fit"
                    keys = {weight.key for weight in weights}
                    yield Breach(model, start + 1, label, what, remedy, keys)


def decay_without_gradient(run: Run) -> Iterator[Breach]:
    """Each update shrinks a whole weight by one factor, and its slots show that it has no gradient.

    That is harmless for an idle expert, so it counts only if the loss depends on the weight.
    """
    states = run.habits.states
    blank = {
        x.layout
        for x in run.leaves.values()
        if x.role == "declared" and x.shape and not x.numbers.any()
    }

    def only_shrinks(leaf: Leaf) -> bool:
        pairs = [
            (states[n - 1][leaf.key].numbers, states[n][leaf.key].numbers)
            for n in run.moves(leaf)
            if leaf.key in states[n]
        ]
        factors = [np.linalg.norm(new) / (np.linalg.norm(old) or 1) for old, new in pairs]
        uniform = all(
            np.allclose(new, f * old, 1e-6, 0) for f, (old, new) in zip(factors, pairs, strict=True)
        )
        return len(pairs) > 2 and uniform and min(factors) > 0 and np.prod(factors) < 1 - 1e-4

    candidates = (x for x in run.weights.values() if x.layout in blank and len(set(x.numbers)) > 1)
    for owner, leaves in by_owner(filter(only_shrinks, candidates)).items():
        kept = np.linalg.norm(leaves[0].numbers) / np.linalg.norm(
            states[run.moves(leaves[0])[0] - 1][leaves[0].key].numbers
        )
        what = (
            f"{some(leaves)} is used and never has a gradient, yet the update shrinks it: to "
            f"{kept:.4g} of its size in {len(states) - 1} steps"
        )
        remedy = "leave it out of the optimizer's parameters, or mask it out of the weight decay"
        yield Breach(owner, run.moves(leaves[0])[0], "not frozen", what, remedy, if_used=leaves)


def idle_weights(run: Run) -> Iterator[str]:
    trainable = {
        x.about for x in run.leaves.values() if x.kind == "trainable" and x.value == "True"
    }
    meant = trainable & (run.optimized.keys() | run.paths("gradient"))
    if idle := [x for path, x in run.weights.items() if path in meant and not run.moves(x)]:
        yield f"Trainable, but never changed in {run.recording.steps} steps: {some(idle)}."
