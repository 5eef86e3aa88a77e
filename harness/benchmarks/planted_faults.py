"""How reliably the search finds each fault that is planted in the reference target.

    python harness/benchmarks/planted_faults.py [--seeds 20] [--programs 300] [FAULT...]

A fault counts as found when the expected oracle is the first to object to a program, since that is
the one under which it would be reported.
"""

import argparse
import statistics
from contextlib import closing
from itertools import islice

from weightproof.adapters.reference import Reference
from weightproof.program.operations import Program
from weightproof.reference.faults import FAULTS
from weightproof.targets import generator
from weightproof.targets.coverage import Coverage
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment


def generated(seed: int, count: int) -> list[Program]:
    """What a search with this seed runs. Until it finds something, that is so for any fault."""
    coverage, programs = Coverage(), []
    for program in islice(
        generator.programs(Reference().contract({}), "full", coverage, seed), count
    ):
        coverage.add(program)
        programs.append(program)
    return programs


def programs_needed(target: Target, oracle: str, programs: list[Program]) -> int | None:
    for count, program in enumerate(programs, start=1):
        failures = target.examine(program).failures
        if failures and failures[0].oracle == oracle:
            return count
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", default=list(FAULTS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--programs", type=int, default=300)
    arguments = parser.parse_args()
    searches = [generated(seed, arguments.programs) for seed in range(arguments.seeds)]
    print(f"{'fault':24}{'oracle':20}found  median  most")
    for name in arguments.faults:
        oracle = FAULTS[name].oracle
        with closing(Target(Reference(name), Environment())) as target:
            found = [n for search in searches if (n := programs_needed(target, oracle, search))]
        median, most = statistics.median(found or [0]), max(found, default=0)
        print(
            f"{name:24}{oracle:20}{len(found):2}/{len(searches)}{median:8.0f}{most:6}", flush=True
        )


if __name__ == "__main__":
    main()
