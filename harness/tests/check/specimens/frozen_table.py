"""AdamW over a table that has no gradient. The loss depends on the table unless it is "unused"."""

import sys

import jax
import jax.numpy as jnp
import optax

share = 0.0 if sys.argv[1] == "unused" else 1.0
keys = jax.random.split(jax.random.key(0), 3)
inputs = jax.random.normal(keys[0], (8, 4))
weights = {"table": jax.random.normal(keys[1], (8, 4)), "out": jax.random.normal(keys[2], (4,))}
optimizer = optax.adamw(0.05, weight_decay=0.1)
slots = optimizer.init(weights)


def error(weights):
    shifted = inputs + share * jax.lax.stop_gradient(weights["table"])
    return jnp.square(shifted @ weights["out"] - 1).mean()


@jax.jit
def step(weights, slots):
    loss, gradients = jax.value_and_grad(error)(weights)
    updates, slots = optimizer.update(gradients, slots, weights)
    return optax.apply_updates(weights, updates), slots, loss


for _ in range(6):
    weights, slots, loss = step(weights, slots)
