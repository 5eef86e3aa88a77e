"""An average of the weights follows the model, and training does not follow the average."""

import base64
from collections.abc import Iterator

import numpy as np

from weightproof.check.judge.breach import Breach
from weightproof.check.judge.one_run.run import Run
from weightproof.state.leaf import Leaf

UPDATES_NEEDED = 3
"""How often something must have happened before it counts as what each step does."""


def swap_not_undone(run: Run) -> Iterator[Breach]:
    """The model is given its average, evaluated and trained on, while its own weights are held.

    Lookahead and Keras's overwriting also train on from an average, but keep no such copy.
    """
    last_updates = {(step, fact.paths[1]): fact.value for step, fact in run.facts("updated")}
    evaluations = {(step, fact.value): fact for step, fact in run.facts("evaluated")}
    for (step, path), trained in last_updates.items():
        state, weight = run.habits.states[step], run.weights.get(path)
        now = state.get(weight.key) if weight and step < run.recording.steps else None
        if now is None or now.sample == trained or (step, now.sample) not in evaluations:
            continue
        others = [x for x in state.values() if x.shape == now.shape and x.key != now.key]
        stored = [leaf for leaf in others if leaf.sample == trained]
        given = [leaf for leaf in others if leaf.sample == now.sample]
        if stored and (averages := [x for x in given + stored if x.key in run.habits.averages]):
            average = averages[0].holder
            what = (
                f"{now.owner} is given the average {run.named(average)} to be evaluated"
                f"{evaluations[step, now.sample].line}, and training goes on from that. Its own "
                f"weights stay behind in {stored[0].path}"
            )
            remedy = "put the model's own weights back after the evaluation"
            yield Breach(average, step + 1, "never swapped out", what, remedy)
            return


def statistics_left_out(run: Run) -> Iterator[Breach]:
    """An average is run with the statistics that it began with, although the model's have moved."""
    habits = run.habits
    for step, fact in run.facts("initial statistics"):
        if (mean := run.leaves.get(f"{fact.paths[0]}.running_mean")) is None:
            continue
        moved = (key for key in habits.averages if habits.moves[key][0] <= step)
        followed = (habits.averages[key] for key in moved if habits.leaves[key].owner == mean.owner)
        for model in {weight.owner for weight in followed}:
            means = (
                leaf
                for leaf in habits.states[step].values()
                if leaf.owner == model and leaf.path.endswith(".running_mean")
            )
            if any(leaf.shape == mean.shape and leaf.numbers.any() for leaf in means):
                what = (
                    f"{run.named(mean.owner)} averages {model}, but is run in eval mode{fact.line} "
                    f"with the statistics that it began with: {mean.path} is still 0"
                )
                remedy = f"copy the buffers of {model} as you average, or call update_bn first"
                yield Breach(f"{mean.owner}.buffers", step, "stale statistics", what, remedy)


def shared_storage(run: Run) -> Iterator[Breach]:
    """What the loop keeps beside the model is the model's own memory, and each step averages it.

    A `state_dict` that is kept for saving shares the memory too, but nothing writes through it.
    """
    states, dormant = run.habits.states, run.recording.readings[0].dormant
    sharing = {
        leaf.aliases[0]: leaf
        for leaf in run.habits.first.values()
        if leaf.aliases and leaf.shape and leaf.variable not in dormant
    }
    touched = {(step, fact.paths[0]) for step, fact in run.facts("touched")}
    for path in sorted(sharing.keys() & run.weights.keys()):
        key, is_only_scaled = run.weights[path].key, []
        for step, fact in run.facts("updated"):
            if fact.paths[1] == path and step < run.recording.steps and key in states[step]:
                old, new = np.frombuffer(base64.b64decode(fact.value)), states[step][key].numbers
                factor = np.linalg.norm(new) / (np.linalg.norm(old) or 1)
                is_written = (step, path) in touched or not np.array_equal(old, new)
                is_scaled = old.shape == new.shape and np.allclose(new, factor * old, 1e-5, 0)
                is_only_scaled.append(is_written and is_scaled)
        if len(is_only_scaled) >= UPDATES_NEEDED and all(is_only_scaled):
            name = sharing[path].holder
            what = (
                f"{run.named(name)} is no copy: {sharing[path].path} is the memory of {path}, so "
                "averaging writes to the model, and the average is always the last weights"
            )
            remedy = "begin the average with clones of the weights"
            yield Breach(name, 1, "not an average", what, remedy)
            return


def updates_without_effect(run: Run) -> Iterator[Breach]:
    """A copy of the weights is written to again and again, and stays as it is while they move."""
    first, last = run.habits.first, run.habits.last
    for name, pairs in copies(run).items():
        pairs = [(a, w) for a, w in pairs if last[a.key].version - a.version >= UPDATES_NEEDED]
        if not pairs:
            continue
        began = np.concatenate([first[average.key].numbers for average, _ in pairs])
        ended = np.concatenate([last[average.key].numbers for average, _ in pairs])
        weights = np.concatenate([last[weight.key].numbers for _, weight in pairs])
        is_behind = np.abs(weights - began) > 0.01 * np.abs(began)
        average, weight = pairs[0]
        if "16" in average.dtype:
            stuck = (began == ended)[is_behind].sum() >= 0.75 * is_behind.sum()
            cause = f"{average.dtype} is too coarse for so small a step"
            remedy = "keep the average in float32"
        else:  # Averaging a value with itself may round it.
            stuck = np.allclose(began, ended, 1e-6, 0)
            cause = f"it does not follow {weight.holder}"
            remedy = f"update it from the weights that {weight.holder} has now, at a decay below 1"
        if is_behind.any() and stuck:
            what = (
                f"{run.named(name)} is updated, but {average.path} stays as it began while "
                f"{weight.path} moves: {cause}"
            )
            yield Breach(name, 1, "never moves", what, remedy)


def idle_averages(run: Run) -> Iterator[str]:
    """One may start late, or be a reference that is meant to stay as it is."""
    dormant, steps = run.recording.readings[0].dormant, run.recording.steps
    for name, pairs in copies(run).items():
        copy, weight = pairs[0]
        is_meant = copy.kind == "average" or not (copy.variable in dormant or name == weight.holder)
        if is_meant and not any(run.moves(leaf) for leaf, _ in pairs):
            yield f"A copy of the weights that never changed in {steps} steps: {name}."


def copies(run: Run) -> dict[str, list[tuple[Leaf, Leaf]]]:
    """By object, the arrays that begin as a weight that is trained, each with that weight."""
    first, last = run.habits.first, run.habits.last
    lasting = [x for x in first.values() if x.key in last and last[x.key].shape == x.shape]
    lasting = [leaf for leaf in lasting if not (leaf.aliases or leaf.rank)]
    trained: dict[tuple[int, ...], list[Leaf]] = {}
    for leaf in lasting:
        if leaf.path in run.weights and leaf.path in (run.optimized or run.weights):
            trained.setdefault(leaf.shape, []).extend([leaf] if run.moves(leaf) else [])
    found: dict[str, list[tuple[Leaf, Leaf]]] = {}
    for leaf in lasting:
        if leaf.excerpt and leaf.path not in run.optimized and leaf.kind != "slot":
            for weight in trained.get(leaf.shape, ()):
                if weight is not leaf and np.allclose(leaf.numbers, weight.numbers, 2**-7, 1e-7):
                    found.setdefault(leaf.holder, []).append((leaf, weight))
    return found
