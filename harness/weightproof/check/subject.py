"""A user's training code, as the engine sees it: which programs run, and in what order."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from weightproof import environments
from weightproof.check.examine import generate, golden
from weightproof.check.examine.control import Control, NoTwin
from weightproof.check.examine.crashes import CrashExaminer
from weightproof.check.examine.mending import Mender
from weightproof.check.examine.programs import Examiner
from weightproof.check.examine.questions import Questions
from weightproof.check.explain import account, compared, wording
from weightproof.check.explain.notes import Notes
from weightproof.check.explain.remedies import SaveAndLoad
from weightproof.check.forms import Command
from weightproof.check.judge import one_run
from weightproof.check.judge.idle import idle_copies
from weightproof.check.judge.spread import MARGIN, REPEATS
from weightproof.check.linux import listener
from weightproof.check.linux.landlock import can_confine
from weightproof.check.observer.startup import LOOP
from weightproof.check.program import JobProgram
from weightproof.check.run import arguments
from weightproof.check.run.commands import CommandExperiments
from weightproof.check.run.experiments import Experiments
from weightproof.check.run.jobs import JobExperiments
from weightproof.check.start import Description
from weightproof.errors import BadInput, Unavailable
from weightproof.results.records import CRASH_SAFETY, Explanation, TargetResult
from weightproof.search.engine import Request
from weightproof.search.subject import Edit, Examination, Failure, Subject, SubjectInfo
from weightproof.state.randomness import GLOBAL
from weightproof.workers.environment import Environment


@dataclass(frozen=True)
class Scope:
    """What a check does besides cutting the run between its steps."""

    crashes: bool = False
    tolerance: str | None = None
    ignore: tuple[str, ...] = ()
    verbose: bool = False
    allow_write: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.tolerance not in (None, "auto", "exact"):
            raise BadInput(f'tolerance must be "auto" or "exact", not {self.tolerance!r}.')

    @classmethod
    def of(cls, settings: Any) -> "Scope":
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)})


def locate(spec: str) -> tuple[Path, str]:
    file, colon, name = spec.strip().rpartition(":")
    if not colon or not name.isidentifier():
        raise BadInput(
            f"{spec!r} does not name a job. Give FILE.py:NAME, such as train.py:job, "
            "or a command after --, as in: -- python train.py"
        )
    path = Path(file.rstrip(":")).expanduser()  # pytest's users write two colons.
    if path.suffix != ".py" or not path.is_file():
        raise BadInput(f"There is no Python file at {path}.")
    return path.absolute(), name


def request(
    job: str | Command,
    environment: Environment,
    scope: Scope = Scope(),
    *,
    endless: bool,
    required: bool = True,
) -> Request:
    """An `endless` search must be given a budget or a number of programs."""
    subject = partial(JobSubject, job, environment, scope, endless=endless)
    return Request(_name(job), subject, required=required, divisible=False, source=_source(job))


def _name(job: str | Command) -> str:
    """The name leaves out the folder, so that findings keep their ids wherever the check runs."""
    if isinstance(job, Command):
        return arguments.name_of(job)
    file, name = locate(job)
    return f"{file.name}:{name}"


def _source(job: str | Command) -> str:
    """The same from the root of its project, which tells two files of one name apart."""
    script = arguments.script_of(job) if isinstance(job, Command) else locate(job)[0]
    if script is None:
        return ""
    path, marks = Path(os.path.abspath(script)), (".git", "pyproject.toml")
    roots = [up for mark in marks for up in path.parents if (up / mark).exists()]
    root = next((up for up in (*roots, Path.cwd()) if path.is_relative_to(up)), path.parent.parent)
    return path.relative_to(root).with_name(_name(job)).as_posix()


class JobSubject(Subject[JobProgram]):
    kind = "job"
    program_type = JobProgram

    def __init__(
        self,
        job: str | Command,
        environment: Environment,
        scope: Scope = Scope(),
        *,
        endless: bool = False,
    ) -> None:
        self.name, self.source = _name(job), _source(job)
        self._given, self._environment, self._endless = job, environment, endless
        self._scope, self._tolerant = scope, scope.tolerance == "auto"
        self._command = job if isinstance(job, Command) else None
        self._opened: list[Experiments] = []
        self._aborted = False
        self._examiners: dict[tuple[int, bool], Examiner] = {}
        self._searched: Control | None = None
        self._crashes: dict[int, CrashExaminer] = {}
        self._questions: Questions | None = None
        self._gaps: list[str] = []
        self._mender: Mender | None = None
        self._info: SubjectInfo | None = None

    def start(self) -> SubjectInfo:
        if self._info:
            return self._info
        self._description, self._experiments = self._open()
        self._notes = Notes(self._description, verbose=self._scope.verbose)
        if self._command:  # Only running it tells which packages it uses.
            if not can_confine():
                self.on_warning(wording.NOT_CONFINED)
            examiner = self._examiner(self._base(0), surveyed=False)
            self._questions = Questions(examiner.control, examiner.trials, self._command)
        environments.verify(self._environment, versions := self._experiments.versions)
        oracles = [] if self._command and self._command.no_resume else ["resume", "no-crash"]
        oracles += [CRASH_SAFETY] if self._scope.crashes else []
        oracles += one_run.CHECKS if self._command else []
        oracles += ["slot-order", "resume"] if self._command and self._command.resume_with else []
        self._info = SubjectInfo(
            versions, list(dict.fromkeys(oracles)), self._replay(), self._required()
        )
        return self._info

    def _open(self) -> tuple[Description, Experiments]:
        ignore = self._scope.ignore
        if not isinstance(self._given, Command):
            self._job = JobExperiments(*locate(self._given), self._environment)
            self._track(self._job)
            if isinstance(named := self._job.describe(), Description):
                named = named._replace(ignore=(*named.ignore, *ignore))
                self._job.ignore = named.ignore
                if named.form == "job":
                    return named, self._job
                self._job.close()
                return named, self._as_loop(named)
            self._job.close()
            self._command = named
        assert self._command
        if self._command.no_resume and self._scope.crashes:
            raise BadInput(
                "--crashes restarts the command, and so cannot be combined with --no-resume."
            )
        ignore = (*self._command.ignore, *ignore)
        described = Description(
            "command",
            ignore=ignore,
            checkpoint=self._command.checkpoint,
            has_changed_restart=bool(self._command.resume_with),
        )
        allowed = (*self._command.allow_write, *self._scope.allow_write)
        return described, self._run_as(replace(self._command, allow_write=allowed), described)

    def _as_loop(self, description: Description) -> Experiments:
        file, name, paths = self._job.job
        words = [self._environment.python, str(LOOP), file, name, *paths]
        experiments = self._run_as(Command(words, checkpoint=description.checkpoint), description)
        experiments.versions |= self._job.versions
        return experiments

    def _run_as(self, command: Command, description: Description) -> Experiments:
        return self._track(CommandExperiments(command, description, self._environment))

    def _track(self, experiments: Experiments) -> Experiments:
        experiments.on_status, experiments.deadline = self.on_status, self.deadline
        self._opened.append(experiments)
        if self._aborted:
            experiments.abort()
        return experiments

    def _examiner(self, program: JobProgram, *, surveyed: bool = True) -> Examiner:
        if (key := (program.seed, program.reseed)) not in self._examiners:
            control = Control(self._experiments, self._description, *key)
            self._examiners[key] = Examiner(control, self._notes, tolerant=self._tolerant)
        if surveyed:
            self._examiners[key].control.survey()
        return self._examiners[key]

    def _replay(self) -> list[str]:
        flags = [*self._environment.flags, *(["--tolerance", "auto"] if self._tolerant else [])]
        flags += [word for pattern in self._scope.ignore for word in ("--ignore", pattern)]
        flags += [word for folder in self._scope.allow_write for word in ("--allow-write", folder)]
        if isinstance(self._given, Command):
            return [*flags, *arguments.replay_flags(self._given)]
        return ["--job", self._given, *flags]

    def _base(self, seed: int) -> JobProgram:
        if (command := self._command) is None:
            return JobProgram(seed=seed % (2**31 - 1))
        # A command takes no seed, and what it leaves unseeded needs only to be repeatable.
        resume = tuple(map(str, command.resume))
        return JobProgram(resume=resume, checkpoint=command.checkpoint or "")

    def _required(self) -> int:
        """The number of programs up to the last golden checkpoint, and the interrupted saves."""
        others = 1 + len(golden.names(self._description))
        if self._endless and self._scope.crashes:
            with contextlib.suppress(Unavailable):
                others += len(self._crash_examiner(0).interruptions)
        if steps := self._description.steps:
            return 1 + (steps + 1) + others
        if not self._endless:  # Only running a loop tells its cuts, and only a limit needs them.
            return 0
        if self._questions:
            others += len(list(self._questions.programs(self._base(0))))
        try:
            control = None if self._skips_restarts() else self._examiner(self._base(0)).control
        except Unavailable:  # The other questions can still be answered.
            control = None
        return (
            len(control.limits.followed) + len(self._idle(control)) + others
            if control
            else others - 1
        )

    def _skips_restarts(self) -> str:
        """Why, if the command is not restarted as it is. With --resume-with, it need not resume."""
        command = self._command
        if command and command.no_resume:
            return wording.NO_RESUME
        if command and command.resume_with and not command.resume:
            control = self._examiner(self._base(0), surveyed=False).control
            restarts = control.survey().restarts if control.restarts.cuts else control.restarts
            if not restarts.saves:
                return wording.ONLY_CHANGED
        return ""

    def programs(self, seed: int) -> Iterator[JobProgram]:
        base, notes, description = self._base(seed), self._notes, self._description
        if self._questions:
            self._searched = self._examiner(base, surveyed=False).control
            yield from self._questions.programs(base)
        if why := self._skips_restarts():
            self._gaps.append(why)
            return
        control = self._searched = self._examiner(base).control
        if description.has_changed_restart:
            self._gaps.append(wording.END_IS_CHANGED)
        limits = control.limits
        if description.golden and not golden.names(description):
            hint = f"Record one with: weightproof check {self._given} --record"
            notes.errors.append(f"{description.golden} holds no golden checkpoint. {hint}")

        sweep = {base.doing(operations): cut for cut, operations in generate.sweep(limits)}
        notes.untried |= sweep
        if not limits.owns_loop:
            yield base.doing(generate.saving_throughout(limits))
        yield from sweep
        idle_names = (name for name in self._idle(control) if name not in notes.blamed)
        yield from (base.doing((), disturb=name) for name in idle_names)

        # A lost random state makes every later step differ, which could hide any other loss.
        leaves = control.habits.leaves.values()
        reseed = any(x.variable == GLOBAL and x.component in notes.blamed for x in leaves)
        program = partial(base.doing, reseed=reseed)
        again = {
            program(p.operations): sweep[p] for p in sweep if reseed and not description.reseed
        }
        notes.untried |= again
        if not self._command:  # A command cannot keep its checkpoint anywhere but in its folder.
            yield program(generate.rollback(limits))
        yield from (base.doing((), golden=name) for name in golden.names(description))
        yield from self._interrupted_saves(base.doing((), seed=0))
        yield from again
        if limits.owns_loop:
            yield program(generate.twice(self._examiner(program(())).control.limits))
        yield from map(program, generate.around_actions(limits))
        for round in itertools.count() if self._endless else range(not self._command):
            yield from map(program, generate.mixtures(limits, seed, round))

    def _idle(self, control: Control) -> list[str]:
        is_cut_short = control.owns_loop and not control.twin.has_ended
        return list(idle_copies(control.restarts)) if is_cut_short else []

    def _interrupted_saves(self, base: JobProgram) -> list[JobProgram]:
        try:
            found = self._crash_examiner(base.seed).interruptions if self._scope.crashes else ()
        except Unavailable as why:
            self._crashes.clear()
            self._notes.errors.append(str(why))
            return []
        return [base.doing((), crash=interruption) for interruption in found]

    def _crash_examiner(self, seed: int) -> CrashExaminer:
        if why := listener.why_unavailable():
            raise Unavailable(wording.crashes_unavailable(why))
        if seed not in self._crashes and self._description.form == "job":
            loop = self._description._replace(form="loop", steps=0)
            try:
                control = Control(self._as_loop(loop), loop, seed, reseed=False).survey()
            except NoTwin as error:
                raise Unavailable(f"{wording.SAVES_TWICE}\n{error}") from None
            self._crashes[seed] = CrashExaminer(Examiner(control, self._notes, tolerant=False))
        elif seed not in self._crashes:
            self._crashes[seed] = CrashExaminer(self._examiner(self._base(seed)))
        return self._crashes[seed]

    def concerns(self, program: JobProgram) -> bool:
        command = self._command
        if program.question:
            given = {"run": True, "resume-with": command and command.resume_with}
            return bool(command and given.get(program.question, command.evaluate[program.number :]))
        return (self._scope.crashes or not program.crash) and not (command and command.no_resume)

    def examine(self, program: JobProgram, *, fresh: bool = False) -> Examination:
        if program.crash:
            return self._crash_examiner(program.seed).examine(program, fresh=fresh)
        if program.question:
            if self._questions is None:
                raise BadInput("This witness is about a command. Give it again, after --.")
            return self._questions.examine(program, fresh=fresh)
        examiner = self._examiner(program)  # If this fails, no program can be judged.
        try:
            return self._without_consequences(examiner.examine(program, fresh), program)
        except NoTwin as why:
            if not program.focus:
                function = why.error.function if why.error else ""
                self._notes.without_twin.setdefault(function, (str(why), why.error))
            elif self._searched is None:  # A replay must not take this for "fixed".
                raise
            return Examination()

    def _without_consequences(self, examination: Examination, program: JobProgram) -> Examination:
        """A restart that gets wrong what a breach has already made wrong shows nothing new."""
        explained = self._questions.explained if self._questions and not program.focus else set()

        def follows(failure: Failure) -> bool:
            cause, verdict = failure.violation.cause, failure.violation.verdict
            differs = verdict.harmed.state if verdict.harmed else []
            wrong = cause.changes if cause and cause.is_certain else [*verdict.harm, *differs]
            return not explained.isdisjoint(difference.key for difference in wrong)

        if consequences := list(filter(follows, examination.failures)):
            names = wording.listing(failure.component for failure in consequences)
            self._gaps.append(f"Restarts get {names} wrong too, which follows from a finding.")
        return replace(
            examination, failures=[f for f in examination.failures if f not in consequences]
        )

    def simpler(self, program: JobProgram, failure: Failure) -> Iterator[Edit[JobProgram]]:
        if program.crash or program.disturb or program.question:
            return iter([Edit("focus", program.doing((), focus=failure.component))])
        limits = self._examiner(program).control.limits
        return generate.simpler(program, failure.component, limits, is_command=bool(self._command))

    def explain(self, program: JobProgram, failure: Failure) -> Explanation:
        if program.question:
            return account.Verdict.explanation(failure.violation)
        examiner, violation = self._examiner(program), failure.violation
        script = self._command and arguments.script_of(self._command)
        if script and not self._mender:
            self._mender = Mender(self._examiner(self._base(0)), script)
        if program.crash:
            files = [call.paths[0] for call in violation.save.calls if call.name == "open"]
            diff = self._mender.diff_for_crash(files) if self._mender else ""
            return self._crash_examiner(program.seed).explain(violation, diff)
        habits = examiner.control.habits
        about = account.Circumstances(
            is_command=bool(self._command),
            lines=SaveAndLoad.of(examiner.control.restarts),
            noisy=examiner.control.spread is not None,
            end=examiner.to_the_end(program, violation.verdict),
            redrawn=examiner.redrawn(violation),
            diff=self._mender.diff_for(failure.component) if self._mender else "",
            restored={habits.leaves[key].variable for key in habits.moves},
        )
        return account.explanation(program, violation, about)

    def script(self, program: JobProgram, failure: Failure, *, verify: bool = False) -> str:
        told, tolerance = self.explain(program, failure), "auto" if self._tolerant else None
        return account.script(
            self._given,
            program,
            told,
            tolerance=tolerance,
            ignore=self._scope.ignore,
            allow_write=self._scope.allow_write,
        )

    def annotate(self, result: TargetResult) -> TargetResult:
        if not (control := self._searched):
            return result
        errors, notes, gaps = list(result.errors), [], list(dict.fromkeys(self._gaps))
        if control.spread and self._tolerant:
            notes.append(wording.within_spread(MARGIN, REPEATS))
        elif control.spread:
            errors.append(f"{control.disagreement}\n{wording.USE_TOLERANCE}")
        if not (self._scope.crashes or wording.NO_RESUME in gaps):
            gaps.append(wording.NO_CRASHES)
        if self._command and not can_confine():
            gaps.append(wording.NOT_CONFINED)
        if isinstance(self._experiments, CommandExperiments) and self._experiments.refused:
            gaps.append(wording.refused(sorted(self._experiments.refused)))
        cuts, limits, verbose = self._notes.cuts, control.limits, self._scope.verbose
        lines = compared.lines(control.restarts, control.products, cuts, verbose=verbose)
        for answer in self._questions.answers.values() if self._questions else ():
            lines = itertools.chain(lines, answer.compared)
            notes, gaps = [*answer.notes, *notes], list(dict.fromkeys([*answer.gaps, *gaps]))
        update = {"errors": errors, "notes": notes, "not_checked": gaps, "compared": tuple(lines)}
        tried = tuple(limits.followed or limits.cuts)
        result = self._notes.onto(result.model_copy(update=update), control.restarts, tried)
        return self._crashes[0].onto(result) if 0 in self._crashes else result

    def record_golden(self, seed: int) -> Path:
        return golden.record(self._examiner(self._base(seed)).control)

    def abort(self) -> None:
        self._aborted = True
        for experiments in list(self._opened):
            experiments.abort()

    def close(self) -> None:
        for experiments in self._opened:
            experiments.close()
