"""An average of the weights follows the model, and training does not follow the average."""

import base64
from collections.abc import Iterator

import numpy as np

from weightproof.check.judge.one_run.run import Breach, Run, by_owner
from weightproof.state.leaf import Leaf

UPDATES_NEEDED = 3
"""How often something must have happened before it counts as what each step does."""


def swap_not_undone(run: Run) -> Iterator[Breach]:
    """The model is given its average, evaluated and trained on, while its own weights are held.

    Lookahead and Keras's overwriting also train on from an average, but keep no such copy.
    """
    for step, updated in run.facts("updated"):
        state, weight = run.habits.states[step], run.weights.get(updated.paths[1])
        now = state.get(weight.key) if weight and step < run.recording.steps else None
        later = [
            fact for n, fact in run.facts("updated") if n == step and fact.paths == updated.paths
        ]
        if now is None or now.sample == updated.value or updated is not later[-1]:
            continue
        evaluated = [f for n, f in run.facts("evaluated") if n == step and f.value == now.sample]
        copies = [x for x in state.values() if x.sample == updated.value and x.shape == now.shape]
        alike = [x for x in state.values() if x.sample == now.sample and x.key != now.key]
        averages = [x for x in (*alike, *copies) if x.key in run.habits.averages]
        if evaluated and copies and averages:
            average = averages[0].owner or averages[0].component
            what = (
                f"{now.owner} is given the average {run.named(average)} to be evaluated"
                f"{evaluated[0].line}, and training goes on from that. Its own weights stay behind "
                f"in {copies[0].path}"
            )
            yield Breach(
                average,
                step + 1,
                "never swapped out",
                what,
                "put the model's own weights back after the evaluation",
            )
            return


def statistics_left_out(run: Run) -> Iterator[Breach]:
    """An average is run with the statistics that it began with, although the model's have moved."""
    states, seen = run.habits.states, set[str]()
    for step, fact in run.facts("initial statistics"):
        leaf = run.leaves.get(f"{fact.paths[0]}.running_mean")
        own = [
            key
            for key in run.habits.averages
            if leaf and run.habits.leaves[key].owner == leaf.owner
        ]
        if (
            not leaf
            or leaf.owner in seen
            or not any(run.habits.moves[key][0] <= step for key in own)
        ):
            continue
        model = run.habits.averages[own[0]].owner
        theirs = run.leaves.get(model + leaf.path.removeprefix(leaf.owner).removeprefix(".module"))
        if theirs and theirs.key in states[step] and states[step][theirs.key].numbers.any():
            seen.add(leaf.owner)
            what = (
                f"the average {run.named(leaf.owner)} is run in eval mode{fact.line} with the "
                f"statistics that it began with: {leaf.path} is still 0, unlike {theirs.path}"
            )
            remedy = (
                f"copy the buffers of {model} into {leaf.owner} as you average, or call update_bn"
            )
            yield Breach(f"{leaf.owner}.buffers", step, "stale statistics", what, remedy)


def shared_storage(run: Run) -> Iterator[Breach]:
    """What the loop keeps beside the model is the model's own memory, and each step averages it.

    A `state_dict` that is kept for saving shares the memory too, but nothing writes through it.
    """
    states, dormant = run.habits.states, run.recording.readings[0].dormant
    sharing = {
        x.aliases[0]: x
        for x in run.habits.first.values()
        if x.aliases and x.shape and x.variable not in dormant
    }
    touched = {(n, fact.paths[0]) for n, fact in run.facts("touched")}
    for path in sharing.keys() & run.weights.keys():
        key, votes = run.weights[path].key, []
        for step, fact in run.facts("updated"):
            if fact.paths[1] == path and step < run.recording.steps and key in states[step]:
                old, new = np.frombuffer(base64.b64decode(fact.value)), states[step][key].numbers
                factor = np.linalg.norm(new) / (np.linalg.norm(old) or 1)
                is_written = (step, path) in touched or not np.array_equal(old, new)
                votes.append(is_written and np.allclose(new, factor * old, 1e-5, 0))
        if len(votes) >= UPDATES_NEEDED and all(votes):
            name = sharing[path].owner or sharing[path].component
            what = (
                f"{run.named(name)} is no copy: {sharing[path].path} is the memory of {path}, so "
                "averaging writes to the model, and the average is always the last weights"
            )
            yield Breach(
                name, 1, "not an average", what, "begin the average with clones of the weights"
            )
            return


def updates_without_effect(run: Run) -> Iterator[Breach]:
    """A copy of the weights is written to again and again, and stays as it is although they move."""
    first, last = run.habits.first, run.habits.last
    for name, pairs in copies(run).items():
        written = [
            (a, w) for a, w in pairs if last[a.key].version - first[a.key].version >= UPDATES_NEEDED
        ]
        if not written:
            continue
        began, ended = (
            np.concatenate([state[a.key].numbers for a, _ in written]) for state in (first, last)
        )
        weights = np.concatenate([last[weight.key].numbers for _, weight in written])
        behind = np.abs(weights - began) > 0.01 * np.abs(began)
        is_coarse = "16" in written[0][0].dtype
        if behind.any() and (began == ended)[behind].mean() >= (0.75 if is_coarse else 1):
            leaf, weight = written[0]
            cause = (
                f"{leaf.dtype} is too coarse for so small a step"
                if is_coarse
                else f"it does not follow {weight.owner or weight.component}"
            )
            what = f"{run.named(name)} is updated, but {leaf.path} stays as it began while {weight.path} moves: {cause}"
            remedy = (
                "keep the average in float32"
                if is_coarse
                else f"update it from the weights that {weight.owner or weight.component} has now, with a decay below 1"
            )
            yield Breach(name, 1, "never moves", what, remedy)


def idle_averages(run: Run) -> Iterator[str]:
    for name, pairs in copies(run).items():
        if (
            not any(run.moves(leaf) for leaf, _ in pairs)
            and pairs[0][0].variable not in run.recording.readings[0].dormant
        ):
            yield f"A copy of the weights that never changed in {run.recording.steps} steps: {name}."


def copies(run: Run) -> dict[str, list[tuple[Leaf, Leaf]]]:
    """By object, the arrays that begin as a weight that is trained, each with that weight."""
    first, last = run.habits.first, run.habits.last
    trained: dict[tuple[int, ...], list[Leaf]] = {}
    for path in run.optimized or run.weights:
        if (
            (weight := run.weights.get(path))
            and weight.key in first
            and weight.key in last
            and run.moves(weight)
        ):
            trained.setdefault(weight.shape, []).append(first[weight.key])
    arrays = (
        x for x in first.values() if x.excerpt and x.key in last and not (x.aliases or x.rank)
    )
    found = {}
    for name, leaves in by_owner(
        x for x in arrays if x.path not in run.optimized and x.kind != "slot"
    ).items():
        pairs = [
            (leaf, weight)
            for leaf in leaves
            for weight in trained.get(leaf.shape, ())
            if weight.key != leaf.key and np.allclose(leaf.numbers, weight.numbers, 2**-7, 1e-7)
        ]
        found |= {name: pairs} if pairs else {}
    return found
