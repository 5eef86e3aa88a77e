"""The short sweep of a target that is too slow for the whole one.

Keras's classes are the same on every backend, so `keras-torch` sweeps them for all. What each
backend implements by itself is tried here: its `fit`, its casts, and its sum over replicas.
"""

import random
from collections.abc import Iterator
from itertools import product
from typing import get_args

from weightproof.program import operations as ops
from weightproof.program import spec, words
from weightproof.program.contract import Contract
from weightproof.program.operations import Program
from weightproof.program.spec import Layer, ModelSpec
from weightproof.targets.sweep import SGD, SWITCHES, model_of, of_usages, resumed

EPOCHS = 2


def programs(contract: Contract, seed: int) -> list[Program]:
    chance = random.Random(seed)
    found = list(_of_distribution(contract, chance))
    found += [*_of_callbacks(), *_of_precisions()] if contract.published == "keras" else []
    found += of_usages(contract)
    found = [program.but(model=program.model.but(inspected=False)) for program in found]
    return [p for p in chance.sample(found, len(found)) if not words.unsupported(p, contract)]


def _of_callbacks() -> Iterator[Program]:
    """Each kind after an epoch and after a batch, where the two differ."""
    callbacks = (
        ops.Callback(kind=kind, per_batch=per_batch).meaningful(EPOCHS)
        for kind, per_batch in product(ops.CALLBACKS, [False, True])
    )
    for callback in dict.fromkeys(callbacks):
        fit = ops.Fit().but(epochs=EPOCHS, batches=2, callbacks=[callback])
        yield Program(optimizer=SGD.but(ema="ema" in callback.kind), operations=(fit,))


def _of_precisions() -> Iterator[Program]:
    model = model_of([Layer(name="l0", kind=kind) for kind in spec.LAYERS if kind != "dropout"])
    for field, precision in words.choices(ModelSpec):
        if field == "precision":
            yield resumed(model.but(precision=precision), SGD, steps=1)


def _of_distribution(contract: Contract, chance: random.Random) -> Iterator[Program]:
    """Each switch on several replicas, where too few random programs are distributed to meet it."""
    if contract.sharding is None or contract.has_replicas:
        return
    sizes = [pair for pair in product(contract.sharding.ranks, repeat=2) if max(pair) > 1]
    extras = [extra for extra in get_args(spec.Extra) if f"extra={extra}" in contract.words]
    for switch in SWITCHES:
        saved, loaded = chance.choice(sizes)
        moved = (ops.Save(), ops.Load().but(ranks=loaded if loaded != saved else 0))
        yield resumed(ModelSpec().but(ranks=saved, extras=extras), SGD.but(**switch), moved)
