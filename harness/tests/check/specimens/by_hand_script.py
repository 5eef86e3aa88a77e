"""JAX without Optax. Its momentum is not loaded if it "forgets"."""

import os
import sys

import jax
import numpy as np

inputs, weights = (jax.random.normal(key, (4, 4)) for key in jax.random.split(jax.random.key(0)))
velocity, done = 0 * weights, 0
if os.path.exists("last.npz"):
    saved = np.load("last.npz")
    weights, done = jax.numpy.asarray(saved["weights"]), int(saved["done"])
    if sys.argv[1] != "forgets":
        velocity = jax.numpy.asarray(saved["velocity"])


@jax.jit
def step(weights, velocity):
    velocity = 0.9 * velocity + jax.grad(lambda w: ((inputs @ w - 1) ** 2).mean())(weights)
    return weights - 0.05 * velocity, velocity


for number in range(done + 1, 7):
    weights, velocity = step(weights, velocity)
    if number % 2 == 0:
        np.savez("last.npz", weights=weights, velocity=velocity, done=number)
