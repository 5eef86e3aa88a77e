import io
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from weightproof.errors import NotInstalled, Unavailable
from weightproof.program.history import identical
from weightproof.workers import wire
from weightproof.workers.environment import Environment
from weightproof.workers.worker import Cell, Worker

PRELUDE = Cell("import ctypes, os, sys, time, warnings", "'ready'")


@pytest.fixture(params=[True, False], ids=["forked", "spawned"])
def worker(request):
    with closing(Worker(Environment(), PRELUDE, fork=request.param)) as worker:
        yield worker


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        arrays.arrays(
            st.sampled_from(["float16", "float32", "float64", "int64", "uint32", "bool"]),
            arrays.array_shapes(min_dims=0, min_side=0),
        )
    ),
    st.text(),
)
def test_the_wire_keeps_every_bit(values, text):
    values = [*values, np.array([1.5, -0.0], ml_dtypes.bfloat16)]
    message = wire.decode(io.BytesIO(wire.encode({"arrays": values, "text": text})).read)
    assert message["text"] == text
    assert all(identical(a, b) for a, b in zip(message["arrays"], values, strict=True))


def test_cells_share_a_scope_and_stop_at_the_first_error(worker):
    cells = [Cell("x = 1; warnings.warn('careful')"), Cell("", "x + 1"), Cell("1 / 0"), Cell("")]
    warned, read, failed = worker.run(cells)
    assert (warned.warnings, read.value) == (("careful",), 2)
    assert failed.error.type == "ZeroDivisionError"
    assert worker.run([Cell("", "x")])[0].error.type == "NameError"


@pytest.mark.parametrize(
    ("source", "kind", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "ProcessDied", "Killed"),
        ("ctypes.string_at(0)", "ProcessDied", "Segmentation fault"),
        ("os._exit(7)", "ProcessDied", "exit status 7"),
        ("os.killpg(0, 9)", "ProcessDied", "Killed"),
        ("time.sleep(600)", "Hang", "no answer"),
        ("while True: print('x' * 9999)", "Hang", "no answer"),
    ],
)
def test_a_death_or_a_hang_costs_one_run(worker, source, kind, cause):
    worker.start()
    worker.patience = 0.5 if kind == "Hang" else 60
    (reply,) = worker.run([Cell(source)])
    assert reply.error.type == kind
    assert cause in reply.error.message
    worker.patience = 60
    assert worker.run([Cell("", "1")])[0].value == 1


def test_a_flood_of_output_does_not_reach_the_replies(worker):
    flood = Cell("for _ in range(2000): os.write(1, b'wp01' * 2500)", "'done'")
    assert worker.run([flood])[0].value == "done"


def test_a_refreshed_worker_remembers_nothing(worker):
    worker.run([Cell("sys.marked = True")])
    assert worker.run([Cell("", "hasattr(sys, 'marked')")])[0].value
    worker.refresh()
    assert not worker.run([Cell("", "hasattr(sys, 'marked')")])[0].value


@pytest.mark.parametrize(
    ("environment", "prelude", "error", "cause"),
    [
        (Environment(), "import no_such_framework", NotInstalled, "no_such_framework"),
        (Environment(python="/no/such/python"), "", Unavailable, "Cannot start"),
    ],
)
def test_a_worker_that_cannot_start_says_why(environment, prelude, error, cause):
    with closing(Worker(environment, Cell(prelude))) as worker, pytest.raises(error, match=cause):
        worker.start()


@pytest.mark.skipif(sys.platform != "linux", reason="only a forking worker watches its parent")
def test_a_busy_worker_leaves_with_its_files_when_the_controller_is_killed():
    controller = """
from weightproof.workers.environment import Environment
from weightproof.workers.worker import Cell, Worker
worker = Worker(Environment(), Cell("import os, time"))
print(*worker.run([Cell("", "[os.getpid(), os.environ['TMPDIR']]")])[0].value, flush=True)
worker.run([Cell(f"os.kill({__import__('os').getpid()}, 9); time.sleep(600)")])
"""
    output = subprocess.run([sys.executable, "-c", controller], capture_output=True, check=False)
    pid, scratch = output.stdout.decode().split()

    def gone():
        status = Path(f"/proc/{pid}/status")
        return not os.path.exists(scratch) and (
            not status.exists() or "zombie" in status.read_text()
        )

    assert any(gone() or time.sleep(0.1) for _ in range(300))
