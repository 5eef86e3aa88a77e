"""From one program to its failures: run it, judge it, and name the causes."""

import contextlib
import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from weightproof.check.examine import generate, golden, idle, playback
from weightproof.check.examine.control import Control, NoTwin
from weightproof.check.examine.playback import Playback
from weightproof.check.examine.trials import Trials
from weightproof.check.explain import wording
from weightproof.check.explain.account import JobViolation
from weightproof.check.explain.notes import Notes
from weightproof.check.judge import blame, generators
from weightproof.check.judge.blame import POSITION, UNEXPLAINED, Cause
from weightproof.check.judge.compare import CallPair
from weightproof.check.judge.generators import Redrawn
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.harm import RunVerdict, judge
from weightproof.check.judge.restarts import AFTER_THE_END, Displacement, align
from weightproof.check.program import JobProgram, PlannedCall, branches, features, plan
from weightproof.check.start import FIRST_HASH_SEED
from weightproof.search.subject import Examination, Failure

_OPERATIONS = {"step": "train", "action": "action", "save": "save", "load": "load"}

Branch = tuple[list[CallPair], Habits]
"""A run beside its twin, and what the twin's leaves do."""


class Examiner:
    """For the programs of one `Control`."""

    def __init__(self, control: Control, notes: Notes, *, tolerant: bool) -> None:
        """If `tolerant`, later steps may differ as much as those of uninterrupted runs do."""
        self.control, self.trials = control, Trials(control)
        self._notes, self.tolerant = notes, tolerant
        self._saving_is_harmless = False

    def quietly(self) -> "Examiner":
        """The same, for programs that are no part of what the check reports."""
        other = copy.copy(self)
        other._notes = Notes(self.control.description, verbose=False)
        return other

    def examine(self, program: JobProgram, fresh: bool) -> Examination:
        """Raises `NoTwin` if there is nothing sound to compare the program with."""
        if program.disturb:
            return idle.examine(self.control, program, self._notes.errors)
        calls, played, runs = self._run(program, fresh=fresh)
        verdicts = [self._judge(program, run, played if run is runs[-1] else None) for run in runs]
        found = self._wrong_starts(program, calls, played, verdicts[-1])
        found = self._mismatches(program, calls, verdicts) if found is None else found
        if found and program.focus == UNEXPLAINED and UNEXPLAINED not in found:
            found = self._mismatches(program, calls, self._between_resumes(program, runs)) | found
        # A step that raises after a wrong load is only a consequence of that load.
        if (error := played.error) and (not found or error.function in ("save", "load")):
            at, name = played.failed_at, f"{error.function} {error.type}"
            violation = JobViolation(calls, calls[at], verdicts[-1][0], error=error)
            needs, headline = features(program, calls[: at + 1]), wording.headline(error)
            found[name] = Failure("no-crash", name, needs, violation, error=headline)
        if not program.focus:
            self._notes.observe(
                program, played.readings, [v for v, _ in verdicts], set(found), error
            )
        if not program.focus and program.operations == generate.saving_throughout(
            self.control.limits
        ):
            self._saving_is_harmless = not found
            saves = [reading for n, reading in played.readings.items() if calls[n].kind == "save"]
            if saves and not any(reading.written for reading in saves):
                self._notes.errors.append(wording.EMPTY_SAVE)
        failures = [one for one in found.values() if _is_in_focus(one, program.focus)]
        names = self._notes.accepted_names
        names |= {one.component: program.focus for one in failures if program.focus}
        # Another failure may hide the one in focus, which must not then pass for fixed.
        clear = not error and all(verdict.restored(program.focus, calls) for verdict, _ in verdicts)
        kinds = [calls[n].kind for n in played.readings]
        return Examination(
            failures=[replace(x, component=names.get(x.component, x.component)) for x in failures],
            checks_skipped=0 if failures or clear else len(found),
            checks={"resume": sum(v.checks for v, _ in verdicts), "no-crash": len(kinds)},
            operations=Counter(_OPERATIONS[kind] for kind in kinds if kind != "build"),
        )

    def redrawn(self, violation: JobViolation) -> Redrawn | None:
        """For a generator that differs after a loop's load, whether it had been restored."""
        change = violation.cause.changes[0] if violation.cause and violation.cause.changes else None
        control = self.control
        if not (
            change and change.leaf.kind == "random" and control.owns_loop and change.at.call.cut
        ):
            return None
        start = control.restart(cut := change.at.call.cut)
        traced = control.experiments.record(
            start._replace(calls=start.calls[:1], traces_generators=True)
        )
        return generators.redrawn(change, traced, control.twin.readings[cut])

    def to_the_end(self, program: JobProgram, verdict: RunVerdict) -> CallPair | None:
        """The end of the same run, to show what becomes of a difference that has not acted yet."""
        if program.operations and verdict.harm and not verdict.has_spread:
            rest = generate.train(self.control.twin.steps)
            with contextlib.suppress(NoTwin):
                *_, runs = self._run(program.doing((*program.operations, *rest), focus=""))
                return next(reversed(runs[-1][0]), None)
        return None

    def _run(
        self, program: JobProgram, *, fresh: bool = False
    ) -> tuple[list[PlannedCall], Playback, list[Branch]]:
        control = self.control
        if program.golden:
            calls, played, branch = golden.resume(control, program.golden)
            return calls, played, [branch]
        calls = plan(program, control.limits)
        while control.owns_loop and (
            unplaced := [
                c.cut
                for c in calls
                if c.kind == "load" and c.cut not in control.restarts.recordings
            ]
        ):
            control.place(unplaced[:1])
            calls = plan(program, control.limits)
        twins = [(path, *control.twin_of(calls[path[-1]].trajectory)) for path in branches(calls)]
        self._notes.working.update(f"action {call.action}" for call in calls if call.action)
        if control.owns_loop:
            played = playback.of_loop(control, calls, fresh=fresh)
        else:  # A witness must not rest on what earlier programs have left in an interpreter.
            renewed = {call.hash_seed for call in calls if fresh or program.focus}
            renewed -= set() if fresh else {FIRST_HASH_SEED}
            share = self._saving_is_harmless and not (fresh or program.focus)
            played = playback.of_job(control, calls, share=share, fresh=renewed)
        got, runs = played.readings, []
        for path, twin, habits in twins:
            by, readings, run = control.comparison(), list(twin.readings), []
            for n in (n for n in path if n in got):
                run.append(CallPair.of(calls[n], got[n], readings, by))
                if control.spread and got[n].state is not None:
                    # No two runs are alike, so a load is held to the very run that saved.
                    index = len(calls[n].trajectory)
                    readings[index] = replace(readings[index], state=got[n].state)
            runs.append((run, habits))
        return calls, played, runs

    def _judge(
        self, program: JobProgram, branch: Branch, played: Playback | None
    ) -> tuple[RunVerdict, Habits]:
        """The verdict, once experiments have told which generators and scores matter."""
        run, habits = branch
        trajectory = () if program.golden or not run else run[-1].call.trajectory
        lost = [d.leaf for pair in run if pair.call.interrupts for d in pair.state if d.got]
        drawn = [d.leaf for pair in run for d in pair.state if d.leaf.kind == "random"]
        decisive = self.trials.decisive([*drawn, *(() if program.golden else lost)], trajectory)
        return judge(run, habits, decisive, played.products if played else ()), habits

    def _wrong_starts(
        self,
        program: JobProgram,
        calls: Sequence[PlannedCall],
        played: Playback,
        judged: tuple[RunVerdict, Habits],
    ) -> dict[str, Failure] | None:
        """A loop's restart from the wrong place altogether. `None` if there is none."""
        restarts = self.control.restarts
        for n, call in enumerate(calls if self.control.owns_loop and not program.golden else ()):
            state = played.readings[n].state if n in played.readings else None
            if call.kind != "load" or not state or not (wrong := restarts.wrong_start(call.cut)):
                continue
            if align(state, restarts.habits, call.cut) != call.position:
                continue  # It went on from elsewhere this time.
            during = [
                cut
                for cut in restarts.recordings
                if cut != call.cut and restarts.position(cut) is not None
            ]
            is_lost = any(restarts.wrong_start(cut) or restarts.displacement(cut) for cut in during)
            if wrong.component == AFTER_THE_END and is_lost and not program.focus:
                return {}  # A run that does not know where it is cannot know that it is over.
            violation = JobViolation(calls, call, judged[0], wrong_start=wrong)
            needs = features(program, calls[: n + 1])
            return {wrong.component: Failure("resume", wrong.component, needs, violation)}
        return None

    def _mismatches(
        self,
        program: JobProgram,
        calls: Sequence[PlannedCall],
        verdicts: Iterable[tuple[RunVerdict, Habits]],
    ) -> dict[str, Failure]:
        """The first failure of each component that is to blame."""
        control, found = self.control, dict[str, Failure]()
        for verdict, habits, at in ((v, h, v.harmed.call) for v, h in verdicts if v.harmed):
            control.require_agreement(at.trajectory)
            so_far = calls[: calls.index(at) + 1]
            is_placed = control.owns_loop and at.cut in control.restarts.recordings
            displacement = control.restarts.displacement(at.cut) if is_placed else None
            causes = self._causes(program, verdict, habits, displacement)
            if displacement and not any(self._may_displace(c, displacement) for c in causes):
                # Reaching another place in the data draws other random numbers on the way.
                causes = [c for c in causes if c.is_certain and c.changes[0].leaf.kind != "random"]
                is_command = control.description.form == "command"
                causes.append(Cause(POSITION if is_command else UNEXPLAINED, (), "none"))
            unjudged = control.spread and not (self.tolerant or displacement)
            if unjudged or (program.reseed and control.owns_loop):
                # A loop may shuffle before its first step, out of the reach of reseeding. What that
                # does to later steps is the known loss of a random state, and no second finding.
                causes = [cause for cause in causes if cause.is_certain]
            if not all(cause.is_certain for cause in causes):
                # Nothing was seen to be lost, so the other interpreter itself might be the cause.
                for hash_seed in {call.hash_seed for call in so_far}:
                    control.require_agreement(at.trajectory, hash_seed)
            for cause in causes:
                violation = JobViolation(calls, at, verdict, cause, displacement=displacement)
                failure = Failure("resume", cause.component, features(program, so_far), violation)
                found.setdefault(cause.component, failure)
        return found

    def _causes(
        self,
        program: JobProgram,
        verdict: RunVerdict,
        habits: Habits,
        displacement: Displacement | None,
    ) -> list[Cause]:
        assert verdict.harmed
        suspects = blame.suspects(verdict, habits, displaced=bool(displacement))
        if program.golden:
            suspects = {}
        elif displacement and displacement.counts_anew and program.focus not in suspects:
            # All else differs in a run that begins its count again, so only counts are tried.
            suspects = {n: c for n, c in suspects.items() if "counter" in {x.leaf.kind for x in c}}
        explained, anew = bool(blame.evident(verdict, habits)), bool(program.focus)
        # A loss may act late, as a best score does. So the twin runs to its end.
        trajectory = verdict.harmed.call.trajectory
        trajectory = trajectory if any(trajectory) else self.control.plain
        confirmed = self.trials.confirm(suspects, trajectory, explained=explained, anew=anew)
        found = blame.causes(verdict, habits, suspects, confirmed)
        if displacement and displacement.counts_anew:
            found = [c for c in found if c.component == program.focus or not c.is_drawn(habits)]
        return found

    def _may_displace(self, cause: Cause, displacement: Displacement) -> bool:
        """Whether this loss can be why a restart gets other batches, or ends at another step."""
        if cause.evidence != "lasts":
            return cause.is_certain and any(
                d.leaf.kind in ("position", "end") for d in cause.effects
            )
        leaves = [change.leaf for change in cause.changes]
        return any(
            self.trials.draws_batches(x) and not displacement.counts_anew
            if x.kind == "random"
            else not x.shape
            for x in leaves
        )

    def _between_resumes(
        self, program: JobProgram, runs: Sequence[Branch]
    ) -> Iterator[tuple[RunVerdict, Habits]]:
        """Look past the losses that were seen, for one in state that is not read.

        The program runs again with its restarts in the other interpreter. Both runs have the losses
        that were seen, so if they load the same state and still differ, something else was lost.
        """
        moved = program.restarting(elsewhere=program == program.restarting(elsewhere=False))
        calls, _, others = self._run(moved)
        for (one, habits), (other, _) in zip(runs, others, strict=True):
            both, by = zip(one, other, strict=False), self.control.comparison()
            verdict = judge([CallPair(a.call, a.got, b.got, by) for a, b in both], habits)
            if verdict.harmed:
                self.control.require_agreement(verdict.harmed.call.trajectory, calls[-1].hash_seed)
                yield verdict, habits


def _is_in_focus(failure: Failure, focus: str) -> bool:
    """A stored witness keeps the name that its finding was accepted under.

    Format 1 also wrote `a_b` for the attribute `a.b`, and "later steps" for a product that differs.
    """
    cause, verdict = failure.violation.cause, failure.violation.verdict
    if focus == UNEXPLAINED and cause and not cause.changes and verdict.only_products_differ:
        return True
    spellings = failure.component, failure.component.replace("._", ".").replace(".", "_")
    return focus in ("", failure.component) or focus.replace(".", "_") in spellings
