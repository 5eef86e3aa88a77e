"""The questions about a command besides whether it resumes. Each module here answers one."""

from collections.abc import Iterator

from weightproof.check.examine.control import Control
from weightproof.check.examine.questions import changed, evaluation, one_run
from weightproof.check.examine.questions.answer import Answer
from weightproof.check.examine.trials import Trials
from weightproof.check.explain.account import Verdict
from weightproof.check.forms import Command
from weightproof.check.program import JobProgram
from weightproof.errors import BadInput
from weightproof.search.subject import Examination, Failure


class Questions:
    def __init__(self, control: Control, trials: Trials, command: Command) -> None:
        self._control, self._trials, self._command = control, trials, command
        self.answers: dict[tuple[str, int], Answer] = {}

    @property
    def explained(self) -> set[str]:
        """The leaves that a breach has made wrong."""
        breaches = (one for answer in self.answers.values() for _, one in answer.breaches)
        return {key for breach in breaches for key in breach.keys}

    def programs(self, base: JobProgram) -> Iterator[JobProgram]:
        yield base.doing((), question="run")
        for number in range(len(self._command.evaluate)):
            yield base.doing((), question="evaluate", number=number)
        if self._command.resume_with:
            yield base.doing((), question="resume-with")

    def examine(self, program: JobProgram, *, fresh: bool) -> Examination:
        answer = self.answers[program.question, program.number] = self._answer(program, fresh)
        failures: dict[tuple[str, str, str], Failure] = {}
        for oracle, breach in answer.breaches:
            if program.focus in ("", breach.component):
                verdict = Verdict(answer.heading or f"from step {breach.step}", breach)
                features = frozenset(filter(None, [breach.label, answer.needs]))
                failure = Failure(oracle, breach.component, features, verdict, breach.kind)
                failures.setdefault((oracle, breach.component, breach.label), failure)
        return Examination(list(failures.values()), answer.checks, {program.question: 1})

    def _answer(self, program: JobProgram, fresh: bool) -> Answer:
        control, command = self._control, self._command
        if program.question == "run":
            return one_run.answer(control, self._trials, fresh=fresh)
        if program.question == "evaluate" and program.number < len(command.evaluate):
            return evaluation.answer(control, tuple(command.evaluate[program.number]), fresh=fresh)
        if program.question == "resume-with" and command.resume_with:
            return changed.answer(control, tuple(map(str, command.resume_with)), fresh=fresh)
        raise BadInput(f"Give --{program.question} again. A witness does not say what is run.")
