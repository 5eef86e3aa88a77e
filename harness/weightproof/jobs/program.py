"""What is done to a job, as plain data, and the calls that this comes down to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from weightproof.errors import unknown
from weightproof.jobs.job import MAX_STEPS
from weightproof.jobs.life import Cue, Lineage
from weightproof.results.records import Record

HOME = 1
"""The hash seed of the interpreter in which every program begins."""


class Train(Record):
    op: Literal["train"] = "train"
    steps: int = Field(ge=1, le=MAX_STEPS)


class Save(Record):
    op: Literal["save"] = "save"


class Restart(Record):
    """Drop the run and load a checkpoint. If anything is undone by that, it is a rollback."""

    op: Literal["restart"] = "restart"
    back: int = Field(default=0, ge=0)
    """How many newer checkpoints are passed over."""
    hash_seed: int | None = Field(default=None, gt=HOME, lt=2**32)
    """Go on in another interpreter, which has this hash seed."""


class Act(Record):
    op: Literal["action"] = "action"
    name: str


Operation = Annotated[Train | Save | Restart | Act, Field(discriminator="op")]


class JobProgram(Record):
    seed: int = Field(default=0, ge=0, lt=2**31)
    operations: tuple[Operation, ...] = Field(default=(), max_length=2 * MAX_STEPS + 2)
    golden: str = ""
    """Instead of any operations: resume from the golden checkpoint of this name."""
    reseed: bool = False
    focus: str = ""
    """Judge only this component, so that each cause is reduced and accepted by itself."""


@dataclass(frozen=True)
class Shape:
    """What programs a job allows."""

    steps: int
    cuts: Sequence[int]
    """The numbers of steps after which it can save."""
    actions: Sequence[str] = ()
    owns_loop: bool = False


@dataclass(frozen=True)
class Beat:
    """One call, and its place in the program."""

    cue: Cue
    lineage: Lineage
    """As it is after the call."""
    operation: int = 0
    parent: int | None = None
    """The beat whose state this one goes on from: for a load, the save."""
    hash_seed: int = HOME
    undoes: bool = False

    @property
    def position(self) -> int:
        return self.lineage.count(None)

    @property
    def interrupts(self) -> bool:
        return self.cue.kind in ("save", "load")


def plan(program: JobProgram, shape: Shape) -> list[Beat]:
    """An operation whose precondition fails is left out, so any subsequence is a program."""
    beats = [Beat(Cue("build"), ())]
    for index, operation in enumerate(program.operations):
        beats += _beats(operation, index, beats, shape)
    return beats


def _beats(operation: Operation, index: int, before: list[Beat], shape: Shape) -> list[Beat]:
    last, here = before[-1], len(before) - 1
    match operation:
        case Train(steps=steps):
            return [
                Beat(Cue("step"), last.lineage + (None,) * (n + 1), index, here + n, last.hash_seed)
                for n in range(min(steps, shape.steps - last.position))
            ]
        case Act(name=name):
            if name not in shape.actions:
                raise unknown("action", name, shape.actions)
            return [Beat(Cue("action", name), (*last.lineage, name), index, here, last.hash_seed)]
        case Save() if last.position in shape.cuts:
            return [Beat(Cue("save"), last.lineage, index, here, last.hash_seed)]
        case Restart(back=back, hash_seed=hash_seed):
            if saves := [n for n, beat in enumerate(before) if beat.cue.kind == "save"]:
                save = saves[max(0, len(saves) - 1 - back)]
                lineage, hash_seed = before[save].lineage, hash_seed or last.hash_seed
                return [Beat(Cue("load"), lineage, index, save, hash_seed, save != here)]
    return []


def threads(beats: Sequence[Beat]) -> Iterator[list[int]]:
    """For each state that nothing went on from, the beats that led to it."""
    parents = {beat.parent for beat in beats}
    for tip in (n for n in range(len(beats)) if n not in parents):
        thread = [tip]
        while (parent := beats[thread[-1]].parent) is not None:
            thread.append(parent)
        yield thread[::-1]


def features(program: JobProgram, beats: Sequence[Beat]) -> frozenset[str]:
    found = {f"action {beat.cue.argument}" for beat in beats if beat.cue.kind == "action"}
    conditions = {
        "restart": not program.golden and any(beat.cue.kind == "load" for beat in beats),
        "rollback": any(beat.undoes for beat in beats),
        "new interpreter": any(beat.hash_seed != HOME for beat in beats),
        "golden checkpoint": program.golden,
    }
    return frozenset(found | {name for name, holds in conditions.items() if holds})


def timeline(program: JobProgram, beats: Sequence[Beat]) -> dict[int, str]:
    """The operations that were carried out, in words, by their index."""
    words = {}
    for beat in beats:
        if beat.cue.kind == "step":
            steps = sum(b.operation == beat.operation and b.cue.kind == "step" for b in beats)
            words[beat.operation] = f"train({steps})"
        elif beat.cue.kind == "load" and program.golden:
            words[beat.operation] = f"load golden checkpoint {program.golden}"
        elif beat.cue.kind == "load":
            restart = program.operations[beat.operation]
            elsewhere = isinstance(restart, Restart) and restart.hash_seed
            verb = f"roll back to step {beat.position}" if beat.undoes else "restart"
            words[beat.operation] = verb + (" in a new interpreter" if elsewhere else "")
        elif beat.cue.kind != "build":
            words[beat.operation] = beat.cue.argument if beat.cue.kind == "action" else "save"
    return words
