"""Running a `Job` in workers that have imported it."""

import contextlib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from weightproof.check.forms import Command
from weightproof.check.recording import Reading, Recording, UserError
from weightproof.check.run.experiments import Experiments
from weightproof.check.run.launcher import BOOTSTRAP
from weightproof.check.start import FIRST_HASH_SEED, SECOND_HASH_SEED, Description, Start
from weightproof.errors import BadInput, HarnessFault, NotInstalled
from weightproof.state.leaf import Leaf
from weightproof.workers.environment import Environment
from weightproof.workers.worker import Snippet, Worker

# The job's interpreter need not have weightproof, and nor need the processes that the job spawns.
_PRELUDE = """\
import sys
sys.path.insert(0, {!r})
from weightproof.check.observer.loading import open_job
driver, greeting = open_job({!r}, {!r}, {!r})
"""


class JobExperiments(Experiments):
    """One interpreter with the first hash seed, and one with another. Both stay warm."""

    def __init__(self, file: Path, name: str, environment: Environment) -> None:
        super().__init__()
        self._environment = environment
        paths = sys.path if environment == Environment() else []  # such as pytest's `pythonpath`
        self.job = str(file), name, paths
        self.ignore: tuple[str, ...] = ()
        self._workers = {s: self._new_worker(s) for s in (FIRST_HASH_SEED, SECOND_HASH_SEED)}
        self._exit = contextlib.ExitStack()
        self.scratch = self._exit.enter_context(self._workers[FIRST_HASH_SEED].folder()).resolve()
        self._shared: Start | None = None
        """The start whose run the first interpreter still holds, if another may go on from it."""

    def describe(self) -> Description | Command:
        """Import the file, and say what the name stands for."""
        # Only a job needs the second interpreter. If it is not started now, it is on first use.
        needed = 1 if b"Loop(" in Path(self.job[0]).read_bytes() else 2
        with ThreadPoolExecutor() as pool:
            greeting, *_ = pool.map(Worker.start, list(self._workers.values())[:needed])
        if "refusal" in greeting:
            raise (NotInstalled if greeting["skips"] else BadInput)(greeting["refusal"])
        if "command" in greeting:
            return Command(**greeting["command"])
        self.versions |= greeting["versions"]
        return Description(**greeting["description"])

    def carry_out(self, start: Start) -> Recording:
        worker, skipped = self._worker(start.hash_seed), self._steps_shared(start)
        if start.fresh:
            worker.refresh()
        worker.timeout = self.timeout
        request = start.calls[skipped:], start.seed, start.reseed, start.entropy, self.ignore
        [reply] = worker.run([Snippet(f"result = driver.run({json.dumps(request)!r})", "result")])
        if died := reply.error:
            if died.type not in ("ProcessDied", "Hang"):
                raise HarnessFault(died.traceback)
            error = UserError("the job", died.type, died.message, died.traceback)
            return Recording([], error, skipped=len(start.calls) - 1)
        rows, raised = json.loads(reply.value)
        if start.shares_steps and not raised:
            self._shared = start
        known: dict[Leaf, Leaf] = {}
        readings = [Reading.received(row, known, None) for row in rows]
        return Recording(readings, raised and UserError(*raised), skipped)

    def abort(self) -> None:
        for worker in list(self._workers.values()):
            worker.abort()

    def close(self) -> None:
        self._exit.close()
        for worker in self._workers.values():
            worker.close()

    def _steps_shared(self, start: Start) -> int:
        """How many of its calls the run that is there has behind it."""
        if start.hash_seed != FIRST_HASH_SEED:
            return 0
        last, self._shared = self._shared, None
        if last and start.shares_steps and (last.seed, last.reseed) == (start.seed, start.reseed):
            reached = last.calls[-1].position
            return reached + 1 if reached <= start.calls[-1].position else 0
        return 0

    def _new_worker(self, hash_seed: int) -> Worker:
        variables = {**self._environment.variables, "PYTHONHASHSEED": str(hash_seed)}
        # On a busy machine, OpenMP threads that spin as they wait cost more than a small job does.
        defaults = {"OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "PASSIVE")}
        environment = replace(self._environment, variables=variables)
        prelude = Snippet(_PRELUDE.format(BOOTSTRAP, *self.job), "greeting")
        return Worker(environment, prelude, defaults, fork=None)

    def _worker(self, hash_seed: int) -> Worker:
        if hash_seed not in self._workers:
            for other in self._workers.keys() - {FIRST_HASH_SEED}:
                self._workers.pop(other).close()
            self._workers[hash_seed] = self._new_worker(hash_seed)
        return self._workers[hash_seed]
