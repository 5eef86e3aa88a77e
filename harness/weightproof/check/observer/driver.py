"""Calling a job's four functions and its actions."""

import gc
import json
import tempfile
from pathlib import Path
from typing import Any

from weightproof.check.forms import Job
from weightproof.check.observer.reader import StateReader
from weightproof.check.observer.startup import described
from weightproof.check.recording import Reading
from weightproof.check.start import UserCall
from weightproof.state.discovery import Discovery
from weightproof.state.randomness import seed_global


class Driver:
    """A worker has one. It holds at most one run at a time, and reads it after each call."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._run: Any = None
        self._runs_dropped = 0

    def run(self, request: str) -> str:
        """JSON in, and JSON out: the readings, and the error that ended them, if any."""
        rows, seed, reseed, entropy, ignore = json.loads(request)
        calls, job = [UserCall(*row) for row in rows], self._job
        reader = StateReader(Discovery(ignore, job.readers), seed, reseed or job.reseed)
        if calls[0].kind in ("build", "load"):  # Otherwise the last run goes on.
            self._drop_run()
            seed_global(seed if reader.reseeds else 2**31 + entropy)
        readings: list[Reading] = []
        error = None
        for call in calls:
            reader.prepare(call)
            try:
                output, written = self._call(call, seed)
            except (Exception, SystemExit) as raised:
                function = f"action {call.argument}" if call.kind == "action" else call.kind
                error = function, *described(raised)
                break
            nothing = output is None or output is self._run
            returned = {} if nothing else reader.read_output(output)
            readings.append(reader.read(call, lambda: reader.discovery.of_run(self._run)))
            readings[-1].output, readings[-1].written = returned, written
        return json.dumps([list(map(vars, readings)), error])

    def _call(self, call: UserCall, seed: int) -> tuple[Any, list[str]]:
        """What it returned, and for a save that is dropped, what it wrote."""
        job = self._job
        if call.kind == "step":
            return job.step(self._run), []
        if call.kind == "action":
            return job.actions[call.argument](self._run), []
        if call.kind == "save" and call.argument:
            Path(call.argument).mkdir(parents=True)
            job.save(self._run, Path(call.argument))
        elif call.kind == "save":
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                job.save(self._run, Path(folder))
                return None, [path.name for path in Path(folder).iterdir()]
        else:
            self._run = job.load(Path(call.argument), seed) if call.argument else job.build(seed)
            if self._run is None:
                raise TypeError("it must return the run, not None")
        return None, []

    def _drop_run(self) -> None:
        self._run = None
        gc.collect()
        self._runs_dropped += 1
        # Freezing spares later collections all that the job has imported. It is done only early
        # on, since a run that a module still refers to would be frozen too, and never freed.
        if self._runs_dropped <= 2:
            gc.freeze()
