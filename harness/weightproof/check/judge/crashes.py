"""The oracle `crash-safety`: a restart goes on from the old checkpoint or the new one, whole.

It is compared with clean restarts from both, so that what a clean stop loses too does not count.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from weightproof.check.judge.compare import Difference, differences
from weightproof.check.judge.files import Products
from weightproof.check.judge.restarts import Restarts, align
from weightproof.check.judge.spread import Spread
from weightproof.check.recording import Recording, SaveCalls, UserError
from weightproof.results.records import Aftermath
from weightproof.state.leaf import State, differing

SOUND = ("old", "new")
POSITION = "the position in the data"


class AfterAKill(NamedTuple):
    """What a restart does after an interrupted save."""

    aftermath: Aftermath
    error: UserError | None = None
    position: int = 0
    ages: Mapping[str, set[str]] = {}
    """For a mix, the components that are "new", "old" and "neither"."""
    products: Sequence[Difference] = ()


@dataclass
class CrashJudge:
    save: SaveCalls
    restarts: Restarts
    """It has the clean restarts from before and after the save."""
    products: Products
    decisive: Container[str]
    spread: Spread | None

    def judge(
        self, restart: Recording, *, whole_one_remains: bool, may_be_later: bool
    ) -> AfterAKill:
        """With `may_be_later`, the run had the chance to save once more."""
        if not restart.readings:
            return AfterAKill(
                "refuses to start" if whole_one_remains else "destroyed", restart.error
            )
        old, new, habits = self.save.previous, self.save.step, self.restarts.habits
        unlike_old, unlike_new = self._unlike(restart, old), self._unlike(restart, new)
        state = restart.readings[0].state
        latest = len(habits.states) if may_be_later else new + 1
        position = self.restarts.twin.steps if state is None else align(state, habits, latest)
        if not (unlike_old and unlike_new) or (may_be_later and self._is_whole(restart, position)):
            if restart.error and not any(self.restarts.recordings[cut].error for cut in (old, new)):
                return AfterAKill("fails after the restart", restart.error)
            if spoilt := self._spoilt(restart, position):
                return AfterAKill("spoils a product", products=spoilt)
            return AfterAKill("new" if unlike_old else "old")
        if position < self.restarts.aligned(old):
            return AfterAKill("older" if position else "from scratch", position=position)
        ages = {"new": unlike_old - unlike_new, "old": unlike_new - unlike_old}
        return AfterAKill("mixed", ages=ages | {"neither": unlike_old & unlike_new})

    def _spoilt(self, restart: Recording, position: int) -> list[Difference]:
        restarts, twin = self.restarts, self.restarts.twin
        anyway = {
            difference.component
            for cut in (self.save.previous, self.save.step)
            for difference in self.products.differences(
                restarts.recordings[cut], restarts.aligned(cut), cut, twin
            )
        }
        found = self.products.differences(restart, position, position, twin)
        return [difference for difference in found if difference.component not in anyway]

    def _unlike(self, restart: Recording, cut: int) -> set[str]:
        """The components in which it differs from the clean restart at a cut."""
        clean = self.restarts.recordings[cut]
        found = self._differing(self._state(restart, cut), self._state(clean, cut), cut)
        steps = zip(restart.readings[1:], clean.readings[1:], strict=False)
        moved = any(differing(_place(a.output), _place(b.output)) for a, b in steps)
        takes_steps = {run.steps > 0 for run in (restart, clean) if not run.error}
        return found | ({POSITION} if moved or len(takes_steps) > 1 else set())

    def _is_whole(self, restart: Recording, position: int) -> bool:
        """Whether it has the twin's state there, but for what a clean restart lacks too."""
        old, twin = self.restarts.aligned(self.save.previous), self.restarts.habits.states
        clean = self.restarts.recordings[self.save.previous]
        anyway = self._differing(self._state(clean, old), twin[old], old)
        lost = self._differing(self._state(restart, position), twin[position], position)
        return position >= old and lost <= anyway

    def _state(self, run: Recording, position: int) -> State:
        """A restart after the last step shows no state."""
        shown = run.readings[0].state if run.readings else None
        return self.restarts.habits.states[position] if shown is None else shown

    def _differing(self, got: State, expected: State, position: int) -> set[str]:
        habits = self.restarts.habits

        def counts(d: Difference) -> bool:
            is_loose = (
                d.leaf.role == "held" and habits.trained and not habits.is_like_a_weight(d.leaf)
            )
            is_state = habits.is_state(d.leaf) and not is_loose and (d.got or d.leaf.role != "held")
            is_noise = self.spread and self.spread.covers(d, position)
            return bool((is_state or d.key in self.decisive) and not is_noise)

        return {d.component for d in differences(got, expected) if counts(d)}


def _place(output: State) -> State:
    return {key: leaf for key, leaf in output.items() if leaf.kind in ("position", "end")}
