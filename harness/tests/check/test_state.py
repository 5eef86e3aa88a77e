"""What is found in a run, and under which names. Here alone, frameworks run in pytest's process."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest

from weightproof.state.discovery import Discovery
from weightproof.state.leaf import differing


def read(run, **options):
    return Discovery(**options).of_run(run).state


def changed_by(change, run):
    """The paths that differ afterwards, with their roles."""
    before = read(run)
    change()
    after = read(run)
    return {path: (before | after)[path].role for path in differing(before, after)}


def test_one_bit_of_a_large_array_shows():
    weights = np.zeros(100_000, "uint8")
    assert changed_by(lambda: weights.put(77_777, 1), {"w": weights}) == {"w": "held"}


def test_reading_draws_nothing_and_advances_nothing():
    batches, source = (n for n in range(3)), random.Random(0)
    run = {"batches": batches, "source": source}
    assert read(run) == read(run)
    assert (next(batches), source.random()) == (0, random.Random(0).random())


def test_cycles_end():
    run = SimpleNamespace(done=3)
    run.itself = run
    assert read(run)["done"].value == "3"


def test_a_state_dict_vouches_for_what_it_holds_and_for_nothing_else():
    class Plateau:
        waited = calls = 0

        def tick(self):
            self.waited, self.calls = 1, 1

        def state_dict(self):
            return {"waited": self.waited}

    plateau = Plateau()
    changed = changed_by(plateau.tick, {"plateau": plateau})
    assert changed == {"plateau.waited": "declared", "plateau.calls": "incidental"}


def test_a_reader_opens_what_cannot_be_read():
    run = {"ticket": itertools.count(5)}
    assert "ticket" in Discovery().of_run(run).unread
    state = read(run, readers={itertools.count: lambda count: {"next": int(repr(count)[6:-1])}})
    assert (state["ticket.next"].value, state["ticket.next"].role) == ("5", "declared")


def test_torch_slots_ties_frozen_flags_and_gradients():
    torch = pytest.importorskip("torch")
    model = torch.nn.ModuleDict({name: torch.nn.Linear(2, 2, bias=False) for name in "qkv"})
    model["v"].weight = model["q"].weight
    optimizer = torch.optim.SGD(reversed(list(model.parameters())), momentum=0.9)
    run = {"optimizer": optimizer, "model": model}
    assert read(run)["model.v.weight"].value == "tied to model.q.weight"
    assert changed_by(model["k"].weight.sum().backward, run) == {
        "model.k.weight.grad": "incidental"
    }
    assert changed_by(optimizer.step, run) == {
        "model.k.weight": "declared",
        "optimizer.momentum_buffer[model.k.weight]": "declared",
    }
    frozen = changed_by(lambda: model["q"].requires_grad_(False), run)
    assert frozen == {"model.q.weight.requires_grad": "declared"}
    assert changed_by(lambda: torch.rand(1), run) == {"random.torch": "held"}


def test_jax_pytrees_and_typed_keys():
    jax = pytest.importorskip("jax")
    run = {"params": {"w": jax.numpy.ones(3)}, "key": jax.random.key(0)}
    new = {"params": {"w": jax.numpy.zeros(3)}, "key": jax.random.key(1)}
    assert changed_by(lambda: run.update(new), run).keys() == {"params.w", "key"}


@pytest.mark.nightly
def test_tensorflow_modules_averages_and_generators():
    tf = pytest.importorskip("tensorflow")
    module, source = tf.Module(), tf.random.Generator.from_seed(0)
    module.w = tf.Variable([1.0, 2.0])
    average = tf.train.ExponentialMovingAverage(0.5)
    average.apply([module.w])
    run = {"checkpoint": tf.train.Checkpoint(net=module), "ema": average, "source": source}
    assert changed_by(lambda: module.w.assign([3.0, 4.0]), run) == {"checkpoint.net.w": "declared"}
    averaged = changed_by(lambda: average.apply([module.w]), run)
    assert averaged == {"ema.average[checkpoint.net.w]": "declared"}
    assert changed_by(lambda: source.normal([1]), run) == {"source": "held"}


@pytest.mark.nightly
@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_keras_state_has_the_same_names_in_every_build(package):
    keras = pytest.importorskip(package)

    def trained():
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
        model.compile(keras.optimizers.Adam(), "mse", run_eagerly=True)
        model.train_on_batch(np.ones((1, 2)), np.ones((1, 2)))
        return read({"model": model})

    first = trained()
    assert first["model.optimizer.momentums[model.dense_0.kernel]"].role == "declared"
    assert differing(first, trained()) == []
