"""What is done to a job, as plain data, and the calls that this comes down to."""

from collections.abc import Iterator, Mapping, Sequence
from operator import not_
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from weightproof.check.forms import MAX_STEPS
from weightproof.check.start import (
    FIRST_HASH_SEED,
    SECOND_HASH_SEED,
    CallKind,
    Override,
    UserCall,
)
from weightproof.errors import unknown
from weightproof.results.records import Record

SWEEP_STEPS = 400
"""About how many steps a sweep spends after its cuts. Up to 20 steps, each cut runs to the end."""

Trajectory = tuple[str | None, ...]
"""What shaped a run, in order: `None` for a step, or the name of an action.

Saves, restarts and what a rollback undid leave no trace in it. So the twin of any run is the
uninterrupted run of its trajectory.
"""


class TrainSteps(Record):
    op: Literal["train"] = "train"
    steps: int = Field(ge=1, le=MAX_STEPS)


class SaveRun(Record):
    op: Literal["save"] = "save"


class Restart(Record):
    """Drop the run and load a checkpoint. If anything is undone by that, it is a rollback."""

    op: Literal["restart"] = "restart"
    back: int = Field(default=0, ge=0)
    """How many newer checkpoints are passed over."""
    hash_seed: int | None = Field(default=None, gt=FIRST_HASH_SEED, lt=2**32)
    """Go on in another interpreter, which has this hash seed."""


class RunAction(Record):
    op: Literal["action"] = "action"
    name: str


Operation = Annotated[TrainSteps | SaveRun | Restart | RunAction, Field(discriminator="op")]


class Interruption(Record):
    """A fault inside the save that follows a step."""

    step: int = Field(ge=0, le=MAX_STEPS)
    fault: Literal["kill", "torn write", "full disk", "one rank fails", "SIGTERM"]
    call: int = Field(ge=0)
    """The number of the save's file operations that come before it."""


class JobProgram(Record):
    seed: int = Field(default=0, ge=0, lt=2**31)
    operations: tuple[Operation, ...] = Field(default=(), max_length=2 * MAX_STEPS + 2)
    golden: str = ""
    """Instead of any operations: resume from the golden checkpoint of this name."""
    crash: Interruption | None = Field(default=None, exclude_if=not_)
    """Instead of any operations: interrupt a save, and restart."""
    disturb: str = Field(default="", exclude_if=not_)
    """Instead of any operations: change this idle state before a save, and restart."""
    question: Literal["", "run", "evaluate", "resume-with"] = Field(default="", exclude_if=not_)
    number: int = Field(default=0, ge=0, exclude_if=not_)
    """Instead of any operations: judge the one run, an evaluation, or the changed restart."""
    resume: tuple[str, ...] = Field(default=(), exclude_if=not_)
    checkpoint: str = Field(default="", exclude_if=not_)
    """With `resume`, what a command was checked with."""
    reseed: bool = False
    focus: str = ""
    """Judge only this component, so that each cause is reduced and accepted by itself."""

    def doing(self, operations: Sequence[Operation], **changes: object) -> "JobProgram":
        return self.model_copy(update={"operations": tuple(operations), **changes})

    def restarting(self, *, elsewhere: bool) -> "JobProgram":
        """The same program with every restart in the second interpreter, or in the first."""
        hash_seed = SECOND_HASH_SEED if elsewhere else None

        def moved(old: Operation) -> Operation:
            return Restart(back=old.back, hash_seed=hash_seed) if isinstance(old, Restart) else old

        return self.doing([moved(operation) for operation in self.operations])


class JobLimits(NamedTuple):
    """What programs a job allows."""

    steps: int
    cuts: Sequence[int]
    """The numbers of steps after which it can save."""
    actions: Sequence[str] = ()
    owns_loop: bool = False
    resumes: Mapping[int, int | None] = {}
    """The position from which a restart at a cut goes on, or `None` if it has nothing to load.

    Unless it is given here, that is the cut itself.
    """
    saves: Sequence[int] = ()
    """Of a loop's cuts, those at which it has written a checkpoint."""
    followed: Mapping[int, int] = {}
    """Of a loop's cuts, those that are tried, with the steps for which each restart is followed."""

    @property
    def horizon(self) -> int:
        """How many steps most restarts are followed for."""
        return max(2, SWEEP_STEPS // self.steps)


class PlannedCall(NamedTuple):
    """One call, and its place in the program."""

    kind: CallKind
    trajectory: Trajectory
    """As it is after the call."""
    operation: int = 0
    parent: int | None = None
    """The call whose state this one goes on from. For a load, that is the save."""
    hash_seed: int = FIRST_HASH_SEED
    undoes: bool = False
    cut: int = 0
    """The position of the save that the run was last loaded from."""

    @property
    def position(self) -> int:
        return self.trajectory.count(None)

    @property
    def action(self) -> str:
        return str(self.trajectory[-1]) if self.kind == "action" else ""

    @property
    def interrupts(self) -> bool:
        return self.kind in ("save", "load")

    def request(
        self, read: bool = True, folder: str = "", overrides: Sequence[Override] = ()
    ) -> UserCall:
        return UserCall(self.kind, self.position, self.action or folder, read, tuple(overrides))


def uninterrupted(trajectory: Trajectory) -> list[PlannedCall]:
    kinds: list[CallKind] = ["build", *("action" if name else "step" for name in trajectory)]
    return [PlannedCall(kind, trajectory[:n], operation=1) for n, kind in enumerate(kinds)]


def plan(program: JobProgram, limits: JobLimits) -> list[PlannedCall]:
    """An operation whose precondition fails is left out, so any subsequence is a program."""
    calls = [PlannedCall("build", ())]

    def add(kind: CallKind, *taken: str | None) -> None:
        last = calls[-1]
        place = index, len(calls) - 1, last.hash_seed
        calls.append(PlannedCall(kind, last.trajectory + taken, *place, cut=last.cut))

    saves: list[int] = []
    for index, operation in enumerate(program.operations):
        match operation:
            case TrainSteps(steps=steps):
                for _ in range(min(steps, limits.steps - calls[-1].position)):
                    add("step", None)
            case RunAction(name=name):
                if name not in limits.actions:
                    raise unknown("action", name, limits.actions)
                add("action", name)
            case SaveRun() if calls[-1].position in limits.cuts:
                saves.append(len(calls))
                add("save")
            case Restart(back=back, hash_seed=hash_seed) if saves:
                save = saves[max(0, len(saves) - 1 - back)]
                place = index, save, hash_seed or calls[-1].hash_seed, save != len(calls) - 1
                cut, trajectory = calls[save].position, calls[save].trajectory
                if (position := limits.resumes.get(cut, cut)) is not None:
                    trajectory = trajectory[: len(trajectory) - cut + position]
                    calls.append(PlannedCall("load", trajectory, *place, cut=cut))
    return calls


def branches(calls: Sequence[PlannedCall]) -> Iterator[list[int]]:
    """For each state that nothing went on from, the calls that led to it."""
    parents = {call.parent for call in calls}
    for tip in (n for n in range(len(calls)) if n not in parents):
        branch = [tip]
        while (parent := calls[branch[-1]].parent) is not None:
            branch.append(parent)
        yield branch[::-1]


def features(program: JobProgram, calls: Sequence[PlannedCall]) -> frozenset[str]:
    conditions = {
        "restart": not program.golden and any(call.kind == "load" for call in calls),
        "rollback": any(call.undoes for call in calls),
        "new interpreter": any(call.hash_seed != FIRST_HASH_SEED for call in calls),
        "golden checkpoint": program.golden,
        **{f"action {call.action}": call.action for call in calls if call.action},
    }
    return frozenset(name for name, holds in conditions.items() if holds)


def timeline(program: JobProgram, calls: Sequence[PlannedCall]) -> dict[int, str]:
    """The operations that were carried out, in words, by their index."""
    words = {}
    for call in calls:
        if call.kind == "step":
            steps = sum(c.operation == call.operation and c.kind == "step" for c in calls)
            words[call.operation] = f"train({steps})"
        elif call.kind == "load" and program.golden:
            words[call.operation] = f"load golden checkpoint {program.golden}"
        elif call.kind == "load":
            elsewhere = getattr(program.operations[call.operation], "hash_seed", None)
            verb = f"roll back to step {call.position}" if call.undoes else "restart"
            words[call.operation] = verb + (" in a new interpreter" if elsewhere else "")
        elif call.kind != "build":
            words[call.operation] = call.action or "save"
    return words
