"""The model keeps its shape."""

import pytest
from numpy.testing import assert_equal

from weightproof.program.operations import Freeze, Program, Train
from weightproof.program.spec import Call, Layer, ModelSpec


@pytest.mark.needs("freeze")
def test_a_frozen_layer_stays_as_it_is_while_the_other_trains(framework):
    names = "l0", "l1"
    model = ModelSpec(layers=[Layer(name=n) for n in names], calls=[Call(layer=n) for n in names])
    built, _, trained = framework.run(
        Program(model=model, operations=[Freeze(layer="l0"), Train()])
    )

    assert_equal(trained.weights["weight/l0.kernel"], built.weights["weight/l0.kernel"])
    assert (trained.weights["weight/l1.kernel"] != built.weights["weight/l1.kernel"]).any()


@pytest.mark.needs("train")
def test_variables_are_neither_added_nor_lost(target, holds):
    """Not by rebuilding, loading, copying or calling it again. So tied weights stay tied."""
    holds("structure/variables")


@pytest.mark.needs("train")
def test_frozen_weights_stay_frozen(target, holds):
    """They do so through every route that promises it."""
    holds("structure/loading")


@pytest.mark.needs("train")
def test_frozen_weights_do_not_train(target, holds):
    """Freezing takes effect, and training moves none of them."""
    holds("structure/freezing")


@pytest.mark.needs("model.inspected")
def test_settings_survive_a_load(target, holds):
    """Each option of each class is as it was, in the config and in the public attributes."""
    holds("structure/settings")


@pytest.mark.needs("model.inspected")
def test_constructors_keep_their_options(target, holds):
    """A number or a flag that a stock class is given is the one that it reports."""
    holds("structure/options")
