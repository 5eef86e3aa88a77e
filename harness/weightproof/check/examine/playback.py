"""Carrying out a program's calls, as one start from each build or load."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from weightproof.check.examine.control import Control
from weightproof.check.judge.compare import Difference
from weightproof.check.program import PlannedCall
from weightproof.check.recording import Reading, Recording, UserError, family
from weightproof.check.start import FIRST_HASH_SEED, UserCall


@dataclass
class Playback:
    readings: dict[int, Reading] = field(default_factory=dict)
    """By the index of the call, as far as the user's code got."""
    error: UserError | None = None
    failed_at: int = 0
    products: Sequence[Difference] = ()
    """The files that the last restart has left otherwise than the twin did."""


def of_job(
    control: Control, calls: Sequence[PlannedCall], *, share: bool, fresh: set[int]
) -> Playback:
    """The interpreters with the `fresh` hash seeds begin anew.

    With `share`, a cut of the sweep trains on from where the last one saved. That makes a sweep
    linear in the steps, and is sound if saving changes nothing.
    """
    folder = control.experiments.scratch / "checkpoints"
    shutil.rmtree(folder, ignore_errors=True)
    kinds, requests = [call.kind for call in calls], list(_requests(calls, folder))
    starts = [n for n, kind in enumerate(kinds) if kind in ("build", "load")]
    moves = len(starts) == 2 and calls[-1].hash_seed != FIRST_HASH_SEED
    plain = kinds.count("save") == 1 and "action" not in kinds
    is_cut = share and moves and plain and not calls[starts[1]].undoes
    played, fresh = Playback(), set(fresh)
    for first, end in itertools.pairwise([*starts, len(calls)]):
        hash_seed = calls[first].hash_seed
        start = control.uninterrupted(())._replace(
            calls=tuple(requests[first:end]),
            hash_seed=hash_seed,
            entropy=first,
            fresh=hash_seed in fresh,
            shares_steps=is_cut and first == 0,
        )
        fresh.discard(hash_seed)
        run = control.experiments.carry_out(start)
        played.readings |= dict(enumerate(run.readings, first + run.skipped))
        if run.error:
            return replace(
                played, error=run.error, failed_at=first + run.skipped + len(run.readings)
            )
    return played


def _requests(calls: Sequence[PlannedCall], folder: Path) -> Iterator[UserCall]:
    """State is read around each save or load and at the end. In between, outputs suffice."""
    loaded = {call.parent for call in calls if call.kind == "load"}
    interrupted = awaits_step = False
    for n, call in enumerate(calls):
        step_follows = n + 1 < len(calls) and calls[n + 1].kind == "step"
        read = call.interrupts or awaits_step or (interrupted and not step_follows)
        save = call.parent if call.kind == "load" else n
        yield call.request(read, str(folder / str(save)) if save in loaded else "")
        interrupted |= call.interrupts
        awaits_step = call.interrupts or (awaits_step and call.kind != "step")


def of_loop(control: Control, calls: Sequence[PlannedCall], *, fresh: bool) -> Playback:
    """A loop cannot be told to save, so a save is the folder as the run had it at that step."""
    experiments, twin = control.experiments, control.twin
    loaded = {call.parent for call in calls if call.kind == "load"}
    run, index, played = twin, 0, Playback()
    saved: dict[int | None, Path | None] = {}
    passing: list[Recording] = []
    try:
        for n, call in enumerate(calls):
            index += call.kind == "step"
            if call.kind == "load":
                if call.parent not in saved:
                    break
                rest = itertools.takewhile(lambda c: c.kind != "load", calls[n + 1 :])
                start = control.restart(call.cut, sum(c.kind == "step" for c in rest))
                start = start._replace(origin=saved[call.parent], hash_seed=call.hash_seed)
                if any(n < save for save in loaded if save):
                    passing.append(run := experiments.carry_out(start._replace(keeps_copies=True)))
                elif passing:
                    run = experiments.carry_out(start._replace(fresh=fresh))
                elif fresh:  # One new process confirms all that a restart has lost.
                    run = experiments.record(start._replace(fresh=True))
                elif start == control.restart(call.cut):
                    run = control.restarts.recordings[call.cut]
                else:
                    run = experiments.record(start)
                index = 0
                played.products = control.products.at_fault(run, call.cut, control.restarts)
            if index > run.steps:
                return replace(played, error=run.error, failed_at=n)
            reading = run.readings[index]
            played.readings[n] = replace(reading, output={}) if call.kind == "save" else reading
            # Only a restart that has saved as the twin did here is a cut at this position.
            written = (set(map(family, r.written)) for r in (twin.readings[call.position], reading))
            is_alike = index and next(written) - control.restarts.logs <= next(written)
            if n in loaded and (run is twin or is_alike):
                saved[n] = run.folder_at(index)
        return played
    finally:
        for run in passing:
            experiments.discard(run)
