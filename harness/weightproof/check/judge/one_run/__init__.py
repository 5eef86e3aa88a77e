"""The oracles that judge one uninterrupted run. They have the names of the search's oracles.

Each failure rests on a fact that no sound practice explains. What is only suspicious is a note.
"""

from collections.abc import Callable, Iterator

from weightproof.check.judge.breach import Breach
from weightproof.check.judge.one_run import averages, reassignment, round_trip, structure
from weightproof.check.judge.one_run.run import Run

CHECKS: dict[str, tuple[Callable[[Run], Iterator[Breach]], ...]] = {
    "reassignment": (
        reassignment.replaced_weights,
        reassignment.replaced_after_tracing,
        reassignment.scheduler_of_another_optimizer,
        reassignment.weights_cut_off,
        reassignment.flags_changed_after_tracing,
        reassignment.decay_without_gradient,
    ),
    "ema-persistence": (
        averages.swap_not_undone,
        averages.statistics_left_out,
        averages.shared_storage,
        averages.updates_without_effect,
    ),
    "structure": (structure.ties_undone, structure.variables_made_twice),
    "replicas": (structure.replicas_drifting,),
    "weight-round-trip": (round_trip.stale_saves, round_trip.snapshots_that_follow),
}


def breaches(run: Run) -> Iterator[tuple[str, Breach]]:
    for oracle, checks in CHECKS.items():
        yield from ((oracle, breach) for check in checks for breach in check(run))


def exercised(run: Run) -> dict[str, int]:
    """How many things each oracle had to look at."""
    weights, files = run.weights.values(), run.recording.readings[-1].files.values()
    return {
        "reassignment": len(weights),
        "ema-persistence": len(run.habits.averages) + len(averages.copies(run)),
        "structure": len(weights),
        "replicas": sum(leaf.rank is not None for leaf in weights),
        "weight-round-trip": sum(bool(file.holds) for file in files),
    }


def notes(run: Run) -> Iterator[str]:
    yield from reassignment.idle_weights(run)
    yield from averages.idle_averages(run)
