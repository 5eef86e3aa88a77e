"""The endless stream of programs for one contract."""

import random
from collections.abc import Iterator
from typing import Literal

from weightproof.program import words
from weightproof.program.contract import Contract
from weightproof.program.operations import Program
from weightproof.program.plan import without_skipped
from weightproof.search.sampling import sample
from weightproof.targets import strategies
from weightproof.targets.coverage import Coverage
from weightproof.targets.swarm import Swarm

Vocabulary = Literal["basic", "full"]

DRAWN_PER_SWARM = 4
RUN_PER_SWARM = 2


def programs(
    contract: Contract, vocabulary: Vocabulary, coverage: Coverage, seed: int
) -> Iterator[Program]:
    chance = random.Random(seed)
    while vocabulary == "basic":
        yield from sample(strategies.basic(contract.vocabulary), chance.getrandbits(32), 10)
    while True:
        swarm = Swarm.of(contract, chance, coverage)
        drawn = sample(strategies.full(swarm), chance.getrandbits(32), DRAWN_PER_SWARM)
        pruned = [without_skipped(program, contract) for program in drawn]
        valid = [p for p in pruned if p.operations and not words.unsupported(p, contract)]
        yield from sorted(valid, key=coverage.novelty, reverse=True)[:RUN_PER_SWARM]
