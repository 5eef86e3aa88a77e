"""An Optax transformation that keeps its count outside its state."""

import itertools

import jax
import optax


def counting_in_python():
    steps = itertools.count(1)

    def update(gradients, state, params=None):
        rate = 0.1 / next(steps)
        return jax.tree.map(lambda gradient: -rate * gradient, gradients), state

    return optax.GradientTransformation(lambda params: optax.EmptyState(), update)
