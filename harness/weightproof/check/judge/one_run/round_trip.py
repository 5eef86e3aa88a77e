"""What a save writes is what the model holds then."""

from collections import Counter
from collections.abc import Iterator

from weightproof.check.judge.breach import Breach, by_owner
from weightproof.check.judge.one_run.run import Run
from weightproof.check.recording import family


def stale_saves(run: Run) -> Iterator[Breach]:
    """A file is written after training has begun with a model's first weights, and none with later.

    A best model may be old too, and a frozen reference may be saved beside the trained one.
    """
    habits = run.habits
    writes = [
        (step, name, reading.files[name].holds)
        for step, reading in enumerate(run.recording.readings)
        for name in reading.written
        if step and name in reading.files
    ]
    saved = frozenset().union(*(holds for _, _, holds in writes))
    trained = (run.weights[path] for path in run.optimized or run.weights if path in run.weights)
    for model, leaves in by_owner(x for x in trained if x.key in habits.first).items():
        initial = {habits.first[leaf.key].excerpt for leaf in leaves}
        later = {state[x.key].excerpt for state in habits.states for x in leaves if x.key in state}
        still_held = {leaf.excerpt for leaf in habits.last.values() if leaf.role == "declared"}
        stale = [(step, name) for step, name, holds in writes if holds & initial - still_held]
        if stale and saved.isdisjoint(later - initial):
            step, name = stale[0]
            line = "".join(f" ({line})" for line in run.recording.wrote.get(family(name), ())[:1])
            what = (
                f"{name} is written after step {step}{line} with the weights that "
                f"{run.named(model)} began with"
            )
            remedy = "take the weights from the model as you save, and not from a copy made before"
            yield Breach(model, step, "stale weights", what, remedy, {leaf.key for leaf in leaves})


def snapshots_that_follow(run: Run) -> Iterator[Breach]:
    """A `state_dict` is kept while training goes on, and then loaded back, or saved once.

    One that is made once and saved again and again is meant to follow the model.
    """
    saves = list(run.facts("saved late"))
    times = Counter(fact.value for _, fact in saves)
    uses = [(step, fact, "saved") for step, fact in saves if times[fact.value] == 1]
    uses += [(step, fact, "loaded back") for step, fact in run.facts("loaded late")]
    for step, fact, use in uses:
        model = fact.paths[0] or "the model"
        what = (
            f"the state_dict that is {use}{fact.line} was taken {fact.value}, but has followed "
            f"{model} since: it holds the weights of step {step}"
        )
        remedy = "keep copy.deepcopy of the state_dict, whose tensors are the model's own"
        yield Breach(model, step, "not a snapshot", what, remedy)
