"""Running code that owns its loop, from its start until enough steps have been seen."""

import contextlib
import errno
import itertools
import json
import os
import select
import sys
import time
from dataclasses import replace
from pathlib import Path

from weightproof.check.explain import wording
from weightproof.check.forms import MAX_STEPS, Command
from weightproof.check.linux.listener import Listener, why_unavailable
from weightproof.check.observer import startup
from weightproof.check.recording import (
    END,
    Reading,
    Recording,
    SourceLine,
    Stack,
    UserError,
    family,
)
from weightproof.check.run import arguments, contents, faults, folders, launcher
from weightproof.check.run.experiments import Experiments
from weightproof.check.run.launcher import Launcher
from weightproof.check.run.ranks import RankServer
from weightproof.check.run.saving import SaveTracker
from weightproof.check.run.scratch import Scratch
from weightproof.check.start import Description, Start
from weightproof.errors import BadInput, Unavailable
from weightproof.workers.environment import Environment

LONG_STEPS, LONG_BYTES, FEW_SAVES = 400, 1 << 30, 3
"""A run that has taken more steps, or has written more, is stopped once it has saved a few times.

No clock has a say in this, so a slow machine sees as much of a run as a fast one.
"""
PAUSE_IN_A_RUN = 600.0
"""Seconds between two steps of the first run after which it counts as hung."""


def _stack(lines: list[tuple[str, int]]) -> Stack:
    return [SourceLine(*line) for line in lines]


def _read_input() -> bytes:
    with open(0, "rb", closefd=False) as file:
        return file.read()


class CommandExperiments(Experiments):
    """A `Loop` is a command too, but one that is neither observed nor confined."""

    def __init__(
        self, command: Command, description: Description, environment: Environment
    ) -> None:
        super().__init__()
        self._command, self._description = command, description
        self._is_command = description.form == "command"
        self._in_place = arguments.runs_in_place(command) or not self._is_command
        self._links = [] if self._in_place else arguments.named_paths(command)
        self._scratch = Scratch(list(map(str, command.allow_write)) if self._is_command else None)
        self.scratch, short = self._scratch.path, self._scratch.short
        ups = max((Path(p).parts.count(os.pardir) for ps in self._links for p in ps), default=0)
        self.folder = self.scratch.joinpath(*["up"] * ups, "run")
        """It is the same for every start, since checkpoints may hold absolute paths."""
        self._variables = launcher.variables(environment, short / "tmp", in_place=self._in_place)
        self._listener = None if why_unavailable() else Listener(short, self._scratch.writable)
        self._launchers: dict[tuple[str, bool], Launcher] = {}
        self._imports: tuple[list[str], dict[str, str]] = [], {}
        """The libraries that the command imports, and the variables that it has set by then."""
        self._input, self._output = os.devnull, ""
        self._numbers = itertools.count()
        self._longest_wait = 0.0
        self._aborted = False
        self.refused: set[str] = set()
        """The paths outside the scratch folder that it was kept from changing."""

    def carry_out(self, start: Start) -> Recording:
        try:
            recording, refused = self._run(start)
            if start.twin is None:
                recording, refused = self._without_outputs_linked(start, recording, refused)
                if (recording.error or not recording.readings) and self._take_input():
                    recording, refused = self._run(start)
        except (OSError, json.JSONDecodeError):  # What a process reports may be cut short too.
            if not self._scratch.is_full():
                raise
            raise Unavailable(wording.disk_is_full(str(self.scratch))) from None
        error = None if start.interference else recording.error
        if error and (self._scratch.is_full() or os.strerror(errno.ENOSPC) in error.traceback):
            raise Unavailable(wording.disk_is_full(str(self.scratch)))
        is_futile = start.twin is None and not any(r.written for r in recording.readings)
        if (error or is_futile) and (new := [path for path in refused if path not in self.refused]):
            raise BadInput(wording.refused(new))
        if start.twin is None and not (recording.readings or error):
            seen = f"{wording.NO_STEP_SEEN}\n{self._output}".rstrip()
            raise Unavailable(seen if self._is_command else wording.NO_STEP)
        self.refused.update(refused)
        return recording

    def _take_input(self) -> bool:
        """Keep what is piped into the check for every start, once one has failed without it."""
        if self._input != os.devnull or sys.stdin is not sys.__stdin__ or not self._is_command:
            return False
        if os.isatty(0) or not select.select([0], [], [], 0)[0] or not (data := _read_input()):
            return False
        self._input = str(self.scratch / "input")
        return bool(Path(self._input).write_bytes(data))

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
        command = (
            replace(self._command, command=start.command, resume=())
            if start.command
            else self._command
        )
        in_place = self._in_place or arguments.runs_in_place(command)
        words = arguments.to_run(command, self.folder, start.script, resumes=resumes)
        python, in_python = arguments.in_python(words, self._variables["PATH"]) or ("", [])
        if self.forbids_forks or (start.fresh and self._is_command) or start.command:
            in_python = []
        parent = self._launcher(start.hash_seed, python if in_python else "")
        copies = home if start.keeps_copies else None
        saves = SaveTracker(self.folder, self._description, copies, start.twin)
        recording, trace, is_hung = Recording([]), None, False
        with contextlib.ExitStack() as stack:
            if start.interference and self._listener:
                trace = faults.handler(self.folder, start.interference, home)
                stack.enter_context(self._listener.watching(self.folder, trace))
            server = RankServer(self._scratch.short / "steps", parent)
            ranks = stack.enter_context(contextlib.closing(server))
            is_held = self._listener and (trace or self._is_command)
            parent.begin(
                words=words,
                in_python=in_python,
                folder=str(Path.cwd() if in_place else self.folder),
                input=self._input,
                plan=str(self.scratch / "plan.json"),
                listener=(self._listener.address, bool(trace))
                if self._listener and is_held
                else (),
            )
            try:
                self._follow(start, ranks, saves, recording.readings, trace)
            except TimeoutError:
                is_hung = True
                ranks.signal(startup.SAY_WHERE)
            finally:
                parent.end(has_status=ranks.has_exited, ask_where=is_hung)
            last, self._output = ranks.merged(), parent.output
        if self._aborted:
            raise Unavailable("The run was interrupted.")
        if is_hung:
            stack_trace = startup.users_stack((self.scratch / "stacks").read_text(errors="replace"))
            if time.monotonic() >= self.deadline:
                raise Unavailable(wording.time_is_up(len(recording.readings), stack_trace))
            hung = f"no step within {self.timeout:.0f} s"
            recording.error = UserError(self._subject, "Hang", hung, stack_trace)
        if trace and self._listener and self._listener.problem:
            raise Unavailable(wording.crashes_unavailable(self._listener.problem))
        if ranks.has_exited and ranks.status is None:
            said = (self.scratch / "launcher.log").read_text(errors="replace")[-2000:]
            raise Unavailable(f"The command could not be started.\n{said}")
        if ranks.status == 0 and (recording.readings or resumes) and not start.evaluates:
            last.output[END.key], last.operations = END, len(trace.calls) if trace else 0
            saves.look(last, len(recording.readings), ())
            recording.readings.append(last)
        if recording.readings:
            saves.describe(recording.readings[-1])
        if trace:
            trace.measure_last_write()
            recording.operations, recording.left = trace.calls, trace.left
            recording.handles_sigterm, recording.moves_copy = (
                trace.handles_sigterm,
                trace.has_copied,
            )
        if start.interference and start.interference.fault:
            folders.Copier(self.folder).copy(home / "left")
            recording.left = {start.interference.fault: home / "left"}
        self.versions |= {} if start.command else ranks.versions
        recording.naming, recording.copies = ranks.naming, {-1: start.origin, **saves.copies}
        return recording, self._read_events(recording, ranks.status, is_own=not start.command)

    def _follow(
        self,
        start: Start,
        ranks: RankServer,
        saves: SaveTracker,
        readings: list[Reading],
        trace: faults.Trace | None,
    ) -> None:
        is_open_ended, saved = len(start.calls) > MAX_STEPS + 1, list[int]()
        while reading := self._next_step(start, ranks, is_first=not readings):
            saves.look(reading, step := len(readings), ranks.processes)
            reading.operations = len(trace.calls) if trace else 0
            readings.append(reading)
            (self.scratch / "taken").write_text(str(len(readings)))
            files = [reading.files[name] for name in reading.written if name in reading.files]
            if step and (reading.named or any(f.holds or f.size > contents.CHUNK for f in files)):
                saved.append(step)
            if start.twin is None:
                self.on_status(f"step {step + 1} of the uninterrupted run")
            is_long = step > LONG_STEPS or saves.bytes_written > LONG_BYTES
            enough = is_long and len(saved) >= FEW_SAVES and step > saved[FEW_SAVES - 1]
            if len(readings) == len(start.calls) or step == MAX_STEPS or (is_open_ended and enough):
                return
            ranks.go_on()

    def _next_step(self, start: Start, ranks: RankServer, *, is_first: bool) -> Reading | None:
        """The budget stops the first run. Any other may finish, unless it has stalled."""
        began = time.monotonic()
        grace = 5 + 3 * self._longest_wait if start.twin else 0
        patience = self.timeout if is_first or start.twin else min(self.timeout, PAUSE_IN_A_RUN)
        if began > self.deadline and not grace:
            raise TimeoutError
        reading = ranks.next_step(min(patience, max(grace, self.deadline - began)))
        self._longest_wait = max(self._longest_wait, time.monotonic() - began)
        return reading

    def _prepare(self, start: Start) -> None:
        scratch, description = self.scratch, self._description
        folders.restore(start.origin, self.folder)
        for path in (path for paths in self._links for path in paths):
            link = Path(os.path.normpath(self.folder / path))
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(Path(path).resolve())
        folders.restore(None, scratch / "tmp")
        for name, text in {"events": "", "stacks": "", "taken": "0"}.items():
            (scratch / name).write_text(text)
        plan = {
            "calls": start.calls,
            "seed": start.seed,
            "reseed": start.reseed or description.reseed,
            "entropy": 1000 * (2 * start.seed + start.entropy),
            "ignore": description.ignore,
            "familiar": sorted(start.twin.naming) if start.twin and not start.command else [],
            "traces_generators": start.traces_generators,
            "takes_notes": start.takes_notes or start.evaluates,
            "evaluates": start.evaluates,
            "notes_rows": description.has_changed_restart,
            "observed": self._is_command,
            "folder": str(self.folder),
            "writable": self._scratch.writable,
            "scratch": str(self._scratch.short),
        }
        (scratch / "plan.json").write_text(json.dumps(plan))

    def _read_events(self, recording: Recording, status: int | None, *, is_own: bool) -> list[str]:
        """Add what its processes have reported to the recording. Returns the refused paths."""
        refused, raised = self._listener.take_refused() if self._listener else [], []
        for line in (self.scratch / "events").read_text().splitlines():
            match json.loads(line):
                case ["refused", path]:
                    refused.append(path)
                case ["imported", *_] if not is_own:
                    pass
                case ["imported", modules, variables]:
                    changed = {k: v for k, v in variables.items() if self._variables.get(k) != v}
                    self._imports = list(dict.fromkeys([*self._imports[0], *modules])), changed
                case ["error", *error]:
                    raised.append(UserError("the command" if self._is_command else "train", *error))
                case ["generator", path, value, lines]:
                    recording.generators.append((path, value, _stack(lines)))
                case ["read", name, _, lines]:
                    recording.read.setdefault(name, _stack(lines))
                case [_, name, source, lines]:  # A file is written where its draft was.
                    draft = recording.wrote.get(family(source))
                    recording.wrote.setdefault(family(name), draft or _stack(lines))
        if status:
            died = UserError(self._subject, "ProcessDied", f"exit status {status}", self._output)
            recording.error = raised[0] if raised else died
        return refused

    @property
    def _subject(self) -> str:
        return "the command" if self._is_command else "the job"

    def _launcher(self, hash_seed: int, python: str) -> Launcher:
        """Given the command's `python`, it has the imports, once they are known."""
        if self._aborted:
            raise Unavailable("The run was interrupted.")
        imports = self._imports if python and self._imports[0] else ([], {})
        # Whoever sets a hash seed sets it for every restart too.
        seed = self._variables.get("PYTHONHASHSEED", "random").replace("random", str(hash_seed))
        if (key := (seed, bool(imports[0]))) not in self._launchers:
            for other in [k for k in self._launchers if k[0] != seed and k[0] not in "12"]:
                self._launchers.pop(other).close()
            variables, writable = self._variables | {"PYTHONHASHSEED": seed}, self._scratch.writable
            python = python if imports[0] else sys.executable
            self._launchers[key] = Launcher(python, variables, self.scratch, writable, imports)
        return self._launchers[key]

    def abort(self) -> None:
        self._aborted = True
        for parent in list(self._launchers.values()):
            parent.abort()

    def close(self) -> None:
        while self._launchers:
            self._launchers.popitem()[1].close()
        if self._listener:
            self._listener.close()
            self._listener = None
        self._scratch.remove()
