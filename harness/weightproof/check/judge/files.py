"""What each file of a run is, told by what is done with it, and whether a restart left the same.

A checkpoint is what a restart reads in order to go on. A log only grows, and may repeat itself.
Everything else is a product: the best model, an export, the final weights.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from weightproof.check.judge.compare import Difference
from weightproof.check.judge.restarts import Restarts
from weightproof.check.recording import File, Reading, Recording, family
from weightproof.state.leaf import Leaf, differing

PIECES_THAT_COUNT = 3
"""With fewer pieces that differ, two files may differ only in a date or a duration."""


class Products(NamedTuple):
    """Families of files."""

    others: frozenset[str]
    """Those of checkpoints and logs."""
    volatile: frozenset[str] = frozenset()
    """Those that differ between two uninterrupted runs."""

    def of(self, reading: Reading) -> dict[str, list[tuple[str, File]]]:
        """By their names without numbers or folders, either of which may hold the time of day."""
        found: dict[str, list[tuple[str, File]]] = {}
        for name, file in sorted(reading.files.items(), key=lambda item: item[1].time):
            if family(name) not in self.others:
                found.setdefault(_kind(name), []).append((name, file))
        return found

    def unlike(self, twin: Recording, again: Recording) -> "Products":
        """The same, without those that a second uninterrupted run has left otherwise."""
        first, second = (self.of(run.readings[-1]) for run in (twin, again))

        def contents(files: Iterable[tuple[str, File]]) -> list[object]:
            return [file.holds or file.pieces for _, file in files]

        differ = (kind for kind in first if contents(first[kind]) != contents(second.get(kind, ())))
        return self._replace(volatile=frozenset(differ))

    def at_fault(self, run: Recording, cut: int, restarts: Restarts) -> list[Difference]:
        """What a restart at the cut has left otherwise than the twin.

        One after the end shows no state. A file that earlier restarts get wrong too is left to
        them, since they show the cause.
        """
        twin = restarts.twin
        found = self.differences(run, start := restarts.aligned(cut), cut, twin)
        if found and run.steps:  # If training itself has gone wrong, that is the finding.
            got, expected = run.readings[-1], twin.readings[start + run.steps]
            keys = differing(got.state or {}, expected.state or {}) if got.state else []
            leaves = (
                restarts.habits.leaves[key] for key in keys if restarts.habits.moves_always(key)
            )
            if differing(got.output, expected.output) or any(map(restarts.habits.is_state, leaves)):
                return []
        earlier = {
            difference.component
            for other, restart in restarts.recordings.items()
            if found and other < cut == twin.steps
            for difference in self.differences(restart, restarts.aligned(other), other, twin)
        }
        return [difference for difference in found if difference.component not in earlier]

    def differences(
        self, run: Recording, start: int, cut: int, twin: Recording
    ) -> list[Difference]:
        """`run` went on from position `start`, with the folder as the twin had it at `cut`."""
        stop = start + run.steps
        if (
            run.error
            or not cut <= stop <= twin.steps
            or run.has_ended != twin.readings[stop].has_ended
        ):
            return []
        got, found = self.of(run.readings[-1]), []
        # What is written in the background may arrive a step sooner or later.
        nearby = range(stop, stop + 1) if run.has_ended else range(max(cut, stop - 1), stop + 2)
        views = [self.of(twin.readings[n]) for n in nearby if n <= twin.steps]
        for kind, expected in self.of(twin.readings[stop]).items():
            ours, theirs = (
                _writes(run.readings, kind, start),
                _writes(twin.readings[: stop + 1], kind),
            )
            at_other_steps = {n for n in ours if n > cut} != {n for n in theirs if n > cut}
            alike = (_match(got.get(kind, []), v.get(kind, []), at_other_steps) for v in views)
            if kind not in self.volatile and not any(alike):
                name = expected[-1][0]
                written = max(ours or [n for n in theirs if n <= cut], default=0)
                left = _leaf(name, written) if kind in got else None
                found.append(Difference(left, _leaf(name, max(theirs, default=0))))
        return found


def _match(
    got: Sequence[tuple[str, File]], expected: Sequence[tuple[str, File]], at_other_steps: bool
) -> bool:
    """A restart under another name leaves more files, but its newest must be the right one."""

    def is_alike(file: File, wanted: File) -> bool:
        if wanted.holds:  # Beside the weights it may hold the arguments, or a history of losses.
            return wanted.holds <= file.holds
        if wanted.size and not file.size:
            return False
        if file.form != wanted.form:  # It has another number of entries, as a log would.
            return not at_other_steps
        other = sum(a != b for a, b in zip(file.pieces, wanted.pieces, strict=True))
        return other < (1 if at_other_steps else PIECES_THAT_COUNT)

    if not (got and expected):
        return not expected and not got
    by_name: Mapping[str, File] = dict(got)
    newest = by_name.get(expected[-1][0]) if len(got) == len(expected) else None
    return is_alike(newest or got[-1][1], expected[-1][1]) and all(
        any(is_alike(file, wanted) for _, file in got) for _, wanted in expected
    )


def _writes(readings: Sequence[Reading], kind: str, start: int = 0) -> list[int]:
    """The positions at which such a file was written."""
    return [n for n, r in enumerate(readings, start) if kind in map(_kind, r.written)]


def _kind(name: str) -> str:
    return family(PurePosixPath(name).name)


def _leaf(name: str, written_at: int) -> Leaf:
    return Leaf(name, _kind(name), "product", "declared", str(written_at))
