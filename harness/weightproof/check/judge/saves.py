"""The file operations of a run's saves, and the ways in which each save is interrupted."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from weightproof.check.judge.restarts import spread_over
from weightproof.check.program import Interruption
from weightproof.check.recording import Recording, SaveCalls, family

PAGE = 4096
"""A kill can cut a write short only between two pages."""
WRITES_IN_A_ROW, MOST_SAVES = 4, 3
MOST_KILLS, MOST_KILLS_IF_LARGE, LARGE_BYTES = 80, 12, 256 << 20


def to_interrupt(
    run: Recording, twin: Recording, steps: Sequence[int], logs: frozenset[str]
) -> list[SaveCalls]:
    """The saves that do different things, such as removing an earlier one.

    `steps` are those after which the twin wrote a checkpoint. The first has nothing to destroy.
    """
    # A save in the background may end a step sooner or later than it did in the twin.
    ours, theirs = (
        [n for n, r in enumerate(one.readings) if {*map(family, r.written)} - logs]
        for one in (run, twin)
    )
    in_this_run, calls = dict(zip(theirs, ours, strict=False)), run.operations
    saves: dict[frozenset[str], SaveCalls] = {}
    for previous, step in pairwise(steps):
        begin, end = (run.readings[in_this_run.get(n, n)].operations for n in (previous, step))
        if begin < end and (step < twin.steps or not saves):
            alike = sum(call.is_like(calls[begin]) for call in calls[:begin])
            save = SaveCalls(step, previous, alike, calls[begin:end])
            saves.setdefault(frozenset(family(str(call)) for call in save.calls), save)
    return list(saves.values())[:MOST_SAVES]


def interruptions(save: SaveCalls, *, handles_sigterm: bool) -> Iterator[Interruption]:
    calls, step, points = save.calls, save.step, kills(save)
    writes = [n for n, call in enumerate(calls) if call.name == "write"]
    yield from (Interruption(step=step, fault="kill", call=n) for n in points)
    large = [n for n in points if calls[n].sizes[1] - calls[n].sizes[0] > PAGE]
    yield from (Interruption(step=step, fault="torn write", call=n) for n in large)
    yield from (Interruption(step=step, fault="full disk", call=n) for n in spread_over(writes, 3))
    firsts = {calls[n].process: n for n in reversed(range(len(calls))) if calls[n].name == "open"}
    for n in spread_over(sorted(firsts.values()), 2) if len(firsts) > 1 else ():
        yield Interruption(step=step, fault="one rank fails", call=n)
    for n in spread_over(range(len(calls)), 3) if handles_sigterm else ():
        yield Interruption(step=step, fault="SIGTERM", call=n)


def kills(save: SaveCalls) -> list[int]:
    """The calls before which it is killed."""
    numbered = [(n, call) for n, call in enumerate(save.calls) if call.name != "fsync"]
    runs = ([n for n, _ in run] for _, run in groupby(numbered, lambda item: str(item[1])))
    points = [n for run in runs for n in spread_over(run, WRITES_IN_A_ROW)]
    size = sum(call.sizes[1] - call.sizes[0] for call in save.calls if call.name == "write")
    return spread_over(points, MOST_KILLS_IF_LARGE if size > LARGE_BYTES else MOST_KILLS)


def renamed_unsynced(save: SaveCalls) -> list[str]:
    """What is renamed into place although no fsync has put it on the disk."""
    unsynced, renamed = set[str](), []
    for call in save.calls:
        if call.name == "write":
            unsynced.add(call.paths[0])
        elif call.name == "fsync":
            unsynced.discard(call.paths[0])
        elif call.name == "rename" and any(
            f"{p}/".startswith(f"{call.paths[0]}/") for p in unsynced
        ):
            renamed.append(call.paths[1])
    return renamed
