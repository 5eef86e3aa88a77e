"""Training sees the objects that the model has now, and changes the weights that it is meant to."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from weightproof.check.judge.breach import Breach, by_owner, some
from weightproof.check.judge.one_run.run import Run
from weightproof.state.leaf import Leaf


def replaced_weights(run: Run) -> Iterator[Breach]:
    """A weight with gradients is never updated, while an optimizer holds the one that it replaced.

    Either alone is sound: a GAN's other half gets gradients, and master weights are in no model.
    """
    with_gradient = {path: step for step, fact in run.facts("gradient") for path in fact.paths}
    replacements = {path: (n, fact) for n, fact in run.facts("replaced") for path in fact.paths}
    held = {link.about for link in run.habits.last.values() if link.kind == "updates"}
    orphans = [
        path
        for path, leaf in run.weights.items()
        if leaf.owner == run.optimized.get(path) and not (path in with_gradient or run.moves(leaf))
    ]

    def is_left_out(leaf: Leaf) -> bool:
        if leaf.path not in replacements and (leaf.path in run.optimized or not orphans):
            return False
        step, _ = replacements.get(leaf.path, (0, None))
        is_idle = leaf.path not in held and all(n <= step for n in run.moves(leaf))
        return is_idle and with_gradient.get(leaf.path, 0) > step

    for model, leaves in by_owner(filter(is_left_out, run.weights.values())).items():
        leaves = [leaf for leaf in leaves if leaf.path in replacements] or leaves
        step, fact = replacements.get(leaves[0].path, (0, None))
        optimizer = run.named(run.optimized[orphans[0]]) if orphans else "the optimizer"
        line = f" at {fact.lines[0]}" if fact and fact.lines else ""
        gets = "gets" if len(leaves) == 1 else "get"
        what = f"{some(leaves)} {gets} gradients, but {optimizer} holds what was replaced{line}"
        remedy = f"make the optimizer after the replacement{line}, or copy into the old weights"
        keys = {leaf.key for leaf in leaves}
        yield Breach(model, step + 1, "never trained", what, remedy, keys)


def replaced_after_tracing(run: Run) -> Iterator[Breach]:
    """A traced step goes on training a variable after the model has been given another."""
    last_step = run.recording.steps
    for (_, before), (step, after) in pairwise(run.facts("traced with")):
        if before.value != after.value:  # It is another trace.
            continue
        dropped = (old for old, new in zip(before.paths, after.paths, strict=True) if old != new)
        weights = (run.weights[path] for path in dropped if path in run.weights)
        stale = [x for x in weights if x.key in run.habits.last and run.moves(x)[-1:] == [step]]
        for model, leaves in by_owner(stale).items() if step < last_step - 1 else ():
            what = (
                f"{some(leaves)} was replaced after step {step}, but the traced step{after.line} "
                "goes on training the old variable"
            )
            remedy = "assign the new values to the old variable, or trace the step anew"
            keys = {leaf.key for leaf in leaves}
            yield Breach(model, step + 1, "never trained", what, remedy, keys)


def scheduler_of_another_optimizer(run: Run) -> Iterator[Breach]:
    """The scheduled optimizer never steps, and another one over the same weights keeps its rate."""
    stepped = {fact.paths[0] for _, fact in run.facts("updated")}
    changing = {setting.owner for setting in run.of_kind("setting") if run.moves(setting)}
    links = run.of_kind("updates")
    for schedule in run.of_kind("schedules"):
        weights = {link.about for link in links if link.owner == schedule.about}
        others = {link.owner for link in links if link.about in weights} & stepped - changing
        if others and schedule.about in changing - stepped:
            scheduler, optimizer = schedule.owner, min(others)
            what = (
                f"{run.named(scheduler)} changes the rate of an optimizer that never steps. "
                f"{run.named(optimizer)} updates the same weights, at a rate that never changes"
            )
            remedy = f"make {scheduler} anew from {optimizer}"
            yield Breach(scheduler, 1, "never applied", what, remedy)


def weights_cut_off(run: Run) -> Iterator[Breach]:
    """An optimizer's weight is used only in a checkpoint that no gradient enters."""
    paths = run.paths("cut off") & run.optimized.keys() & run.trainable - run.paths("gradient")
    weights = (leaf for path, leaf in run.weights.items() if path in paths)
    for model, leaves in by_owner(weights).items() if run.paths("updated") else ():
        fact = next(fact for _, fact in run.facts("cut off") if leaves[0].path in fact.paths)
        what = (
            f"no gradient reaches {some(leaves)} of {run.named(model)}: they are used{fact.line} "
            "in a reentrant checkpoint, none of whose inputs requires a gradient"
        )
        remedy = "checkpoint with use_reentrant=False, or make an input require a gradient"
        yield Breach(model, 1, "never trained", what, remedy)


def flags_changed_after_tracing(run: Run) -> Iterator[Breach]:
    """Keras reads `trainable` as it traces a step, so a later change needs another `compile`."""
    states, owners = run.habits.states, run.recording.readings[-1].owners
    changing = (x for x in run.of_kind("trainable") if x.about in run.weights and run.moves(x))
    for model, flags in by_owner(changing).items():
        if model not in owners or owners[model].library != "keras":
            continue
        changes = sorted({index for flag in flags for index in run.moves(flag)})
        for start, end in pairwise([*changes, len(states) - 1]):
            steps = set(range(start + 1, end + 1))
            now = [states[start][flag.key] for flag in flags if start in run.moves(flag)]
            for value, label, wrong in (
                ("True", "never trained", set()),
                ("False", "still trained", steps),
            ):
                weights = [run.weights[flag.about] for flag in now if flag.value == value]
                is_ignored = all(steps.intersection(run.moves(x)) == wrong for x in weights)
                if weights and len(steps) > 1 and is_ignored:
                    what = (
                        f"trainable={value} is set on {some(weights)} after the step was traced, "
                        "which has no effect"
                    )
                    remedy = "end fit, set trainable, call compile again, and then go on with fit"
                    keys = {weight.key for weight in weights}
                    yield Breach(model, start + 1, label, what, remedy, keys)


def decay_without_gradient(run: Run) -> Iterator[Breach]:
    """Each update shrinks a whole weight by one factor, and its slots show that it has no gradient.

    That is harmless for an idle expert, so it counts only if the loss depends on the weight.
    """
    arrays = (x for x in run.leaves.values() if x.role == "declared" and x.shape)
    with_empty_slots = {leaf.layout for leaf in arrays if not leaf.numbers.any()}
    factors = {
        leaf: factor
        for leaf in run.weights.values()
        if leaf.layout in with_empty_slots and len(set(leaf.numbers)) > 1
        if 0 < (factor := _shrinking(run, leaf)) < 1 - 1e-4
    }
    for owner, leaves in by_owner(factors).items():
        what = (
            f"{some(leaves)} is used and never has a gradient, yet the update shrinks it: to "
            f"{factors[leaves[0]]:.4g} of its size in {run.recording.steps} steps"
        )
        remedy = "leave it out of the optimizer's parameters, or mask it out of the weight decay"
        yield Breach(owner, run.moves(leaves[0])[0], "not frozen", what, remedy, if_used=leaves)


def idle_weights(run: Run) -> Iterator[str]:
    meant = run.trainable & (run.optimized.keys() | run.paths("gradient"))
    if idle := [x for path, x in run.weights.items() if path in meant and not run.moves(x)]:
        yield f"Trainable, but never changed in {run.recording.steps} steps: {some(idle)}."


def _shrinking(run: Run, leaf: Leaf) -> float:
    """The factor by which the run has scaled it, or 1 if any change was more than a scaling."""
    states, moves, total = run.habits.states, run.moves(leaf), 1.0
    for index in (n for n in moves if leaf.key in states[n]):
        old, new = (states[n][leaf.key].numbers for n in (index - 1, index))
        factor = float(np.linalg.norm(new) / (np.linalg.norm(old) or 1))
        if old.shape != new.shape or not np.allclose(new, factor * old, 1e-6, 0):
            return 1.0
        total *= factor
    return total if len(moves) > 2 else 1.0
