"""A job's checkpoint, kept with its state and continuation, to be resumed after an upgrade."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from weightproof.check.examine.control import Control
from weightproof.check.examine.playback import Playback
from weightproof.check.explain import wording
from weightproof.check.judge.compare import CallPair
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.rounding import WithinRounding
from weightproof.check.program import PlannedCall, uninterrupted
from weightproof.check.recording import Reading
from weightproof.check.run import folders
from weightproof.check.start import Description, UserCall
from weightproof.errors import BadInput, Unavailable, unknown
from weightproof.results import files
from weightproof.results.records import FORMAT, Record
from weightproof.state.leaf import Leaf, Role, State

CONTINUATION = 3
_ROLES: dict[str, Role] = {"training": "declared", "array": "held", "other": "incidental"}
_GENERATOR = "random state"


class StoredLeaf(NamedTuple):
    component: str
    role: Literal["training", "array", "random", "other"]
    value: str
    layout: str = ""
    sample: str = ""
    blank: bool = False
    writable: bool = False

    @classmethod
    def of(cls, leaf: Leaf) -> "StoredLeaf":
        if leaf.kind == "random":
            return cls(leaf.component, "random", leaf.value, _GENERATOR)
        [role] = (stored for stored, role in _ROLES.items() if role == leaf.role)
        return cls(leaf.component, role, leaf.value, leaf.layout, leaf.sample, leaf.blank)  # type: ignore[arg-type]

    def as_leaf(self, path: str, today: Leaf | None) -> Leaf:
        """The file says what the value was. Today's run knows more of what it is."""
        dtype, bracket, shape = self.layout.partition("[")
        kind: Literal["random", "setting", "array"] = "random" if self.role == "random" else "array"
        kind = "setting" if self.component.endswith(".param_groups") else kind
        leaf = today or Leaf(path, self.component, kind, _ROLES.get(self.role, "held"), "")
        dimensions = tuple(json.loads(bracket + shape)) if bracket else ()
        return leaf._replace(
            value=self.value,
            dtype=dtype if bracket else "",
            shape=dimensions,
            sample=self.sample,
            blank=self.blank,
        )


class StoredReading(Record, extra="ignore"):
    state: dict[str, StoredLeaf] | None
    output: dict[str, StoredLeaf]
    unread: dict[str, str]

    @classmethod
    def of(cls, reading: Reading) -> "StoredReading":
        state, output = (
            {key: StoredLeaf.of(leaf) for key, leaf in leaves.items()}
            for leaves in (reading.state or {}, reading.output)
        )
        return cls(state=state, output=output, unread=reading.unread)

    def as_reading(self, today: Reading, known: State) -> Reading:
        """Files that a loop wrote are no outputs of its steps, although a record may list them."""

        def leaves(stored: Mapping[str, StoredLeaf], known: State) -> State:
            return {key: leaf.as_leaf(key, known.get(key)) for key, leaf in stored.items()}

        output = {key: leaf for key, leaf in self.output.items() if leaf.component == "output"}
        state = None if self.state is None else leaves(self.state, known)
        return Reading(state, leaves(output, today.output), today.owners, self.unread)


class GoldenRecord(Record):
    format: int = FORMAT
    versions: dict[str, str]
    seed: int
    position: int
    trace: tuple[StoredReading, ...]
    """The uninterrupted run at the cut, and after each of the next steps."""


def names(description: Description) -> list[str]:
    records = Path(description.golden).glob("*/golden.json") if description.golden else ()
    return sorted(path.parent.name for path in records)


def record(control: Control) -> Path:
    """Add a golden checkpoint, named by today's versions. One that is there is never replaced."""
    home, versions = control.description.golden, control.experiments.versions
    if home is None:
        raise BadInput('The job names no folder to record into. Give it golden="some/folder".')
    target = Path(home, "_".join(f"{name}-{v}" for name, v in versions.items() if name != "python"))
    if target.exists():
        raise BadInput(f"{target} exists already. Rename or remove it to record another.")
    limits = control.limits
    cuts = [cut for cut in limits.saves or limits.cuts if cut < limits.steps]
    position = cuts[len(cuts) // 2]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix=".draft-") as scratch:
        draft, start = Path(scratch, "record").absolute(), control.uninterrupted((None,) * position)
        if control.owns_loop:
            folders.restore(control.twin.folder_at(position), draft / "checkpoint")
        else:
            calls = *start.calls, UserCall("save", position, str(draft / "checkpoint"))
            if error := control.experiments.carry_out(start._replace(calls=calls)).error:
                raise Unavailable(f"{wording.headline(error)}\n{error.traceback}")
        trace = map(StoredReading.of, control.twin.readings[position : position + CONTINUATION + 1])
        golden = GoldenRecord(
            versions=versions, seed=start.seed, position=position, trace=tuple(trace)
        )
        files.write(draft / "golden.json", golden)
        draft.rename(target)
    return target


def resume(
    control: Control, name: str
) -> tuple[list[PlannedCall], Playback, tuple[list[CallPair], Habits]]:
    """Load a golden checkpoint, train on, and pair each call with what was recorded."""
    home, known = control.description.golden, names(control.description)
    if home is None or name not in known:  # A witness must not lead to other files.
        raise unknown("golden checkpoint", name, known)
    folder = Path(home, name)
    golden = files.read(folder / "golden.json", GoldenRecord)
    if len(golden.trace) < 2 or golden.position < 0 or not 0 <= golden.seed < 2**31:
        raise BadInput(f"{folder / 'golden.json'} holds no valid continuation.")
    if not (folder / "checkpoint").is_dir():
        raise BadInput(f"{folder} has lost its checkpoint folder.")
    today = control.twin.readings[-1]
    trace = [stored.as_reading(today, control.habits.leaves) for stored in golden.trace]
    twin = [trace[0]] * golden.position + trace
    cut, *steps = uninterrupted((None,) * (len(twin) - 1))[golden.position :]
    calls = [PlannedCall("load", cut.trajectory), *steps]
    with tempfile.TemporaryDirectory(prefix="weightproof-") as scratch:
        # The job loads a copy, so that nothing it does can damage the record.
        copy = shutil.copytree(folder / "checkpoint", Path(scratch, "checkpoint"))
        requests = calls[0].request(folder=str(copy)), *(step.request() for step in steps)
        start = control.uninterrupted(())._replace(seed=golden.seed, reseed=False, entropy=2)
        run = control.experiments.carry_out(start._replace(calls=requests, origin=copy))
    comparison = WithinRounding(trace[0].state or {})
    pairs = [
        CallPair.of(c, got, twin, comparison) for c, got in zip(calls, run.readings, strict=False)
    ]
    played = Playback(dict(enumerate(run.readings)), run.error, run.skipped + len(run.readings))
    return calls, played, (pairs, Habits(twin, control.habits.volatile))
