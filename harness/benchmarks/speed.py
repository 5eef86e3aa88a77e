"""Checked round trips per CPU second against a plain state machine, and the gain of a second job.

    python harness/benchmarks/speed.py [--seconds 40] [--scaling] [BACKEND...]

Both sides use one thread, and neither is charged for importing the framework. Ours runs every
oracle, and is charged for its controller and its workers.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import psutil

from weightproof.adapters.keras import Keras
from weightproof.adapters.platform import ONE_THREAD
from weightproof.search.findings import Findings
from weightproof.search.loop import SearchLoop, Tally
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment


@dataclass(frozen=True)
class Pace:
    per_cpu_second: float
    per_second: float
    controller_share: float


def clocks() -> tuple[float, float, float]:
    """Wall time, and the CPU time of the controller and of its workers."""
    workers = psutil.Process().children(recursive=True)
    return time.monotonic(), time.process_time(), sum(sum(w.cpu_times()[:4]) for w in workers)


def ours(backend: str, seconds: float, jobs: int) -> Pace:
    with ExitStack() as stack, ThreadPoolExecutor(jobs) as pool:
        targets = [
            stack.enter_context(closing(Target(Keras(backend), Environment(), "basic")))
            for _ in range(jobs)
        ]
        profiles, findings = list(pool.map(Target.start, targets)), Findings()
        before = clocks()
        loops = [
            SearchLoop(t, profiles[0], findings, Tally(), before[0] + seconds) for t in targets
        ]
        list(pool.map(lambda loop, seed: loop.search(seed, None), loops, range(jobs)))
        wall, controller, workers = (b - a for a, b in zip(before, clocks(), strict=True))
    trips, cpu = sum(loop.tally.operations["load"] for loop in loops), controller + workers
    return Pace(trips / cpu, trips / wall, controller / cpu)


def plain(backend: str, seconds: float) -> float:
    command = [sys.executable, str(Path(__file__).with_name("plain_machine.py")), str(seconds)]
    variables = {**os.environ, **ONE_THREAD, "KERAS_BACKEND": backend}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=["torch", "jax", "tensorflow"])
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--scaling", action="store_true", help="compare two jobs with one instead")
    arguments = parser.parse_args()
    for backend in arguments.backends:
        one = ours(backend, arguments.seconds, jobs=1)
        if arguments.scaling:
            two = ours(backend, arguments.seconds, jobs=2)
            print(f"keras-{backend}: two jobs give {two.per_second / one.per_second:.2f}x one")
            continue
        yardstick = plain(backend, arguments.seconds)
        print(
            f"keras-{backend}: {one.per_cpu_second:.2f} round trips per CPU second against "
            f"{yardstick:.2f}, {one.per_cpu_second / yardstick:.2f}x; "
            f"{one.controller_share:.1%} of the CPU time in the controller",
            flush=True,
        )


if __name__ == "__main__":
    main()
