"""Running code that owns its loop, from its start until enough steps have been seen."""

import contextlib
import itertools
import json
import os
import tempfile
from pathlib import Path

from weightproof.check.api.forms import MAX_STEPS, Command
from weightproof.check.explain import wording
from weightproof.check.linux.listener import Listener
from weightproof.check.recording import END, Reading, Recording, UserError, family
from weightproof.check.run import arguments, contents, faults, folders, launcher
from weightproof.check.run.experiments import Experiments
from weightproof.check.run.launcher import Launcher
from weightproof.check.run.ranks import RankServer
from weightproof.check.run.saving import SaveTracker
from weightproof.check.start import FIRST_HASH_SEED, Description, Start
from weightproof.errors import BadInput, Unavailable
from weightproof.workers.environment import Environment

LONG_STEPS, LONG_BYTES, FEW_SAVES = 400, 1 << 30, 3
"""A run that has taken more steps, or has written more, is stopped once it has saved a few times.

No clock has a say in this, so a slow machine sees as much of a run as a fast one.
"""
OUTPUT_SHOWN = 2000


class CommandExperiments(Experiments):
    """A `Loop` is a command too, but one that is neither observed nor confined."""

    def __init__(
        self, command: Command, description: Description, environment: Environment, crashes: bool
    ) -> None:
        super().__init__()
        self._command, self._description = command, description
        self._is_command = description.form == "command"
        self._in_place = arguments.runs_in_place(command) or not self._is_command
        self._links = [] if self._in_place else arguments.named_paths(command)
        self.scratch = Path(tempfile.mkdtemp(prefix="weightproof-")).resolve()
        ups = max((Path(p).parts.count(os.pardir) for ps in self._links for p in ps), default=0)
        self.folder = self.scratch.joinpath(*["up"] * ups, "run")
        """It is the same for every start, since checkpoints may hold absolute paths."""
        self._variables = launcher.variables(environment, self.scratch, in_place=self._in_place)
        self.listener = Listener() if crashes else None
        self._launchers: dict[int, Launcher] = {}
        self._numbers = itertools.count()
        self._aborted = False
        self.refused: set[str] = set()
        """The paths outside the scratch folder that it was kept from changing."""

    def carry_out(self, start: Start) -> Recording:
        recording, refused = self._run(start)
        if start.twin is None:
            recording, refused = self._without_outputs_linked(start, recording, refused)
            has_written = any(reading.written for reading in recording.readings)
            if refused and (recording.error or not has_written):
                raise BadInput(wording.refused(refused))
            if not (recording.readings or recording.error):
                seen = f"{wording.NO_STEP_SEEN}\n{self._tail('output')}".rstrip()
                raise Unavailable(seen if self._is_command else wording.NO_STEP)
        self.refused.update(refused)
        return recording

    def _without_outputs_linked(
        self, start: Start, recording: Recording, refused: list[str]
    ) -> tuple[Recording, list[str]]:
        """What an argument names may be left from an earlier run, and then this one needs its own.

        Only running it tells: it writes there, or finds that there is nothing left to train.
        """

        def is_written(paths: list[str]) -> bool:
            targets = [Path(path).resolve() for path in paths]
            replaced = any(not (self.folder / path).is_symlink() for path in paths)
            return replaced or any(Path(r).is_relative_to(t) for r in refused for t in targets)

        while written := list(filter(is_written, self._links)):
            self._links = [paths for paths in self._links if paths not in written]
            recording, refused = self._run(start)
        links = self._links
        for paths in links if recording.error or not recording.readings else ():
            self._links = [others for others in links if others != paths]
            if (other := self._run(start))[0].readings and not other[0].error:
                return other
        self._links = links
        return recording, refused

    def _run(self, start: Start) -> tuple[Recording, list[str]]:
        """The recording, and the paths to which a write was refused."""
        resumes, home = start.calls[0].kind == "load", self.scratch / f"{next(self._numbers)}"
        self._prepare(start)
        words = arguments.to_run(self._command, self.folder, resumes=resumes)
        parent = self._launcher(start.hash_seed, words)
        copies = home if start.keeps_copies else None
        saves = SaveTracker(self.folder, self._description, copies, start.twin)
        recording, trace = Recording([]), None
        with contextlib.ExitStack() as stack:
            if start.interference and self.listener:
                trace = faults.handler(self.folder, start.interference, home)
                stack.enter_context(self.listener.watching(self.folder, trace))
            ranks = stack.enter_context(
                contextlib.closing(RankServer(self.scratch / "steps", parent))
            )
            parent.begin(
                words=words,
                folder=str(Path.cwd() if self._in_place else self.folder),
                log=str(self.scratch / "output"),
                plan=str(self.scratch / "plan.json"),
                fork=not (start.fresh and self._is_command),
            )
            try:
                self._follow(start, ranks, saves, recording.readings, trace)
            except TimeoutError:
                hung = f"no step within {self.timeout:.0f} s"
                recording.error = UserError(self._subject, "Hang", hung, "")
            finally:
                parent.end(has_status=ranks.has_exited)
            last = ranks.merged()
        if self._aborted:
            raise Unavailable("The run was interrupted.")
        if trace and self.listener and self.listener.problem:
            raise Unavailable(wording.crashes_unavailable(self.listener.problem))
        if ranks.has_exited and ranks.status is None:
            raise Unavailable(f"The command could not be started.\n{self._tail('launcher.log')}")
        if ranks.status == 0 and (recording.readings or resumes):
            last.output[END.key], last.operations = END, len(trace.calls) if trace else 0
            saves.look(last, len(recording.readings), ())
            recording.readings.append(last)
        if recording.readings:
            saves.describe(recording.readings[-1])
        if trace:
            trace.measure_last_write()
            recording.operations, recording.left = trace.calls, trace.left
            recording.handles_sigterm = trace.handles_sigterm
        if start.interference and start.interference.fault:
            folders.Copier(self.folder).copy(home / "left")
            recording.left = {start.interference.fault: home / "left"}
        self.versions |= ranks.versions
        recording.naming, recording.copies = ranks.naming, {-1: start.origin, **saves.copies}
        return recording, self._read_events(recording, ranks.status)

    def _follow(
        self,
        start: Start,
        ranks: RankServer,
        saves: SaveTracker,
        readings: list[Reading],
        trace: faults.Trace | None,
    ) -> None:
        is_open_ended, saved = len(start.calls) > MAX_STEPS + 1, list[int]()
        while reading := ranks.next_step(self.timeout):
            saves.look(reading, step := len(readings), ranks.processes)
            reading.operations = len(trace.calls) if trace else 0
            readings.append(reading)
            (self.scratch / "taken").write_text(str(len(readings)))
            files = [reading.files[name] for name in reading.written if name in reading.files]
            if step and (reading.named or any(f.holds or f.size > contents.CHUNK for f in files)):
                saved.append(step)
            self.on_status(f"step {step + 1}")
            is_long = step > LONG_STEPS or saves.bytes_written > LONG_BYTES
            enough = is_long and len(saved) >= FEW_SAVES and step > saved[FEW_SAVES - 1]
            if len(readings) == len(start.calls) or step == MAX_STEPS or (is_open_ended and enough):
                return
            ranks.go_on()

    def _prepare(self, start: Start) -> None:
        scratch, description = self.scratch, self._description
        folders.restore(start.origin, self.folder)
        for path in (path for paths in self._links for path in paths):
            link = Path(os.path.normpath(self.folder / path))
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(Path(path).resolve())
        folders.restore(None, scratch / "tmp")
        (scratch / "events").write_text("")
        (scratch / "taken").write_text("0")
        plan = {
            "calls": start.calls,
            "seed": start.seed,
            "reseed": start.reseed or description.reseed,
            "entropy": 1000 * (2 * start.seed + start.entropy),
            "ignore": description.ignore,
            "familiar": sorted(start.twin.naming) if start.twin else [],
            "observed": self._is_command,
            "folder": str(self.folder),
            "writable": [str(scratch), *launcher.writable_besides_scratch()] * self._is_command,
            "socket": str(scratch / "steps"),
            "events": str(scratch / "events"),
            "taken": str(scratch / "taken"),
        }
        (scratch / "plan.json").write_text(json.dumps(plan))

    def _read_events(self, recording: Recording, status: int | None) -> list[str]:
        """Add what its processes have reported to the recording. Returns the refused paths."""
        refused, raised = [], []
        for line in (self.scratch / "events").read_text().splitlines():
            match json.loads(line):
                case ["refused", path]:
                    refused.append(path)
                case ["error", *error]:
                    raised.append(UserError("the command" if self._is_command else "train", *error))
                case ["read", name, _, place]:
                    recording.read.setdefault(name, place)
                case [_, name, source, place]:  # A file is written where its draft was.
                    recording.wrote.setdefault(
                        family(name), recording.wrote.get(family(source), place)
                    )
        if status:
            died = UserError(
                self._subject, "ProcessDied", f"exit status {status}", self._tail("output")
            )
            recording.error = raised[0] if raised else died
        return refused

    @property
    def _subject(self) -> str:
        return "the command" if self._is_command else "the job"

    def _launcher(self, hash_seed: int, words: list[str]) -> Launcher:
        if self._aborted:
            raise Unavailable("The run was interrupted.")
        if hash_seed not in self._launchers:
            for other in self._launchers.keys() - {FIRST_HASH_SEED}:
                self._launchers.pop(other).close()
            variables = self._variables | {"PYTHONHASHSEED": str(hash_seed)}
            held = self.listener.address if self.listener and hash_seed == FIRST_HASH_SEED else ""
            self._launchers[hash_seed] = Launcher(words, variables, self.scratch, held)
        return self._launchers[hash_seed]

    def _tail(self, name: str) -> str:
        with (self.scratch / name).open("rb") as file:
            file.seek(max(0, (self.scratch / name).stat().st_size - OUTPUT_SHOWN))
            return file.read().decode(errors="replace").strip()

    def abort(self) -> None:
        self._aborted = True
        for parent in list(self._launchers.values()):
            parent.abort()

    def close(self) -> None:
        while self._launchers:
            self._launchers.popitem()[1].close()
        if self.listener:
            self.listener.close()
            self.listener = None
        folders.remove(self.scratch)
