"""The endless stream of programs for one contract."""

import random
from collections.abc import Iterator
from typing import Literal

from weightproof.program import operations as ops
from weightproof.program import words
from weightproof.program.contract import Contract
from weightproof.program.operations import Program
from weightproof.program.plan import without_skipped
from weightproof.program.spec import ModelSpec, OptimizerSpec, Part
from weightproof.search.sampling import sample
from weightproof.targets import placement, strategies
from weightproof.targets.coverage import Coverage
from weightproof.targets.swarm import Swarm

Vocabulary = Literal["basic", "full"]

DRAWN_PER_SWARM = 4
RUN_PER_SWARM = 2


def opening(contract: Contract, seed: int) -> Program:
    """A plain program that gives every oracle something to check, however short the search is."""
    supported = contract.vocabulary
    optimizer = OptimizerSpec(
        algorithm=Part(kind="adam" if "algorithm=adam" in supported else "sgd"),
        ema="optimizer.ema" in supported,
    )
    operations: list[ops.Operation] = [
        ops.SetWeights(seed=seed),
        ops.Train(seed=seed),
        ops.Assign(seed=seed + 1),
        ops.Save(),
        ops.Load(),
        ops.Train(seed=seed + 1),
    ]
    return Program(
        model=ModelSpec(ranks=2 if contract.has_replicas else 1),
        optimizer=optimizer,
        operations=tuple(op for op in operations if op.op in supported),
    )


def programs(
    contract: Contract, vocabulary: Vocabulary, coverage: Coverage, seed: int
) -> Iterator[Program]:
    chance = random.Random(seed)
    while vocabulary == "basic":
        yield from sample(strategies.basic(contract.vocabulary), chance.getrandbits(32), 10)
    yield opening(contract, chance.randrange(50))
    placing = random.Random(f"placement {seed}")
    while True:
        swarm = Swarm.of(contract, chance, coverage)
        drawn = sample(strategies.full(swarm), chance.getrandbits(32), DRAWN_PER_SWARM)
        drawn = [placement.varied(program, contract, swarm, placing) for program in drawn]
        pruned = [without_skipped(program, contract) for program in drawn]
        valid = [p for p in pruned if p.operations and not words.unsupported(p, contract)]
        yield from sorted(valid, key=coverage.novelty, reverse=True)[:RUN_PER_SWARM]
