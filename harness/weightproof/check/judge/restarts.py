"""Where each restart of a loop goes on from, told by the state that it starts with.

Nothing else tells it. A checkpoint may be written in the background or as the next step begins, and
a file in the folder need not be a checkpoint at all.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from weightproof.check.judge.habits import Habits
from weightproof.check.recording import File, Reading, Recording, Stack, family
from weightproof.state.leaf import State, differing, same

T = TypeVar("T")

FROM_SCRATCH, IGNORED, AFTER_THE_END = "whole checkpoint", "newest checkpoint", "end of the run"
MOST_KINDS, MOST_CUTS = 6, 12


class WrongStart(NamedTuple):
    """A restart that went on from the wrong place altogether, which explains all that differs."""

    component: str
    cut: int
    position: int
    steps: int
    """How many the restart took."""
    saved: Sequence[str]


class Displacement(NamedTuple):
    """A restart that has the right state, but is at another place in its data."""

    skipped: int
    """The number of batches, which is negative if it repeats some."""
    step: int = 0
    """The first step that gets another's batch, or 0 if the run only ends elsewhere."""
    counts_anew: bool = False
    """It takes as many steps as a whole run does."""


@dataclass
class Restarts:
    twin: Recording
    habits: Habits
    has_glob: bool
    recordings: Mapping[int, Recording]
    """By the cut after which each was restarted."""
    restarts_the_end: bool = True

    @cached_property
    def logs(self) -> frozenset[str]:
        return _logs(self.twin)

    @cached_property
    def cuts(self) -> list[int]:
        """The positions at which the run can be cut: wherever it has just written something."""
        during = enumerate(self.twin.readings[:-1])
        cuts = [n for n, r in during if (r.named if self.has_glob else r.written)]
        cuts = [n for n in cuts if n or self._holds_weights(n)]
        has_end = cuts and self.twin.has_ended and self.restarts_the_end
        return [*cuts, self.twin.steps] if has_end else cuts

    def first_cuts(self) -> list[int]:
        """One for each set of files that is written together. It shows which sets are saves."""
        groups = sorted(self._groups.values(), key=lambda cuts: not self._holds_weights(cuts[-1]))
        return [cuts[len(cuts) // 2] for cuts in groups[:MOST_KINDS]]

    def further_cuts(self) -> list[int]:
        """Saves from all over the run, the first after some state has begun to move, the end."""
        groups = [cuts for cuts in self._groups.values() if self.is_a_save(cuts[-1])]
        groups = groups or [cuts for cuts in self._groups.values() if self.seems_a_save(cuts[-1])]
        share = max(3, MOST_CUTS // max(1, len(groups)))
        spread = {cut for cuts in groups[:MOST_KINDS] for cut in spread_over(cuts, share)}
        saves = sorted(cut for cuts in groups for cut in cuts)
        begun = sorted({moves[0] for moves in self.habits.moves.values()})
        firsts = sorted({next((cut for cut in saves if cut >= n), 0) for n in begun} - {0})
        return sorted({*spread, *spread_over(firsts, 4), *filter(self._is_the_end, self.cuts)})

    def position(self, cut: int) -> int | None:
        """After how many steps it goes on. `None` if nothing had been saved that it could load."""
        if self.recordings[cut].readings:
            if self.idles_after_the_end(cut):
                return None
            return self.aligned(cut) or (0 if self.wrong_start(cut) else None)
        # It raised. After the end that loses nothing, and before any save it is to be expected.
        has_saved = any(n <= cut for n in self.saves) if self.saves else self.seems_a_save(cut)
        return cut if has_saved and not self._is_the_end(cut) else None

    def wrong_start(self, cut: int) -> WrongStart | None:
        restart, position = self.recordings[cut], self.aligned(cut)
        if not self._trains(cut) or self.idles_after_the_end(cut):
            return None
        written = [n for n in self.twin.readings[cut].written if family(n) not in self.logs]
        found = cut, position, restart.steps, written
        if position == cut and self._is_the_end(cut):
            return WrongStart(AFTER_THE_END, *found)
        if cut - position <= bool(position):
            return None
        if position == 0:
            # If no restart gets anywhere, there is only the look of the files to go by.
            seems = not (self.saves or self._is_the_end(cut)) and self.seems_a_save(cut)
            return WrongStart(FROM_SCRATCH, *found) if self.is_a_save(cut) or seems else None
        # A save in the background lags behind, but still gets further than the one before it.
        earlier = [self.aligned(n) for n in self.saves if n < cut and self._trains(n)]
        is_stuck = self.is_a_save(cut) and position <= max(earlier, default=0)
        return WrongStart(IGNORED, *found) if is_stuck else None

    def displacement(self, cut: int) -> Displacement | None:
        restart, twin, start = self.recordings[cut], self.twin.readings, self.aligned(cut)
        have_ended = restart.has_ended and self.twin.has_ended
        counts_anew = bool(start and have_ended and restart.steps == self.twin.steps)
        places = [_place(reading) for reading in twin]
        for step, reading in enumerate(restart.readings[1:], start + 1):
            if (place := _place(reading)) == places[min(step, len(twin) - 1)] or not place:
                continue
            others = [n for n in range(1, len(twin)) if places[n] == place]
            if others and step < len(twin):
                return Displacement(
                    min(others, key=lambda n: abs(n - step)) - step, step, counts_anew
                )
            break
        missing = len(twin) - start - len(restart.readings)
        return Displacement(missing, 0, counts_anew) if missing and have_ended else None

    @cached_property
    def saves(self) -> list[int]:
        """The cuts at which files were written like those that a restart has gone on from."""
        return [cut for cut in self.cuts if cut and self.is_a_save(cut)]

    def is_a_save(self, cut: int) -> bool:
        written = set(map(family, self.twin.readings[cut].written))
        return any(source <= written for source in self._sources)

    def have_loaded_nothing(self) -> bool:
        """Then they have shown nothing. A restart after the end shows nothing of resuming."""
        during = (cut for cut in self.recordings if not self._is_the_end(cut))
        return all(self.position(cut) is None for cut in during)

    @cached_property
    def read(self) -> dict[str, Stack]:
        """The families of the files that restarts read to go on, each with the line that does."""
        recordings = (self.recordings[cut] for cut in self._advanced)
        return {family(name): line for one in recordings for name, line in one.read.items()}

    @cached_property
    def checkpoints(self) -> frozenset[str]:
        """Compiled code reads files unseen, so what always goes with those that are read counts."""
        every: dict[str, set[int]] = {}
        names_of_folders: dict[str, set[PurePosixPath]] = {}
        for index, reading in enumerate(self.twin.readings):
            for name in reading.written:
                every.setdefault(family(name), set()).add(index)
                for folder in PurePosixPath(name).parents:
                    names_of_folders.setdefault(family(str(folder)), set()).add(folder)
        read = [PurePosixPath(name) for name in self.read if name in every]
        numbered = {
            up for name in read for up in name.parents if len(names_of_folders[str(up)]) > 1
        }
        with_weights = {family(n) for r in self.twin.readings for n in r.written if _holds(r, n)}
        sizes = (
            f.size for r in self.twin.readings for n, f in r.files.items() if family(n) in self.read
        )
        # If the files that were seen to be read cannot hold the weights, another one was read.
        could_hold = max(sizes, default=0) >= self._least_size
        products = with_weights if could_hold or with_weights & self.read.keys() else set()
        return frozenset(
            name
            for name, writes in every.items()
            if name in self.read
            or not numbered.isdisjoint(PurePosixPath(name).parents)
            or (self.saves and writes >= {*self.saves} and name not in products)
            if name not in self.logs or name in self.read
        )

    def aligned(self, cut: int) -> int:
        return self._positions.get(cut, cut)

    def idles_after_the_end(self, cut: int) -> bool:
        """Whether its further steps leave the model as it was, as they do at a rate of 0."""
        restart = self.recordings[cut]
        if not (self._is_the_end(cut) and restart.has_ended and restart.steps):
            return False
        last, weights = restart.readings[-1].state or {}, self.habits.trained
        unchanged = all(
            same(last.get(leaf.key), self.habits.last.get(leaf.key)) for leaf in weights
        )
        return bool(weights) and unchanged and self.aligned(cut) == cut

    @cached_property
    def _positions(self) -> dict[int, int]:
        starts = {
            cut: self.recordings[cut].readings[0].state
            for cut in filter(self._trains, self.recordings)
        }
        return {cut: align(state or {}, self.habits, cut) for cut, state in starts.items()}

    @cached_property
    def _advanced(self) -> list[int]:
        return [cut for cut, position in self._positions.items() if position]

    @cached_property
    def _sources(self) -> list[frozenset[str]]:
        """For each restart that has loaded something, the families that it loaded it from."""
        sources = []
        for cut in self._advanced:
            since = self.twin.readings[self.aligned(cut) : cut + 1]
            written = {family(name) for reading in since for name in reading.written}
            read = written & set(map(family, self.recordings[cut].read))
            just_written = (written - self.logs or written) if self.aligned(cut) == cut else ()
            sources.append(frozenset(read - self.logs or just_written))
        return [source for source in sources if source]

    @cached_property
    def _groups(self) -> dict[frozenset[str], list[int]]:
        groups: dict[frozenset[str], list[int]] = {}
        for cut in (cut for cut in self.cuts if not self._is_the_end(cut)):
            written = frozenset(map(family, self.twin.readings[cut].written))
            groups.setdefault(written - self.logs, []).append(cut)
        return groups

    def _trains(self, cut: int) -> bool:
        restart = self.recordings.get(cut)
        return bool(restart and restart.readings and restart.readings[0].state is not None)

    def _is_the_end(self, cut: int) -> bool:
        return cut == self.twin.steps and self.twin.has_ended

    def _holds_weights(self, cut: int) -> bool:
        reading = self.twin.readings[cut]
        return reading.named or any(_holds(reading, name) for name in reading.written)

    @property
    def _least_size(self) -> int:
        """Of a file that could hold the weights compressed."""
        return max(1024, sum(math.prod(leaf.shape) for leaf in self.habits.trained))

    def seems_a_save(self, cut: int) -> bool:
        """It holds weights, or is large enough to hold them compressed, or a restart reads it."""
        reading = self.twin.readings[cut]
        written = [name for name in reading.written if family(name) not in self.logs]
        size = sum(reading.files[name].size for name in written if name in reading.files)
        read = {family(name) for restart in self.recordings.values() for name in restart.read}
        is_read = not read.isdisjoint(map(family, written))
        return cut > 0 and (self._holds_weights(cut) or size >= self._least_size or is_read)


def align(state: State, habits: Habits, latest: int) -> int:
    """The position of the twin that a restart begins at.

    It is no earlier than any weight or slot shows, so a lost optimizer does not pull it back.
    """
    states = habits.states[: latest + 1]
    firm = {
        key
        for key, leaf in state.items()
        if key in habits.moves and habits.is_state(leaf)
        if leaf.role == "declared" or habits.is_like_a_weight(leaf) or not habits.trained
    }
    first_seen = (
        next((n for n, then in enumerate(states) if same(state[key], then.get(key))), 0)
        for key in firm
        if state[key].shape
    )

    def distance(position: int) -> tuple[int, int, int]:
        keys = [key for key in differing(state, states[position]) if key in state]
        counters = sum(state[key].kind == "counter" for key in keys)
        return len(firm.intersection(keys)), counters, -position

    return min(range(max(first_seen, default=0), len(states)), key=distance)


def spread_over(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]


def _logs(twin: Recording) -> frozenset[str]:
    """The families of the files that hold no weights, and that each write has added to."""
    versions: dict[str, list[File]] = {}
    for reading in twin.readings:
        for name in filter(reading.files.__contains__, reading.written):
            versions.setdefault(name, []).append(reading.files[name])

    def grows(files: list[File]) -> bool:
        added = all(new.filled > old.filled for old, new in pairwise(files))
        beyond_chance = files[-1].size > files[0].size or len(files) > 3
        return added and beyond_chance and not any(file.holds for file in files)

    return frozenset(family(name) for name, files in versions.items() if grows(files))


def _holds(reading: Reading, name: str) -> bool:
    return name in reading.files and bool(reading.files[name].holds)


def _place(reading: Reading) -> list[str]:
    return [leaf.value for leaf in reading.output.values() if leaf.kind == "position"]
