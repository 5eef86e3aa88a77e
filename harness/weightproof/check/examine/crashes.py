"""From an interruption to its failure: leave the folder as it would, restart, and judge."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from weightproof.check.examine.programs import Examiner
from weightproof.check.explain import crashes, wording
from weightproof.check.judge import saves
from weightproof.check.judge.crashes import SOUND, AfterAKill, CrashJudge
from weightproof.check.program import Interruption, JobProgram
from weightproof.check.recording import Recording, SaveCalls, family
from weightproof.check.run import contents, folders
from weightproof.check.start import Interference, UserCall
from weightproof.errors import Unavailable
from weightproof.results.records import CRASH_SAFETY, Explanation, TargetResult
from weightproof.search.subject import Examination, Failure

SECONDS_FOR_A_HANDLER = 60.0
"""How long the processes of an interrupted run are given to end, or to take their next step."""


class CrashExaminer:
    def __init__(self, examiner: Examiner) -> None:
        self._control, self._trials = examiner.control, examiner.trials
        self._experiments, restarts = examiner.control.experiments, examiner.control.restarts
        self._logs = restarts.logs - restarts.checkpoints
        self._listing = Interference(self._logs)
        self._results: dict[Interruption, AfterAKill] = {}
        self._by_content: dict[object, AfterAKill] = {}

    @cached_property
    def interruptions(self) -> dict[Interruption, SaveCalls]:
        """Raises `Unavailable` if no save can be interrupted."""
        twin, steps = self._control.twin, self._control.restarts.saves
        if len(steps) < 2:
            raise Unavailable(wording.TOO_FEW_SAVES)
        # Beyond the third save, only one that writes other files than those before is of interest.
        kinds = [frozenset(map(family, twin.readings[step].written)) for step in steps]
        steps = steps[: max(3, *(kinds.index(kind, 1) + 1 for kind in kinds[1:]))]
        if (run := self._run(self._listing, steps[-1] + 1)).error:
            # It renames out of the temporary folder, and so only ever runs where that is possible.
            self._listing = Interference(self._logs, moves_copy=False)
            run = self._run(self._listing, steps[-1] + 1)
        if run.error or run.steps < steps[-1]:
            raise Unavailable("Crashes were not tried: the run did not get to its saves again.")
        self._moves_copy = run.moves_copy
        found = {
            one: save
            for save in saves.to_interrupt(run, twin, steps, self._control.restarts.logs)
            for one in saves.interruptions(save, handles_sigterm=run.handles_sigterm)
        }
        if not found:
            raise Unavailable("Crashes were not tried: no file operation of a save was seen.")
        return found

    def examine(self, program: JobProgram, *, fresh: bool) -> Examination:
        assert program.crash
        candidates = [one for one in [program.crash] if one in self.interruptions]
        if program.focus:  # In a mended save, the same failure may lie at another operation.
            candidates += self.interruptions
        failures = []
        for one in candidates:
            result = self._really(one) if fresh else self._result(one)
            if result.aftermath not in SOUND and program.focus in ("", result.aftermath):
                self._require_a_sound_start(save := self.interruptions[one])
                violation = crashes.CrashViolation(save, one, result, self._moves_copy)
                failures = [Failure(CRASH_SAFETY, result.aftermath, frozenset(), violation)]
            if failures or fresh:
                break
        return Examination(failures, {CRASH_SAFETY: 1}, {program.crash.fault: 1})

    def explain(self, violation: crashes.CrashViolation, diff: str) -> Explanation:
        """The window takes the outcomes of the operations around this one."""
        for one in self._of(violation.save):
            self._result(one)
        return crashes.explanation(violation, self._results, diff)

    def onto(self, result: TargetResult) -> TargetResult:
        interrupted = list(dict.fromkeys(self.interruptions.values()))
        left = len(self.interruptions.keys() - self._results.keys())
        return crashes.onto(result, interrupted, self._results, len(self._by_content), left)

    def _of(self, save: SaveCalls) -> list[Interruption]:
        return [one for one, its_save in self.interruptions.items() if its_save is save]

    def _require_a_sound_start(self, save: SaveCalls) -> None:
        """What goes wrong before the save has touched anything cannot be put down to it."""
        if self._result(self._of(save)[0]).aftermath not in SOUND:
            raise Unavailable(wording.SAVES_OVERLAP)

    def _result(self, interruption: Interruption) -> AfterAKill:
        """One run gives the folder as each kill from this one on would leave it."""
        if interruption.fault in ("kill", "torn write") and interruption not in self._results:
            save = self.interruptions[interruption]
            wanted = tuple(
                one
                for one in self._of(save)
                if one.fault in ("kill", "torn write")
                if one not in self._results and one.call >= interruption.call
            )
            self._results |= self._restart_from(self._listing._replace(save=save, snapshots=wanted))
        if interruption not in self._results:  # such as a torn write that is the save's last call
            self._results[interruption] = self._really(interruption)
        return self._results[interruption]

    def _really(self, interruption: Interruption) -> AfterAKill:
        interference = self._listing._replace(
            save=self.interruptions[interruption], fault=interruption
        )
        return self._restart_from(interference)[interruption]

    def _restart_from(self, interference: Interference) -> dict[Interruption, AfterAKill]:
        save, fault, experiments = interference.save, interference.fault, self._experiments
        assert save
        further = (
            2 if fault and fault.fault == "SIGTERM" else 0
        )  # A handler may await a step's end.
        usual = experiments.timeout
        experiments.timeout = min(usual, SECONDS_FOR_A_HANDLER + 3 * self._control.seconds)
        try:
            run = self._run(interference, save.step + further, keeps_copies=True)
        finally:
            experiments.timeout = usual
        results = {one: self._judged(one, folder, run) for one, folder in run.left.items()}
        experiments.discard(run)
        return results

    def _run(self, interference: Interference, steps: int, keeps_copies: bool = False) -> Recording:
        start = self._control.uninterrupted(
            (None,) * min(steps, self._control.twin.steps), read=False
        )
        start = start._replace(interference=interference, keeps_copies=keeps_copies)
        return self._experiments.carry_out(start)

    def _judged(self, interruption: Interruption, folder: Path, run: Recording) -> AfterAKill:
        control, save = self._control, self.interruptions[interruption]
        names = (name for name in folders.listing(folder) if family(name) not in self._logs)
        digests = {name: contents.describe(folder / name, (), {}).digest for name in names}
        inner = frozenset(path.relative_to(folder) for path in folder.rglob("*") if path.is_dir())
        key = save.step, frozenset(digests.items()), inner
        if key not in self._by_content:
            cuts = save.previous, save.step
            control.place([cut for cut in cuts if cut not in control.restarts.recordings])
            self._experiments.on_status(f"{interruption.fault} in the save of step {save.step}")
            # It goes past its next save, which may collide with what was left.
            start = control.restart(save.previous, min(2 * (save.step - save.previous) + 1, 100))
            calls = (UserCall(*call[:3], read=call.kind == "load") for call in start.calls)
            restart = self._experiments.carry_out(start._replace(calls=tuple(calls), origin=folder))
            drawn = (leaf for leaf in control.habits.leaves.values() if leaf.kind == "random")
            judge = CrashJudge(
                save,
                control.restarts,
                control.products,
                self._trials.decisive(drawn),
                control.spread,
            )
            whole = any(saved <= {*digests.values()} for saved in self._checkpoints(save, run))
            later = interruption.fault == "SIGTERM"
            self._by_content[key] = judge.judge(
                restart, whole_one_remains=whole, may_be_later=later
            )
        return self._by_content[key]

    def _checkpoints(self, save: SaveCalls, run: Recording) -> Iterator[set[str]]:
        """The digests of the files of the old and the new checkpoint, as each run wrote them."""
        twin, checkpoints = self._control.twin, self._control.restarts.checkpoints
        has_saved = run.steps >= save.step and not run.error
        for step in (save.previous, save.step):
            written = [name for name in twin.readings[step].written if family(name) in checkpoints]
            for recording in (twin, run) if has_saved or step == save.previous else (twin,):
                files = recording.readings[min(step, recording.steps)].files
                # A name that is not there has a number, such as the time, that differs by run.
                others = {family(name) for name in written if name not in files}
                if names := [n for n in files if n in written or family(n) in others]:
                    yield {files[name].digest for name in names}
