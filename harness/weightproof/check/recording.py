"""What a start of the user's code did. Judges see nothing else."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from weightproof.state.leaf import Leaf, Owner, State
from weightproof.state.support import FactKind

END = Leaf("output.loop_ended", "output", "end", "declared", "True")
"""The output that follows the last step of code that owns its loop."""


class SourceLine(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.number}"


Stack = Sequence[SourceLine]
"""The running lines of the user's code, innermost first."""


class Fact(NamedTuple):
    """Something that has happened, and that no reading shows."""

    kind: FactKind
    paths: Sequence[str]
    value: str = ""
    lines: Stack = ()

    @property
    def line(self) -> str:
        """For the end of a sentence. If it lies in another file, the script's line is added."""
        if not self.lines:
            return ""
        inner, outer = self.lines[0], self.lines[-1]
        return f" ({inner})" if inner.file == outer.file else f" ({inner}, from {outer})"


def family(name: str) -> str:
    """What a file has in common with its like from another step, or from another time of day."""
    return re.sub(r"[0-9a-f]{8,}|(?<!\.h)(?<!\.hdf)(?<!\.pt)\d+", "#", name)


class File(NamedTuple):
    """One version of a file in the run's folder."""

    digest: str
    size: int
    filled: int = 0
    """How many of its bytes are not zero. A database fills its pages before it grows."""
    time: int = 0
    form: int = 0
    pieces: tuple[str, ...] = ()
    """In two files of one form, pieces at the same place mean the same."""
    holds: frozenset[str] = frozenset()
    """The `Leaf.excerpt` of each weight that was looked for in it and found."""


@dataclass
class Reading:
    """A run after one call."""

    state: State | None = None
    """`None` if it was not read after this call."""
    output: State = field(default_factory=dict)
    """What the step or action returned, or was given."""
    owners: dict[str, Owner] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    """Paths that could not be read, and why."""
    ignored: list[str] = field(default_factory=list)
    """The patterns of `ignore` that matched something."""
    places: dict[str, str] = field(default_factory=dict)
    """For a command, where each variable is first assigned, such as `train.py:41`."""
    dormant: list[str] = field(default_factory=list)
    """The variables that the training loop never mentions."""
    trainer: str = ""
    """The library whose trainer runs the step, if any."""
    at_save: dict[str, list[str]] = field(default_factory=dict)
    """The states that each generator was in as Python wrote a file during the call."""
    facts: list[Fact] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    """If they are noted, a digest of each row of the step's batch."""
    written: list[str] = field(default_factory=list)
    """The files that have changed during the call."""
    named: bool = False
    """One of them matches the user's glob for checkpoints."""
    files: Mapping[str, File] = field(default_factory=dict)
    """The whole folder. Unless copies are kept, only the last reading has it."""
    operations: int = 0
    """How many file operations came before it, if they are being listed."""

    @property
    def has_ended(self) -> bool:
        return END.key in self.output

    @classmethod
    def received(cls, data: dict[str, Any], known: dict[Leaf, Leaf], rank: int | None) -> "Reading":
        """From the JSON of its fields. Readings share the `known` leaves that have not changed."""

        def leaves(rows: dict[str, list[Any]]) -> State:
            made = (
                Leaf._make(tuple(x) if type(x) is list else x for x in r) for r in rows.values()
            )
            placed = made if rank is None else (leaf._replace(rank=rank) for leaf in made)
            return {leaf.key: known.setdefault(leaf, leaf) for leaf in placed}

        state = None if data["state"] is None else leaves(data["state"])
        owners = {path: Owner(*row) for path, row in data["owners"].items()}
        facts = [Fact(k, p, v, list(map(SourceLine._make, at))) for k, p, v, at in data["facts"]]
        output = leaves(data["output"])
        return replace(cls(**data), state=state, output=output, owners=owners, facts=facts)


class UserError(NamedTuple):
    """The user's code raised, hung, or took its process down."""

    function: str
    type: str
    message: str
    traceback: str


@dataclass
class FileCall:
    name: str
    paths: list[str]
    """From the run's folder, for those that lie in it."""
    process: int
    sizes: tuple[int, int] = (0, 0)
    """For a write, the size of its file before and after it."""

    def __str__(self) -> str:
        return f"{self.name} {' to '.join(self.paths)}"

    def is_like(self, other: "FileCall") -> bool:
        """Names may be random, and threads may make more calls in a checkpoint in another run."""
        return (self.name, self.paths[0].count("/")) == (other.name, other.paths[0].count("/"))


@dataclass(frozen=True, eq=False)
class SaveCalls:
    """The file operations of one save."""

    step: int
    previous: int
    """The step after which the checkpoint before it was written."""
    earlier_alike: int
    """How many calls like its first come before it. That tells its start in another run."""
    calls: Sequence[FileCall]


@dataclass(eq=False)
class Recording:
    readings: list[Reading]
    """One for each call, as far as the user's code got."""
    error: UserError | None = None
    skipped: int = 0
    """How many calls come before the first reading, since they were shared or are lost."""
    read: dict[str, Stack] = field(default_factory=dict)
    """The files that Python read before the first step, each with the line that did."""
    wrote: dict[str, Stack] = field(default_factory=dict)
    """The line that wrote each family of files."""
    generators: list[tuple[str, str, Stack]] = field(default_factory=list)
    """If they are traced, each state that a generator was in before the first step, and where."""
    naming: set[str] = field(default_factory=set)
    """The paths that have named an object."""
    copies: dict[int, Path | None] = field(default_factory=dict)
    """The folder, by the reading from which on it was so. The key -1 has what it started from."""
    operations: list[FileCall] = field(default_factory=list)
    handles_sigterm: bool = False
    moves_copy: bool = False
    """It has moved a file out of the temporary folder, which was made a copy."""
    left: dict[Any, Path] = field(default_factory=dict)
    """The folder as each `Interruption` left it."""

    @property
    def has_ended(self) -> bool:
        return bool(self.readings) and self.readings[-1].has_ended

    @property
    def steps(self) -> int:
        return len(self.readings) - 1

    def folder_at(self, index: int) -> Path | None:
        return self.copies[max(at for at in self.copies if at <= index)]
