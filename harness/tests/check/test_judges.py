"""The judges are functions of recordings, so these are written by hand and nothing is run."""

import numpy as np
import pytest

from weightproof.check.judge import blame, one_run
from weightproof.check.judge.changed import ChangedRestart
from weightproof.check.judge.compare import CallPair, Comparison
from weightproof.check.judge.evaluation import EvaluatedModel
from weightproof.check.judge.files import Products
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.harm import judge
from weightproof.check.judge.one_run.run import Run
from weightproof.check.judge.restarts import FROM_SCRATCH, IGNORED, Restarts
from weightproof.check.program import PlannedCall
from weightproof.check.recording import END, Fact, File, Reading, Recording
from weightproof.state import arrays
from weightproof.state.leaf import Leaf, Owner

STEPS = 6


def array(path, values, kind="weight", role="declared", **more):
    """It belongs to the object that the first part of its path names."""
    values, name = np.float32(values), path.partition(".")[0]
    fingerprint = arrays.of_array(values, "float32", values.shape)
    more = {"variable": name, "owner": name if role == "declared" else "", **more}
    return Leaf(path, name, kind, role, *fingerprint, **more)


def held(path, values):
    return array(path, values, "array", "held")


def plain(path, value, kind="counter", role="declared", **more):
    name = path.partition(".")[0]
    return Leaf(path, name, kind, role, str(value), variable=name, owner=name, **more)


def values(step, seed=0):
    return np.random.default_rng([seed, step]).normal(size=4)


def weight(step, path="model.w", seed=0):
    return array(path, values(step, seed))


def updates(path, optimizer="optimizer"):
    return plain(f"{optimizer}.updates[{path}]", "in group 0", "updates", about=path)


def state(leaves):
    return {leaf.key: leaf for leaf in leaves}


def recording(leaves_at, steps=range(STEPS + 1), *, batch_of=lambda step: step, **fields):
    """Each further field of the readings is given as a dict by step."""
    readings = []
    for step in steps:
        batch = array("output.batch", values(batch_of(step), seed=9), "position")
        own = {name: by_step[step] for name, by_step in fields.items() if step in by_step}
        readings.append(Reading(state(leaves_at(step)), state([batch] if readings else []), **own))
    readings[-1].output[END.key] = END
    return Recording(readings)


def average(step):
    return values(0) if step == 0 else 0.9 * average(step - 1) + 0.1 * values(step)


HELD = {
    "an average": (True, average),
    "data": (False, lambda step: values(0, seed=1)),
    "the batch": (False, lambda step: values(step, seed=9)),
    "a tally of whole numbers": (False, lambda step: step * np.ones(4)),
    "a history that gains an entry": (False, lambda step: values(1) * (np.arange(4) < step)),
    "a buffer that is emptied": (False, lambda step: values(step, seed=2) * (step % 3)),
    "the weights before the step": (False, lambda step: values(max(0, step - 1))),
}


@pytest.mark.parametrize("name", ["ema", "loss_history"])
@pytest.mark.parametrize(("is_state", "values_at"), HELD.values(), ids=HELD)
def test_state_is_told_by_what_it_does_and_not_by_its_name(name, is_state, values_at):
    twin = recording(lambda step: [weight(step), held(name, values_at(step) + 0.0)])
    habits = Habits(twin.readings)
    assert habits.is_state(habits.leaves[name]) == is_state


def test_the_entries_that_an_unknown_object_gains_are_no_state():
    def leaves(step):
        return [weight(step), plain("saver.count", step), plain(f"saver.saved.{step}", step)]

    habits = Habits(recording(leaves, owners={STEPS: {"saver": Owner("object", "Saver")}}).readings)
    assert habits.is_state(habits.leaves["saver.count"])
    assert not habits.is_state(habits.leaves["saver.saved.3"])


def blamed(twin_at, restart_at, cut=3):
    twin, restart = recording(twin_at), recording(restart_at, range(cut, STEPS + 1))
    calls = [PlannedCall("step" if n > cut else "load", (None,) * n) for n in range(cut, STEPS + 1)]
    pairs = [
        CallPair.of(call, reading, twin.readings, Comparison())
        for call, reading in zip(calls, restart.readings, strict=True)
    ]
    habits = Habits(twin.readings)
    return [cause.component for cause in blame.evident(judge(pairs, habits), habits)]


def test_an_average_that_starts_again_is_blamed():
    def twin(step):
        return [weight(step), held("smoothed", average(step))]

    assert blamed(twin, twin) == []
    assert blamed(twin, lambda n: [weight(n), held("smoothed", average(n - 3))]) == ["smoothed"]


def test_what_the_next_step_erases_is_not_blamed():
    def twin(step):
        return [weight(step), plain("schedule.last", step)]

    assert blamed(twin, lambda n: [weight(n), plain("schedule.last", n * (n > 3))]) == []
    assert blamed(twin, lambda n: [weight(n), plain("schedule.last", n - 3)]) == ["schedule"]


def saved(step, name="last.pt"):
    return {name: File(f"{name} {step}", 2000, time=step, holds=frozenset([weight(step).excerpt]))}


def restarts(starts, **options):
    """Of a run that saves after steps 2 and 4. `starts` says where each cut goes on from."""
    files = {step: saved(step - step % 2) for step in range(2, STEPS + 1)}
    twin = recording(lambda n: [weight(n)], written={2: ["last.pt"], 4: ["last.pt"]}, files=files)
    recordings = {
        cut: recording(lambda n: [weight(n)], range(start, STEPS + 1), **options)
        for cut, start in starts.items()
    }
    return Restarts(twin, Habits(twin.readings), False, recordings)


@pytest.mark.parametrize(
    ("starts", "wrong"),
    [({2: 2, 4: 4}, None), ({2: 0, 4: 0}, FROM_SCRATCH), ({2: 2, 4: 2}, IGNORED)],
)
def test_a_restart_is_placed_by_the_state_that_it_starts_with(starts, wrong):
    placed = restarts(starts)
    assert placed.aligned(4) == starts[4]
    assert getattr(placed.wrong_start(4), "component", None) == wrong


@pytest.mark.parametrize(("size", "checkpoints"), [(20, {"state", "last.pt"}), (9000, {"state"})])
def test_weights_that_were_read_unseen_are_in_the_file_beside_one_too_small(size, checkpoints):
    files = {n: saved(n) | {"state": File(f"state {n}", size)} for n in range(2, STEPS + 1)}
    written = dict.fromkeys((2, 4), ("state", "last.pt"))
    twin = recording(lambda n: [weight(n)], written=written, files=files)
    again = {cut: recording(lambda n: [weight(n)], range(cut, STEPS + 1)) for cut in (2, 4)}
    for restart in again.values():
        restart.read["state"] = ()
    assert Restarts(twin, Habits(twin.readings), False, again).checkpoints == checkpoints


def test_a_restart_that_gets_an_earlier_batch_has_repeated_steps():
    assert restarts({2: 2}).displacement(2) is None
    assert restarts({2: 2}, batch_of=lambda step: step - 2).displacement(2).skipped == -2


@pytest.mark.parametrize(
    ("left", "differs"),
    [
        (saved(3, "20240101/a.pt"), False),
        (saved(3, "20991231/a.pt"), False),
        (saved(5, "a.pt"), True),
    ],
)
def test_a_product_is_compared_by_content_under_any_folder(left, differs):
    twin = recording(lambda n: [weight(n)], files={STEPS: saved(3, "20240101/a.pt")})
    restart = recording(lambda n: [weight(n)], range(2, STEPS + 1), files={STEPS: left})
    assert bool(Products(frozenset()).differences(restart, 2, 2, twin)) == differs


def labels(twin):
    return [breach.label for _, breach in one_run.breaches(Run(twin, Habits(twin.readings)))]


@pytest.mark.parametrize("has_orphan", [True, False])
def test_a_weight_outside_the_optimizer_fails_only_beside_one_outside_the_model(has_orphan):
    def leaves(step):
        orphan = [weight(0, "optimizer.params.0", seed=2), updates("optimizer.params.0")]
        own = [weight(step), updates("model.w"), weight(0, "model.head", seed=1)]
        return own + orphan if has_orphan else own

    twin = recording(leaves, facts={1: [Fact("gradient", ["model.w", "model.head"])]})
    assert labels(twin) == (["never trained"] if has_orphan else [])


@pytest.mark.parametrize(("writes", "found"), [(1, ["never moves"]), (0, [])])
def test_a_copy_that_stays_as_it_began_fails_only_if_it_is_written_to(writes, found):
    def leaves(step):
        kept = held("kept", values(0))._replace(version=writes * step)
        return [weight(step), updates("model.w"), kept]

    assert labels(recording(leaves)) == found


def test_a_buffer_may_grow_to_the_shape_of_a_weight():
    twin = recording(lambda n: [weight(n), array("observer.low", values(n, 1)[: 2 + 2 * (n > 0)])])
    assert labels(twin) == []


@pytest.mark.parametrize(("step", "found"), [(0, ["stale weights"]), (2, [])])
def test_a_save_may_have_older_weights_but_not_only_the_first(step, found):
    twin = recording(lambda n: [weight(n)], written={4: ["last.pt"]}, files={4: saved(step)})
    assert labels(twin) == found


@pytest.mark.parametrize(("called", "found"), [("model.module", ["replicas drift"]), ("model", [])])
def test_replicas_may_differ_if_their_wrapper_is_called(called, found):
    def leaves(step):
        own = (weight(step, seed=rank * step)._replace(rank=rank) for rank in (0, 1))
        return [*own, updates("model.w")]

    owners = {STEPS: {"model": Owner("model", "DistributedDataParallel")}}
    assert labels(recording(leaves, owners=owners, facts={1: [Fact("called", [called])]})) == found


def two_weights(step, other_step, name="model"):
    leaves = weight(step, f"{name}.a"), weight(other_step, f"{name}.b", seed=1)
    return list(leaves)


@pytest.mark.parametrize(
    ("steps", "label"),
    [
        ((6, 6), ""),
        ((2, 2), ""),
        ((0, 0), "not loaded"),
        ((6, 99), "partly loaded"),
        ((2, 6), "a mix of two steps"),
    ],
)
def test_an_evaluated_model_is_matched_by_its_values(steps, label):
    twin = recording(lambda step: two_weights(step, step))
    reading = Reading(state(two_weights(*steps, name="served")))
    [model] = EvaluatedModel.all_of([reading], Run(twin, Habits(twin.readings)))
    assert getattr(model.breach(), "label", "") == label


@pytest.mark.parametrize(("order", "found"), [("xy", []), ("yx", ["misplaced"]), ("", ["lost"])])
def test_slots_follow_their_weights_whatever_these_are_called_now(order, found):
    def leaves(step, names="ab", slots="ab"):
        for seed, name in enumerate(names):
            yield weight(step, f"model.{name}", seed)
            yield plain(f"model.{name}.requires_grad", True, "trainable", about=f"model.{name}")
        for seed, name in enumerate(slots, 5):
            yield array(f"optimizer.m[{name}]", values(step, seed), "slot", about=f"model.{name}")

    twin, restart = recording(leaves), recording(lambda n: leaves(n, "xy", order), range(3, 7))
    changed = ChangedRestart(twin, Habits(twin.readings), 3, restart, Recording([]))
    assert [one.label for one in (*changed.lost_state(), *changed.misplaced_slots())] == found
