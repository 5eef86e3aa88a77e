"""The questions about a command besides whether it resumes: its one run, and other commands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from weightproof.check.api.forms import MAX_STEPS, Command
from weightproof.check.examine.control import Control
from weightproof.check.examine.trials import Trials
from weightproof.check.explain import wording
from weightproof.check.explain.account import Verdict
from weightproof.check.judge import one_run
from weightproof.check.judge.changed import ChangedRestart
from weightproof.check.judge.evaluation import EvaluatedModel
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.one_run.run import Breach, Run, some
from weightproof.check.judge.origins import parameters
from weightproof.check.program import JobProgram
from weightproof.check.recording import Recording
from weightproof.check.run.arguments import name_of
from weightproof.check.start import Override, Start, UserCall
from weightproof.errors import BadInput, Unavailable
from weightproof.search.subject import Examination, Failure
from weightproof.state.leaf import Leaf, differing, same

INFERENCES = 6
"""How many calls of different models, or of one with different weights, are read."""

Found = list[tuple[str, Breach]]
"""Each breach with its oracle."""


class Questions:
    def __init__(self, control: Control, trials: Trials, command: Command) -> None:
        self._control, self._trials, self._command = control, trials, command
        self.compared: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.gaps: dict[str, None] = {}
        """Each holds its sentences once, in the order in which they came up."""
        self.explained: set[str] = set()
        """The leaves that a breach has made wrong."""

    def programs(self, base: JobProgram) -> Iterator[JobProgram]:
        yield base.doing((), question="run")
        for number in range(len(self._command.evaluate)):
            yield base.doing((), question="evaluate", number=number)
        if self._command.resume_with:
            yield base.doing((), question="resume-with")

    def examine(self, program: JobProgram, *, fresh: bool) -> Examination:
        if program.question == "run":
            found, checks = self._of_the_run(fresh)
            heading, needs = "from step {}", frozenset[str]()
        elif program.question == "evaluate":
            if program.number >= len(self._command.evaluate):
                raise BadInput("Give --evaluate again. A witness does not say what is run.")
            words = tuple(self._command.evaluate[program.number])
            found, checks = self._of_evaluation(words, fresh), {"weight-round-trip": 1}
            name = name_of(Command(words))
            heading = f"{name} does not run the model that was trained".replace("{", "{{").replace(
                "}", "}}"
            )
            needs = frozenset([f"evaluation by {name}"])
        else:
            if not self._command.resume_with:
                raise BadInput("Give --resume-with again. A witness does not say what is run.")
            found, checks = self._of_changed_restarts(fresh)
            heading, needs = "from step {}, after a changed restart", frozenset(["changed restart"])
        failures: dict[tuple[str, str], Failure] = {}
        for oracle, breach in found:
            self.explained |= breach.keys
            verdict = Verdict(heading.format(breach.step), breach)
            features = needs | {breach.label}
            failure = Failure(oracle, breach.component, features, verdict, breach.kind)
            if program.focus in ("", breach.component):
                failures.setdefault((oracle, breach.component + breach.label), failure)
        return Examination(list(failures.values()), checks, {program.question: 1})

    def _of_the_run(self, fresh: bool) -> tuple[Found, dict[str, int]]:
        control, twin = self._control, self._control.twin
        if fresh:
            start = control.uninterrupted(control.plain)
            twin = control.experiments.record(
                start._replace(takes_notes=True, keeps_copies=True, attempt=1)
            )
        run = Run(twin, Habits(twin.readings) if fresh else control.habits)
        found = [
            (oracle, breach) for oracle, breach in one_run.breaches(run) if self._is_used(breach)
        ]
        self.notes |= dict.fromkeys([] if found else one_run.notes(run))
        return found, one_run.exercised(run)

    def _is_used(self, breach: Breach) -> bool:
        if not breach.if_used:
            return True
        self._control.repeat()
        overrides = {0: [Override(leaf.path, leaf.rank) for leaf in breach.if_used]}
        effects = self._trials.effects(overrides, self._control.plain, on_products=False)
        if any(difference.component == "output" for difference in effects or ()):
            return True
        self.notes[f"Shrunk by weight decay, but not seen to be used: {some(breach.if_used)}."] = (
            None
        )
        return False

    def _of_evaluation(self, words: tuple[str, ...], fresh: bool) -> Found:
        control, name = self._control, name_of(Command(words))
        models = self._evaluated(words, control.twin, attempt=int(fresh))
        breaches = []
        for model in models:
            breaches.append(model.breach(self._dependent(words, model) if model.doubtful else ()))
            if breaches[-1] is None:  # Others may be a baseline, or the same before its load.
                self.compared[f"{name} runs {model.identity()}."] = None
                return []
        return [("weight-round-trip", breach) for breach in breaches[-1:] if breach]

    def _evaluated(
        self, words: tuple[str, ...], trained: Recording, attempt: int = 0
    ) -> list[EvaluatedModel]:
        control, name = self._control, name_of(Command(words))
        calls = UserCall("load", 0), *(UserCall("step", n) for n in range(1, INFERENCES))
        start = self._start(words, trained.folder_at(trained.steps), calls)
        run = control.experiments.record(start._replace(evaluates=True, attempt=attempt))
        if models := EvaluatedModel.all_of(run.readings, control.habits):
            return models
        if run.error:
            stopped = (
                "" if trained.has_ended else " Training was stopped before its end: shorten it."
            )
            raise Unavailable(wording.failed(f"The evaluation {name}", run) + stopped)
        raise Unavailable(
            f"The evaluation {name} was not seen to run a model like the trained one."
        )

    def _dependent(self, words: tuple[str, ...], model: EvaluatedModel) -> list[Leaf]:
        """The doubtful weights that come out the same again, and otherwise after another training."""

        def changed(others: Sequence[EvaluatedModel]) -> set[str]:
            states = [other.reading.state or {} for other in others if other.name == model.name]
            return {x.key for x in model.doubtful if not any(same(x, s.get(x.key)) for s in states)}

        unsteady = changed(self._evaluated(words, self._control.twin, attempt=2))
        following = changed(self._evaluated(words, self._other_training)) - unsteady
        return [leaf for leaf in model.doubtful if leaf.key in following]

    @cached_property
    def _other_training(self) -> Recording:
        control = self._control
        overrides = {0: [Override(x.path, x.rank) for x in parameters(control.habits.trained)]}
        start = control.uninterrupted(
            (None,) * (control.twin.steps + control.twin.has_ended * MAX_STEPS), overrides=overrides
        )
        return control.experiments.carry_out(start._replace(keeps_copies=True))

    def _of_changed_restarts(self, fresh: bool) -> tuple[Found, dict[str, int]]:
        """From a checkpoint in the middle of the run, and from the folder as the run left it."""
        control, twin, words = (
            self._control,
            self._control.twin,
            tuple(map(str, self._command.resume_with)),
        )
        steps = tuple(UserCall("step", n, read=n == 1) for n in range(1, MAX_STEPS + 2))
        anew = control.experiments.record(self._start(words, None, (UserCall("build", 0), *steps)))
        found: Found = []
        checks = Counter[str]()
        for cut in self._cuts():
            start = self._start(words, twin.folder_at(cut), (UserCall("load", cut), *steps))
            restart = control.experiments.record(
                start._replace(takes_notes=True, attempt=int(fresh))
            )
            if restart.error and not restart.readings:
                raise Unavailable(wording.failed("The changed restart", restart))
            if restart.readings[0].state is None:
                continue  # It has found that there is nothing left to train.
            changed = ChangedRestart(twin, control.habits, cut, restart, anew)
            found += [("weight-round-trip", breach) for breach in changed.lost_state()]
            found += [("slot-order", breach) for breach in changed.misplaced_slots()]
            found += [("resume", breach) for breach in changed.displaced_data()]
            if (settings := changed.overridden_settings()) and self._matter(
                start, restart, settings
            ):
                found.append(("resume", changed.overridden(settings)))
            checks.update(["weight-round-trip", "slot-order", "resume"])
            self._report(changed)
        if not checks:
            raise Unavailable("The command of --resume-with took no step from any checkpoint.")
        return found, dict(checks)

    def _cuts(self) -> list[int]:
        twin = self._control.twin
        saves = [n for n in range(1, twin.steps) if self._control.restarts.seems_a_save(n)]
        return [*saves[len(saves) // 2 :][:1], *([twin.steps] if twin.has_ended else [])]

    def _matter(
        self, start: Start, restart: Recording, settings: Sequence[tuple[Leaf, Leaf]]
    ) -> bool:
        """Whether the restart trains otherwise once it is given what the command asks for."""
        overrides = tuple(Override(leaf.path, leaf.rank, wanted.value) for leaf, wanted in settings)
        calls = start.calls[0]._replace(overrides=overrides), *start.calls[1:]
        given = self._control.experiments.record(start._replace(calls=calls))
        ours, theirs = (
            {x.key: x for x in parameters((run.readings[-1].state or {}).values())}
            for run in (restart, given)
        )
        outputs = zip(restart.readings, given.readings, strict=False)
        return bool(differing(ours, theirs)) or any(
            differing(a.output, b.output) for a, b in outputs
        )

    def _report(self, changed: ChangedRestart) -> None:
        parts = (
            "weights, slots, settings and data"
            if changed.follows_data
            else "weights, slots and settings"
        )
        self.compared[f"The {parts} of a changed restart after step {changed.cut}."] = None
        if not changed.follows_data:
            self.gaps[wording.DATA_NOT_FOLLOWED] = None
        if changed.left_out:
            self.gaps[
                f"{some(changed.left_out)}: they are split between the ranks in another way."
            ] = None

    def _start(
        self, words: tuple[str, ...], origin: Path | None, calls: Sequence[UserCall]
    ) -> Start:
        start = self._control.uninterrupted(())
        return start._replace(
            calls=tuple(calls), command=words, origin=origin, entropy=int(bool(origin))
        )
