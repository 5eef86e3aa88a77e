"""Our reducer against Hypothesis's shrinker, from the same failing programs on a real framework.

    python harness/benchmarks/reduction.py [--target torch] [--failures 5]

Executions are distinct programs that had to be run, so neither side pays for repeats.
"""

import argparse
import random
from contextlib import closing, suppress

import hypothesis
from hypothesis.errors import NoSuchExample

from weightproof.adapters import registry
from weightproof.program import describe, words
from weightproof.program.operations import Program
from weightproof.program.plan import without_skipped
from weightproof.search.reduce import Reduction, reduce
from weightproof.targets import strategies
from weightproof.targets.coverage import Coverage
from weightproof.targets.swarm import Swarm
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

SHRINKING = hypothesis.settings(
    max_examples=4,
    phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    database=None,
    deadline=None,
)


class SameFailure:
    """Holds for the first failing program that it meets, and for those that fail alike."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.start: Reduction[Program] | None = None
        self.verdicts: dict[str, bool] = {}

    def __call__(self, program: Program) -> bool:
        key = program.model_dump_json()
        if key in self.verdicts or words.unsupported(program, self.target.runner.contract):
            return self.verdicts.get(key, False)
        examination = self.target.examine(program)
        if self.start is None:
            if not examination.failures:
                return False
            self.start = Reduction(program, examination.failures[0], examination)
        first = self.start.failure
        self.verdicts[key] = any(self.target.same_failure(first, f) for f in examination.failures)
        return self.verdicts[key]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="torch")
    parser.add_argument("--failures", type=int, default=5)
    arguments = parser.parse_args()
    chance, counts = random.Random(0), list[tuple[int, int]]()
    with closing(Target(registry.adapter(arguments.target), Environment())) as target:
        contract = target.runner.contract
        while len(counts) < arguments.failures:
            drawn = strategies.full(Swarm.of(contract, chance, Coverage()))
            programs, fails = drawn.map(lambda p: without_skipped(p, contract)), SameFailure(target)
            with suppress(NoSuchExample):
                shrunk = hypothesis.find(programs, fails, settings=SHRINKING, random=chance)
                assert fails.start
                reduced = reduce(target, fails.start)
                counts.append((reduced.executions, len(fails.verdicts) - 1))
                print(f"ours       {counts[-1][0]:4}  {describe.sequence(reduced.program)}")
                print(f"Hypothesis {counts[-1][1]:4}  {describe.sequence(shrunk)}", flush=True)
    ours, theirs = map(sum, zip(*counts, strict=True))
    print(f"{ours} executions against {theirs}: {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
