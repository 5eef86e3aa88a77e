"""The memory of a long run, minute by minute. The arguments go to `weightproof run`.

python harness/benchmarks/memory.py --budget 30m
"""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

MEGABYTE = 2**20


def main() -> int:
    began = time.monotonic()
    run = psutil.Popen([sys.executable, "-m", "weightproof", "run", *sys.argv[1:]])
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired, subprocess.TimeoutExpired):
            # Proportional sizes, since a fork shares most of its pages with its parent.
            workers = sum(child.memory_full_info().pss for child in run.children(recursive=True))
            print(
                f"minute {(time.monotonic() - began) / 60:3.0f}: "
                f"controller {run.memory_info().rss / MEGABYTE:4.0f} MB, "
                f"workers {workers / MEGABYTE:5.0f} MB",
                flush=True,
            )
            run.wait(60)
    print(f"ended after {time.monotonic() - began:.0f} s with exit status {run.returncode}")
    return int(run.returncode)


if __name__ == "__main__":
    sys.exit(main())
