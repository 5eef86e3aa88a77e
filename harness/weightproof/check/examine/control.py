"""The runs that all others are held to: two uninterrupted ones, and a loop's plain restarts."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from weightproof.check.explain import wording
from weightproof.check.forms import MAX_STEPS
from weightproof.check.judge.compare import CallPair, Comparison
from weightproof.check.judge.files import Products
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.harm import harm_between_runs
from weightproof.check.judge.restarts import Restarts
from weightproof.check.judge.spread import REPEATS, Spread, WithinSpread
from weightproof.check.program import SWEEP_STEPS, JobLimits, Trajectory, uninterrupted
from weightproof.check.recording import Recording, UserError
from weightproof.check.run.experiments import Experiments
from weightproof.check.start import (
    FIRST_HASH_SEED,
    SECOND_HASH_SEED,
    Description,
    Override,
    Start,
    UserCall,
)
from weightproof.errors import Unavailable
from weightproof.report.wording import duration

SHORT_RUN = 100
"""A restart that has at most this many steps left is followed for as long as it goes on."""

_WAYS_TO_REPEAT = [(SECOND_HASH_SEED, True), (FIRST_HASH_SEED, True), (FIRST_HASH_SEED, False)]
"""Each hash seed, and whether a fork may have the imports. All experiments use the first way in
which a run agrees with the twin. The restarts use the first in any case, so that it is cheapest.
"""

Overrides = Mapping[int, Sequence[Override]]
"""By the length of the trajectory at which they are made."""


class NoTwin(Unavailable):
    """There is nothing sound to compare a program with. The message says why."""

    def __init__(self, message: str, error: UserError | None = None) -> None:
        super().__init__(message)
        self.error = error


class Control:
    """For one seed. Making it runs the code once."""

    def __init__(
        self,
        experiments: Experiments,
        description: Description,
        seed: int,
        reseed: bool,
        script: Path | None = None,
        like: "Control | None" = None,
    ) -> None:
        """A mended `script` is run in the way that has proved sound for the one it is `like`."""
        self.experiments, self.description = experiments, description
        self.owns_loop = description.form != "job"
        self.spread: Spread | None = None
        self.disagreement = ""
        """How two uninterrupted runs differ, if they do. Then there is a `spread`."""
        whole = uninterrupted((None,) * (description.steps or MAX_STEPS + 1))
        self._base = Start(tuple(call.request() for call in whole), seed, reseed, script=script)
        self._ways = [(FIRST_HASH_SEED, True)] if not self.owns_loop else _WAYS_TO_REPEAT
        if like:
            self._base = self._base._replace(hash_seed=like._base.hash_seed)
            self._ways = [(like._base.hash_seed, not experiments.forbids_forks)]
        began = time.monotonic()
        self.twin = _sound(
            experiments.carry_out(
                self._base._replace(keeps_copies=True, takes_notes=description.form == "command")
            )
        )
        self.seconds = self._seconds_to_repeat = time.monotonic() - began
        experiments.timeout = 120 + 20 * self.seconds
        self._base = self._base._replace(twin=self.twin)
        self.plain: Trajectory = (None,) * self.twin.steps
        self.habits = Habits(self.twin.readings)
        has_glob, restarts_the_end = (
            bool(description.checkpoint),
            not description.has_changed_restart,
        )
        self.restarts = Restarts(self.twin, self.habits, has_glob, {}, restarts_the_end)
        self.products = Products(frozenset())
        self._followed: dict[int, int] = {}
        self._second: Recording | None = None
        self._is_surveyed = False
        self._require_training()

    def repeat(self) -> Recording:
        """The second run, which tells what is volatile. If it disagrees, the spread is measured."""
        if self._second is None:
            self._second = self._repeat()
            self.restarts = replace(self.restarts, habits=self.habits)
            self._require_training()
        return self._second

    def survey(self) -> "Control":
        """Get ready for restarts. For a loop, that takes finding out what its checkpoints are."""
        if not self._is_surveyed:
            if self.owns_loop and not self.restarts.cuts:
                raise Unavailable(wording.no_checkpoint(self.description, self.twin.readings))
            second = self.repeat()
            if self.owns_loop:
                self._survey(self.restarts.first_cuts())
                self._survey(self.restarts.further_cuts())
            others = self.restarts.checkpoints | self.restarts.logs
            self.products, self._is_surveyed = Products(others).unlike(self.twin, second), True
        return self

    @property
    def limits(self) -> JobLimits:
        steps, restarts = self.twin.steps, self.restarts
        if not self.owns_loop:
            return JobLimits(steps, range(steps + 1), self.description.actions)
        resumes = {cut: restarts.position(cut) for cut in restarts.recordings}
        followed = dict(sorted(self._followed.items()))
        return JobLimits(steps, restarts.cuts, (), True, resumes, restarts.saves, followed)

    def comparison(self) -> Comparison:
        """How one run with this seed is compared with its twin."""
        return WithinSpread(self.spread) if self.spread else Comparison()

    def uninterrupted(
        self, trajectory: Trajectory, *, read: bool = True, overrides: Overrides | None = None
    ) -> Start:
        """Without `read`, the state is read only after the last call."""
        calls = (
            call.request(read or n == len(trajectory), overrides=(overrides or {}).get(n, ()))
            for n, call in enumerate(uninterrupted(trajectory))
        )
        return self._base._replace(calls=tuple(calls))

    def restart(self, cut: int, steps: int = 0) -> Start:
        """From the twin's folder. It is followed for at least as many steps as the sweep does."""
        twin, later = self.twin, (n for n in self.restarts.cuts if n > cut)
        left = twin.steps - cut
        is_long = left <= SHORT_RUN or not self._followed or cut in self._followed_to_the_end
        # It may go on from before its cut, or past the end.
        usual = twin.steps + min(twin.steps, SHORT_RUN) if twin.has_ended else left
        if not is_long:
            after_next_save = next(filter(self.restarts.is_a_save, later), cut) - cut + 1
            usual = min(left, max(2, SWEEP_STEPS // twin.steps, after_next_save))
        steps = max(steps, self._followed.get(cut, usual))
        calls = UserCall("load", cut), *(UserCall("step", cut + n + 1) for n in range(steps))
        return self._base._replace(
            calls=calls, origin=twin.folder_at(cut), hash_seed=SECOND_HASH_SEED, entropy=1
        )

    def other_command(
        self, words: tuple[str, ...], origin: Path | None, calls: tuple[UserCall, ...]
    ) -> Start:
        """Another command than the one that is checked, from a copy of a folder."""
        entropy = int(origin is not None)
        return self._base._replace(calls=calls, command=words, origin=origin, entropy=entropy)

    def place(self, cuts: Sequence[int]) -> None:
        """Find out where the restarts at these cuts go on from."""
        for cut in cuts:
            recordings = {**self.restarts.recordings}
            recordings[cut] = self.experiments.record(self.restart(cut))
            self.restarts = replace(self.restarts, recordings=recordings)

    def twin_of(self, trajectory: Trajectory) -> tuple[Recording, Habits]:
        """A reading after the build and after each entry of the trajectory, and perhaps more."""
        if not any(trajectory):
            return self.twin, self.habits
        twin = _sound(self.experiments.record(self.uninterrupted(trajectory)))
        return twin, Habits(twin.readings, self.habits.volatile)

    def pairs(self, trajectory: Trajectory, run: Recording) -> list[CallPair]:
        twin, calls, by = self.twin_of(trajectory)[0], uninterrupted(trajectory), self.comparison()
        return [
            CallPair.of(c, r, twin.readings, by) for c, r in zip(calls, run.readings, strict=False)
        ]

    def require_agreement(self, trajectory: Trajectory, hash_seed: int = FIRST_HASH_SEED) -> None:
        """A mismatch counts only if the twin comes out the same again, in this interpreter."""
        trajectory = trajectory if any(trajectory) else self.plain
        is_shown = trajectory == self.plain and hash_seed in (FIRST_HASH_SEED, self._base.hash_seed)
        if not (is_shown or self.spread):
            again = self._again(trajectory, 1)._replace(hash_seed=hash_seed)
            is_new = hash_seed != FIRST_HASH_SEED and not self.owns_loop
            run = self.experiments.record(again._replace(fresh=is_new))
            if text := self._disagreement(trajectory, run, hash_seed):
                raise NoTwin(text)

    @property
    def _followed_to_the_end(self) -> list[int]:
        return self.restarts.first_cuts()[:1]

    def _survey(self, cuts: Sequence[int]) -> None:
        cuts, seconds = [cut for cut in cuts if cut not in self._followed], self._seconds_to_repeat
        for done, cut in enumerate(cuts):
            left = duration(seconds * (len(cuts) - done))
            self.experiments.on_status(f"restart {done + 1} of {len(cuts)}, about {left} left")
            began, self._followed[cut] = time.monotonic(), len(self.restart(cut).calls) - 1
            self.place([cut])
            seconds = self._seconds_to_repeat = time.monotonic() - began

    def _again(self, trajectory: Trajectory, attempt: int, *, read: bool = True) -> Start:
        """A job has to seed everything itself. Other code gets the same entropy in each run."""
        entropy = 0 if self.owns_loop else attempt
        return self.uninterrupted(trajectory, read=read)._replace(attempt=attempt, entropy=entropy)

    def _repeat(self) -> Recording:
        # Its state is read only at the end, which also exposes state that changes by being read.
        for hash_seed, forks in self._ways:
            self._base = self._base._replace(hash_seed=hash_seed)
            self.experiments.forbids_forks = not forks
            second = self.experiments.carry_out(self._again(self.plain, 1, read=False))
            pairs = self.pairs(self.plain, second)
            is_shorter = not second.error and second.steps < self.twin.steps
            if is_shorter and not forks:
                raise Unavailable(wording.OTHER_START)
            differs = any(harm_between_runs(pair, self.habits) for pair in pairs)
            if not (second.error or is_shorter or differs):
                self.habits = Habits(self.twin.readings, {d.key for d in pairs[-1].state})
                return second
        self.experiments.forbids_forks = False
        third = self.experiments.carry_out(self._again(self.plain, 1))
        self.disagreement = self._disagreement(self.plain, third, FIRST_HASH_SEED)
        if third.error or second.error or not self.disagreement:
            raise Unavailable(
                self.disagreement
                or self._disagreement(self.plain, second, FIRST_HASH_SEED, wording.NOT_REPEATED)
            )
        more = [
            self.experiments.carry_out(self._again(self.plain, n)) for n in range(3, REPEATS + 2)
        ]
        self.spread = Spread(self.twin.readings, [_sound(run).readings for run in (third, *more)])
        return second

    def _require_training(self) -> None:
        habits = self.habits
        moving = [habits.leaves[key] for key in habits.moves.keys() - habits.volatile]
        if all(leaf.kind == "random" for leaf in moving):
            raise Unavailable(wording.motionless(self.twin.steps, self.twin.readings[-1].unread))
        for leaf in (leaf for leaf in moving if leaf.shape and leaf.role != "incidental"):
            was = habits.first[leaf.key].numbers if leaf.key in habits.first else np.array([np.nan])
            is_weight = leaf.role == "declared" or not habits.trained
            if (
                is_weight
                and leaf.numbers.size
                and np.isnan(leaf.numbers).all() > np.isnan(was).any()
            ):
                raise Unavailable(
                    f"Training ends with NaN in {leaf.key}, which would hide any loss."
                )
        outputs = (leaf for reading in self.twin.readings for leaf in reading.output.values())
        if all(leaf.kind == "end" for leaf in outputs) and not any(map(habits.is_state, moving)):
            raise Unavailable(wording.NOTHING_TO_COMPARE)

    def _disagreement(
        self, trajectory: Trajectory, again: Recording, hash_seed: int, advice: str = ""
    ) -> str:
        if again.error:
            return wording.failed("A second uninterrupted run", again)
        pairs, habits = self.pairs(trajectory, again), self.twin_of(trajectory)[1]
        for pair in pairs:
            if harm := harm_between_runs(pair, habits):
                loose = [
                    d
                    for d in (*pairs[0].state, *pair.state)
                    if d.leaf.kind != "random" or d.key in habits.moves
                ]
                elsewhere = hash_seed != FIRST_HASH_SEED
                return wording.nondeterministic(pair.call, harm, loose, elsewhere, advice)
        return ""


def _sound(run: Recording) -> Recording:
    if run.error:
        raise NoTwin(wording.failed("An uninterrupted run", run), run.error)
    return run
