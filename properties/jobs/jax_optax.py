"""JAX with Optax: clipping, AdamW on a schedule, gradient accumulation, an EMA and a key."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import weightproof

OPTIMIZER = optax.MultiSteps(
    optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(0.05, 6))),
    every_k_schedule=2,
)


def initial_state(seed: int) -> dict:
    key, first, second = jax.random.split(jax.random.PRNGKey(seed), 3)
    params = {"hidden": jax.random.normal(first, (6, 8)), "out": jax.random.normal(second, (8,))}
    return {"params": params, "ema": params, "opt_state": OPTIMIZER.init(params), "key": key}


def loss_of(params: dict, inputs: jax.Array) -> jax.Array:
    return jnp.mean((jnp.tanh(inputs @ params["hidden"]) @ params["out"] - inputs.sum(1)) ** 2)


@jax.jit
def update(state: dict) -> tuple[dict, jax.Array]:
    key, draw = jax.random.split(state["key"])
    loss, gradients = jax.value_and_grad(loss_of)(state["params"], jax.random.normal(draw, (8, 6)))
    updates, opt_state = OPTIMIZER.update(gradients, state["opt_state"], state["params"])
    params = optax.apply_updates(state["params"], updates)
    ema = optax.incremental_update(params, state["ema"], step_size=0.1)
    return {"params": params, "ema": ema, "opt_state": opt_state, "key": key}, loss


def step(state: dict) -> jax.Array:
    """A step must change its run, so the new pytree goes back into the same dict."""
    new, loss = update(state)
    state.update(new)
    return loss


def load(folder: Path, seed: int) -> dict:
    with np.load(folder / "state.npz") as arrays:
        leaves = [jnp.asarray(arrays[f"arr_{n}"]) for n in range(len(arrays))]
    return jax.tree.unflatten(jax.tree.structure(initial_state(seed)), leaves)


job = weightproof.Job(
    build=initial_state,
    step=step,
    save=lambda state, folder: np.savez(folder / "state.npz", *jax.tree.leaves(state)),
    load=load,
)
