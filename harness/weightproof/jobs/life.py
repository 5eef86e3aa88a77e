"""What one set of a user's objects goes through, from `build` or `load` until it is dropped."""

from __future__ import annotations

from typing import Literal, NamedTuple

Lineage = tuple[str | None, ...]
"""What shaped a run, in order: `None` for a step, or the name of an action.

Saves, restarts and what a rollback undid leave no trace in it. So the twin of any run is the
uninterrupted run of its lineage.
"""


class Cue(NamedTuple):
    """One call of the user's code."""

    kind: Literal["build", "load", "step", "action", "save"]
    argument: str = ""
    """The action's name, or the checkpoint's folder. A save without one is thrown away."""
    read: bool = True
    """Whether the state is read afterwards. What the call returned always is."""
    spoil: dict[str, str] | None = None
    """Paths to overwrite afterwards, each with a `Leaf.value`."""


class Life(NamedTuple):
    cues: list[Cue]
    """Unless the first one builds or loads, the previous life goes on."""
    seed: int
    reseed: bool = False
    position: int = 0
    """The number of steps in the lineage before the first cue."""
    disturbance: int = 0
    """Decides what the global random states are when it begins."""


class Crash(NamedTuple):
    """The user's code raised, or took its process down."""

    callable: str
    type: str
    message: str
    traceback: str

    @property
    def headline(self) -> str:
        return f"{self.callable} raised {self.type}: {' '.join(self.message.split())[:200]}"
