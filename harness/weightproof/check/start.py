"""One start of the user's code: an uninterrupted run, a restart, an experiment or a kill."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from weightproof.check.program import Interruption
    from weightproof.check.recording import Recording, SaveCalls

FIRST_HASH_SEED, SECOND_HASH_SEED = 1, 2
"""Every program begins in an interpreter with the first, and the sweep resumes with the second."""

CallKind = Literal["build", "load", "step", "action", "save"]


class Description(NamedTuple):
    """What is known of the user's code before it has run."""

    form: Literal["job", "loop", "command"]
    steps: int = 0
    """Only a job says how many it takes."""
    actions: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    reseed: bool = False
    golden: str | None = None
    checkpoint: str | None = None
    """The user's glob for the checkpoints."""
    has_changed_restart: bool = False
    """Another command goes on from it. So its rows are noted, and its end is left to that one."""


class Override(NamedTuple):
    """A change that an experiment makes to one leaf."""

    path: str
    rank: int | None = None
    value: str = ""
    """The `Leaf.value` to give it. Without one, it gets any other value."""


class UserCall(NamedTuple):
    """One call of a job, or what code that owns its loop does until its next step begins."""

    kind: CallKind
    position: int
    """The number of steps that the run has taken afterwards."""
    argument: str = ""
    """For a job, the action's name or the checkpoint's folder. A save without one is dropped."""
    read: bool = True
    """Whether the state is read afterwards. What the call gave always is."""
    overrides: tuple[Override, ...] = ()


class Interference(NamedTuple):
    """What is done to the file operations of a start. They are listed in any case."""

    logs: frozenset[str]
    """The families of files whose operations are passed over."""
    moves_copy: bool = True
    """The temporary folder is on another file system, so that moving a file from it is a copy."""
    save: SaveCalls | None = None
    fault: Interruption | None = None
    """It really strikes inside that save."""
    snapshots: tuple[Interruption, ...] = ()
    """The folder is copied as each of these would leave it, and the save goes on."""


class Start(NamedTuple):
    """Equal starts give equal recordings, so each is made only once."""

    calls: tuple[UserCall, ...]
    seed: int = 0
    reseed: bool = False
    hash_seed: int = FIRST_HASH_SEED
    entropy: int = 0
    """Decides what the global random states are when it begins."""
    origin: Path | None = None
    """For code that owns its loop, the copy of the folder that it starts from."""
    keeps_copies: bool = False
    """Whether that folder is copied wherever it has changed."""
    twin: Recording | None = None
    """The uninterrupted run whose names it uses, and whose weights are looked for in its files."""
    interference: Interference | None = None
    command: tuple[str, ...] = ()
    """Another command than the one that is being checked, with `{dir}` still in it."""
    evaluates: bool = False
    """Its readings are of the models that it runs, and not of training steps."""
    takes_notes: bool = False
    """Whether facts are noted."""
    script: Path | None = None
    """A mended copy, which is run in the place of the command's script."""
    traces_generators: bool = False
    """Whether each change of a generator is noted, up to the first step."""
    attempt: int = 0
    """Tells a repetition from the start that it repeats."""
    fresh: bool = False
    """It runs in a process that has run nothing else."""
    shares_steps: bool = False
    """A job may train on from where the last such start saved, instead of being built anew."""
