"""Why a generator is in another state at a restart's first step."""

from typing import NamedTuple

from weightproof.check.judge.harm import RunVerdict, StateChange
from weightproof.check.recording import Reading, Recording, SourceLine


class Redrawn(NamedTuple):
    """The generator was restored, and has then been drawn from otherwise than in the twin."""

    restored_at: SourceLine | None
    drawn_at: SourceLine | None
    was_drawn_before_the_save: bool
    """The twin has drawn nothing between its save and its next step."""


def redrawn(change: StateChange, traced: Recording, at_cut: Reading) -> Redrawn | None:
    """`None` unless the restart has brought the generator to a state that the twin saved."""
    saved = at_cut.at_save.get(change.leaf.path, ())
    states = [
        (value, lines) for path, value, lines in traced.generators if path == change.leaf.path
    ]
    # The first state is the one that it had before anything was loaded.
    restored = [n for n, (value, _) in enumerate(states) if n and value in saved]
    if not restored:
        return None
    here, *later = (next(iter(lines), None) for _, lines in states[restored[-1] :])
    if later and later[0] == here:  # One line draws on from the seed, and passes that state.
        return None
    return Redrawn(here, next(iter(later), here), change.leaf.value in saved)


def waiting_batch(verdict: RunVerdict) -> list[StateChange]:
    """The variables that hold the first step's batch, and that hold another after the load."""
    outputs = verdict.harmed.expected.output.values() if verdict.harmed else ()
    given = {leaf.value for leaf in outputs if leaf.kind == "position" and leaf.shape}
    return [
        c for c in verdict.changes.values() if c.got and c.expected and c.expected.value in given
    ]
