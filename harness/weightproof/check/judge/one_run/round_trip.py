"""What a save writes is what the model holds then."""

from collections.abc import Iterator

from weightproof.check.judge.one_run.run import Breach, Run, by_owner
from weightproof.check.recording import family


def stale_saves(run: Run) -> Iterator[Breach]:
    """A file is written after training has begun with a model's first weights, and none with later.

    A best model may be old too, and a frozen reference may be saved beside the trained one.
    """
    first, readings = run.habits.first, run.recording.readings
    written = [
        (n, name, r.files[name])
        for n, r in enumerate(readings)
        for name in r.written
        if n and name in r.files
    ]
    found = frozenset().union(*(file.holds for _, _, file in written))
    trained = (
        x
        for p, x in run.weights.items()
        if x.key in first and (p in run.optimized or not run.optimized)
    )
    for model, leaves in by_owner(trained).items():
        initial = {first[x.key].excerpt for x in leaves if x.excerpt != first[x.key].excerpt}
        later = {
            state[x.key].excerpt for state in run.habits.states for x in leaves if x.key in state
        }
        idle = {
            first[x.key].excerpt
            for x in run.habits.leaves.values()
            if x.key in first and x.owner != model and x.role == "declared"
        }
        stale = [(n, name) for n, name, file in written if file.holds & initial - idle]
        if stale and not found & (later - {first[leaf.key].excerpt for leaf in leaves}):
            step, name = stale[0]
            stack = run.recording.wrote.get(family(name))
            line = f" ({stack[0]})" if stack else ""
            what = f"{name} is written after step {step}{line} with the weights that {run.named(model)} began with"
            remedy = "take the weights from the model as you save, and not from a copy made before"
            yield Breach(model, step, "stale weights", what, remedy, {leaf.key for leaf in leaves})
