"""What a command costs, with every process that it starts."""

import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from typing import NamedTuple

import psutil

_PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: int
    """The peak, in bytes, with shared pages divided among their processes."""
    disk: int
    """The peak, in its temporary folder."""
    output: str


def cost(
    *arguments: str,
    statuses: tuple[int, ...] = (0,),
    variables: Mapping[str, str] = {},
    cwd: str = "",
) -> Cost:
    """Of `python ARGUMENTS`, in an empty folder unless `cwd` is given."""
    # Otherwise the time of a process that outlives its parent would be counted nowhere.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    began, spent, memory, disk = time.monotonic(), sum(os.times()[2:4]), 0, 0
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        settings = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "TMPDIR": folder, **variables}
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=cwd or folder, env=settings, stdout=log, stderr=log)
        while process.poll() is None:
            time.sleep(0.2)
            with contextlib.suppress(psutil.Error, OSError):
                family = psutil.Process().children(recursive=True)
                memory = max(memory, sum(member.memory_full_info().pss for member in family))
                disk = max(disk, _size(folder))
        wall = time.monotonic() - began
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        log.seek(0)
        output = log.read()
    if process.returncode not in statuses:
        raise SystemExit(f"{arguments} exited with {process.returncode}:\n{output}")
    return Cost(wall, sum(os.times()[2:4]) - spent, memory, disk, output)


def _size(folder: str) -> int:
    paths = (os.path.join(root, name) for root, _, names in os.walk(folder) for name in names)
    return sum({status.st_ino: status.st_size for status in map(os.lstat, paths)}.values())
