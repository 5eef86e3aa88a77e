"""What a check has to say besides its findings: notes, gaps, reasons for doubt, and the grid."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from weightproof.check.explain import wording
from weightproof.check.explain.wording import listing
from weightproof.check.judge.blame import UNEXPLAINED
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.harm import RunVerdict
from weightproof.check.judge.restarts import Restarts
from weightproof.check.program import JobProgram
from weightproof.check.recording import Reading, UserError
from weightproof.check.start import Description
from weightproof.results.records import Grid, TargetResult
from weightproof.state.leaf import Leaf

NAMES_SHOWN, NAMES_IF_VERBOSE = 8, 200
REASONS_SHOWN = 3

_ERASED = "Different after a load or save, until a later step erased that"
_UNDRAWN = "Not restored, but never drawn from"
_UNUSED = "Not restored, but nothing depends on what is drawn"
_BOOKKEEPING = "Not restored, but never reached training state or outputs"
_VOLATILE = "Different in every run, without effect"
_UNTRIED = "The cuts after {} steps were not tried."
_UNTRIED_WITH_RESEEDING = (
    "A random state is lost, which can hide other losses, "
    "and the cuts after {} steps were not tried again with reseeding. Raise the limit."
)


class Notes:
    def __init__(self, description: Description, *, verbose: bool) -> None:
        self._description = description
        self._most = NAMES_IF_VERBOSE if verbose else NAMES_SHOWN
        self._is_brief = description.form == "command" and not verbose
        """A script has many variables that each step makes anew, which are of no interest."""
        self.blamed: set[str] = set()
        self.accepted_names: dict[str, str] = {}
        """For a component, the name under which a stored witness has shown it."""
        self.errors: list[str] = []
        self.untried: dict[JobProgram, int] = {}
        """The cuts that have not been judged yet, with their positions."""
        self.without_twin: dict[str, tuple[str, UserError | None]] = {}
        """Why programs could not be judged, by the function that raised, if one did."""
        self.working: set[str] = set()
        """The actions that have been seen to return."""
        self._harmless: dict[str, tuple[Leaf, bool]] = {}
        """For each component that has differed to no effect, a leaf, and whether that lasted."""
        self._unread: dict[str, str] = {}
        self._ignored: set[str] = set()
        self._has_restarted = False
        self._cuts: dict[int, tuple[set[str], set[str]]] = {}
        """By position: the components that differed at all, and those that did harm."""
        self._without_state: set[int] = set()

    @property
    def cuts(self) -> list[int]:
        """Those that have been judged."""
        return sorted(self._cuts)

    def observe(
        self,
        program: JobProgram,
        readings: Mapping[int, Reading],
        verdicts: Sequence[RunVerdict],
        blamed: set[str],
        error: UserError | None,
    ) -> None:
        self.blamed |= blamed
        self._has_restarted = True
        self._gather(readings.values())
        position = self.untried.pop(program, None)
        if program.reseed or program.golden:
            return
        for change in (c for v in verdicts if not v.harmed for c in v.changes.values()):
            if change.outlived_a_step and (change.leaf.kind == "random" or not change.erased):
                self._harmless[change.component] = change.leaf, True
            elif change.erased:
                self._harmless.setdefault(change.component, (change.leaf, False))
        if position is not None and any(verdict.checks for verdict in verdicts):
            [verdict] = verdicts
            later = {UNEXPLAINED} if verdict.has_spread or error else set()
            lost = {d.component for d in verdict.harm if d.key in verdict.lasting}
            changed = {change.component for change in verdict.changes.values()}
            self._cuts[position] = changed, blamed | lost | later
            if not verdict.saw_state:
                self._without_state.add(position)

    def onto(self, result: TargetResult, restarts: Restarts, cuts: Sequence[int]) -> TargetResult:
        self._gather(restarts.twin.readings)
        update = {
            "errors": (*result.errors, *dict.fromkeys(self.errors), *self._doubts(restarts)),
            "notes": (*result.notes, *self._notes(restarts)),
            "not_checked": (*self._gaps(), *result.not_checked),
            "grid": self._grid(restarts.habits, cuts) if self._cuts else None,
        }
        return result.model_copy(update=update)

    def _gather(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            self._unread |= reading.unread
            self._ignored.update(reading.ignored)

    def _doubts(self, restarts: Restarts) -> Iterator[str]:
        form = self._description.form
        if self._has_restarted and form != "job" and restarts.have_loaded_nothing():
            yield wording.NOTHING_LOADED + (f" {wording.USE_FOLDER}" if form == "loop" else "")
        # An action that raises only now and then has a precondition, which a program may miss.
        yield from (why for name, (why, _) in self.without_twin.items() if name not in self.working)
        for reseed, message in ((False, _UNTRIED), (True, _UNTRIED_WITH_RESEEDING)):
            if cuts := sorted(at for cut, at in self.untried.items() if cut.reseed == reseed):
                yield message.format(listing(map(str, cuts), 8))

    def _notes(self, restarts: Restarts) -> Iterator[str]:
        habits, twin = restarts.habits, restarts.twin
        volatile = {habits.last[key].component: key for key in habits.volatile & habits.last.keys()}
        reasons = []
        for name in sorted({*self._harmless, *volatile} - self.blamed):
            leaf, lasted = self._harmless.get(name) or (habits.last[volatile[name]], True)
            if leaf.kind == "random" and lasted:
                reason = _UNUSED if leaf.key in habits.moves else _UNDRAWN
            else:
                reason = (
                    (_BOOKKEEPING if lasted else _ERASED) if name in self._harmless else _VOLATILE
                )
            is_changed = leaf.key in habits.moves and leaf.key in habits.first
            if not self._is_brief or (is_changed and reason in (_BOOKKEEPING, _UNUSED)):
                reasons.append((name, reason))
        yield from (f"{why}: {listing(names, self._most)}." for why, names in _by_reason(reasons))
        for name, (_, error) in self.without_twin.items():
            if name in self.working and error:
                yield f"Programs were left out where, uninterrupted, {wording.headline(error)}"
        if twin.has_ended and (end := restarts.recordings.get(twin.steps)):
            if end.error and not end.readings:
                yield f"A restart after the end takes no step: {wording.headline(end.error)}"
            elif restarts.idles_after_the_end(twin.steps):
                more = wording.steps(end.steps)
                yield f"A restart after the end takes {more} more, with no change of weights."
        if self._description.form != "job" and not twin.has_ended:
            yield f"It trains for long, and was stopped after {twin.steps} steps."
        if unused := [one for one in self._description.ignore if one not in self._ignored]:
            yield f"Nothing matches these patterns in `ignore`: {', '.join(unused)}."

    def _gaps(self) -> Iterator[str]:
        reasons = list(_by_reason(self._unread.items()))
        if self._is_brief and len(reasons) > REASONS_SHOWN:
            paths = sorted(self._unread, key=len)
            yield f"{listing(paths)}: they could not be read. --verbose says why."
        else:
            yield from (f"{listing(paths, self._most)}: {reason}." for reason, paths in reasons)
        if self._ignored:
            yield f"{', '.join(sorted(self._ignored))}: ignored."
        if self._description.reseed:
            yield "The global random states: the job has them reseeded at every step."

    def _grid(self, habits: Habits, cuts: Sequence[int]) -> Grid:
        moving = (habits.leaves[key] for key in habits.moves.keys() - habits.volatile)
        rows = {x.component for x in moving if habits.is_state(x) or x.kind == "random"}
        for differed, blamed in self._cuts.values():
            rows |= blamed if self._is_brief else blamed | differed

        def cell(component: str, cut: int) -> str:
            if cut not in self._cuts:
                return "absent"
            differs, blamed = (component in names for names in self._cuts[cut])
            last = cut == len(habits.states) - 1  # No step follows that could tell harm from none.
            if blamed or (differs and last and component in self.blamed):
                return "differs"
            if cut in self._without_state and component != UNEXPLAINED:
                return "absent"
            return "note" if differs else "same"

        components = [*sorted(rows - {UNEXPLAINED}), UNEXPLAINED]
        cells = {component: [cell(component, cut) for cut in cuts] for component in components}
        return Grid.model_validate({"cuts": cuts, "rows": cells})


def _by_reason(reasons: Iterable[tuple[str, str]]) -> Iterable[tuple[str, list[str]]]:
    groups = defaultdict(list)
    for name, reason in reasons:
        groups[reason].append(name)
    return groups.items()
