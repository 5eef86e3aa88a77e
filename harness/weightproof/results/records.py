"""The records in `results.json` and in witness files. `docs/formats.md` describes them."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable
from operator import not_
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, JsonValue

from weightproof.errors import unknown

FORMAT = 1

PROMISES = {
    "weight-round-trip": "What was set or saved is what is read, loaded and used to predict.",
    "slot-order": "Each optimizer slot stays with its weight and role, in the recorded order.",
    "ema-persistence": "Averages follow their recurrence, survive, and keep updating.",
    "training-step": "One step matches the reference implementation.",
    "resume": "An interrupted run ends bit-identical to one that never stopped.",
    "reassignment": "A rebinding is seen everywhere or refused, never silently stale.",
    "structure": "No variable is added; tied stays tied and frozen stays frozen.",
    "isolation": "An operation changes only what it names.",
    "equivalence": "Another documented way to do something gives what the usual way gives.",
    "replicas": "All ranks that hold a value hold the same one.",
    "no-crash": "A valid program neither raises, hangs nor kills its process.",
}
"""By oracle. Each is judged by the module of that name in `weightproof.oracles`."""
ORACLES = tuple(PROMISES)
VERIFIED_DIFF = "verified diff"
"""The label of the detail that holds a change with which the user's script no longer fails."""
LATER_STEPS = "later steps"
"""The component of a difference after a restart that no lost state explains."""
CRASH_SAFETY = "crash-safety"
BEHAVIOUR = "behaviour"
OTHER_PROMISES = {
    BEHAVIOUR: "After each operation, all state is bit for bit what it is on the base.",
    CRASH_SAFETY: "After a kill or a full disk inside a save, a restart has the old checkpoint or "
    "the new one, whole.",
}
"""The oracles that only `--base` and `weightproof check` have."""

Aftermath = Literal[
    "mixed",
    "from scratch",
    "destroyed",
    "older",
    "refuses to start",
    "fails after the restart",
    "spoils a product",
    "old",
    "new",
]
AFTERMATHS: dict[Aftermath, str] = {
    "mixed": "silently mixed",
    "from scratch": "silently from scratch",
    "destroyed": "no checkpoint is left to restart from",
    "older": "silently from an older checkpoint",
    "refuses to start": "refuses to start although a whole checkpoint remains",
    "fails after the restart": "restarts, and then fails",
    "spoils a product": "restarts, but leaves a wrong file for good",
    "old": "goes on from the old checkpoint",
    "new": "goes on from the new checkpoint",
}
"""What a restart does after an interrupted save, gravest first."""


def _oracle(name: str) -> str:
    """A witness that names no real oracle would never reproduce, and so pass for fixed."""
    if name not in PROMISES | OTHER_PROMISES:
        raise ValueError(str(unknown("oracle", name, ORACLES)))
    return name


Id = Annotated[str, Field(pattern=r"^[0-9a-f]{8}$")]
Status = Literal["new", "regressed", "known", "fixed", "flaky"]
SubjectKind = Literal["target", "job", "upgrade", "model"]
Kind = Literal["defect", "hazard"]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Number = Annotated[
    float | None, AfterValidator(lambda x: x if x is None or math.isfinite(x) else None)
]
"""JSON has no NaN or infinity, so `None` stands for both."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Symptom(Record):
    """What a finding matches: a violation of this kind, in a program with all these features."""

    oracle: Annotated[str, AfterValidator(_oracle)]
    component: str
    needs: tuple[str, ...] = ()

    def covers(self, other: "Symptom") -> bool:
        """Whether the other is this one, or a special case of it."""
        alike = (self.oracle, self.component) == (other.oracle, other.component)
        return alike and set(self.needs) <= set(other.needs)

    def id_on(self, target: str, *distinctions: str) -> str:
        key = [target, self.oracle, self.component, sorted(self.needs), *distinctions]
        return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:8]


class Witness(Record):
    """A reduced program, with what it showed and where."""

    format: int = FORMAT
    subject: SubjectKind = "target"
    target: str
    source: str = Field(default="", exclude_if=not_)
    """For a user's code, the file's path in its project. Without it, any file of that name."""
    versions: dict[str, str] = {}
    symptom: Symptom
    variants: tuple[Symptom, ...] = ()
    """Other symptoms that were traced to the same cause."""
    behind: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The known bugs that hide it. The program runs with their repairs."""
    program: dict[str, JsonValue]
    neighbour: dict[str, JsonValue] | None = None
    """A program one edit away that passes."""

    @property
    def symptoms(self) -> tuple[Symptom, ...]:
        return self.symptom, *self.variants


class HeatMap(Record):
    """The differing tensor as a matrix, cropped if it is large."""

    kind: Literal["heat-map"] = "heat-map"
    name: str
    got: list[list[Number]]
    expected: list[list[Number]]


class Permutation(Record):
    """`got[i]` stands where `expected[i]` belongs."""

    kind: Literal["permutation"] = "permutation"
    expected: list[str]
    got: list[str]


class Curves(Record):
    """One element of a weight and of its average, after each step."""

    kind: Literal["curves"] = "curves"
    name: str
    steps: list[str]
    series: dict[str, list[Number]]


class SaveOperation(Record):
    text: str
    times: int = 1
    aftermaths: dict[str, Aftermath] = {}
    """For each fault that was tried at it, what the restart did."""


class SaveTimeline(Record):
    """The file operations of one save."""

    kind: Literal["save"] = "save"
    step: int
    operations: list[SaveOperation]


Picture = Annotated[HeatMap | Permutation | Curves | SaveTimeline, Field(discriminator="kind")]


class Explanation(Record):
    """A violation as a person reads it."""

    summary: str
    setup: str = ""
    """The model and optimizer, in one line."""
    timeline: tuple[str, ...] = ()
    failing_step: int | None = None
    """An index into `timeline`; `None` if it showed before or after all operations."""
    losing_step: int | None = Field(default=None, exclude_if=lambda step: step is None)
    """The earlier step at which a job's state was lost, if the harm showed only later."""
    route: str = Field(default="", exclude_if=not_)
    """The route of the save, load or copy that failed, or else of the last load before it."""
    layouts: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """Of the last load before it, the layout that saved and the one that loaded."""
    call: str = Field(default="", exclude_if=not_)
    """The framework's function in which it shows, such as `model.load_weights`."""
    got: str = ""
    expected: str = ""
    details: tuple[tuple[str, str], ...] = ()
    """Further labelled lines, such as a warning or a traceback."""
    differences: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """All that differed in a job, of which `details` name the first few."""
    picture: Picture | None = None


class Change(Record):
    """A package whose version differs from the previous run's. Empty means that it was absent."""

    target: str
    package: str
    before: str
    after: str


class Finding(Explanation):
    id: Id
    target: str
    oracle: str
    component: str = ""
    status: Status
    kind: Kind = "defect"
    witness: str
    script: str
    replay: str = ""
    """The flags that follow `weightproof replay WITNESS`, quoted for a shell."""
    occurrences: int = 0
    """How many generated programs showed it."""
    seconds_to_find: Seconds | None = None
    reason: str = ""
    """For a stored finding, why it was accepted."""
    reproduced: bool = True
    """Whether it showed in this run. A stored finding that was not replayed keeps its status."""
    was: Status | None = None
    """Its status in the last run that listed it."""
    since: AwareDatetime | None = None
    """The start of the first run in which it had this status."""
    changes: tuple[Change, ...] = ()
    """What had changed on its target in that run."""

    @property
    def diff(self) -> str:
        return dict(self.details).get(VERIFIED_DIFF, "")

    @property
    def fails(self) -> bool:
        return self.status in ("new", "regressed")


class Survival(Record):
    """How often one component came through one route."""

    route: str
    component: str
    promised: bool
    kept: int
    lost: int
    excuse: str = Field(default="", exclude_if=not_)
    """If it is not promised, where the framework says so."""
    findings: tuple[Id, ...] = Field(default=(), exclude_if=not_)
    """Those that the programs with a loss have shown."""


def summed_survival(rows: Iterable[Survival]) -> tuple[Survival, ...]:
    sums: dict[tuple[str, str, bool], Survival] = {}
    for row in rows:
        key = row.route, row.component, row.promised
        sums[key] = _added(sums[key], row, "kept", "lost") if key in sums else row
    return tuple(sums[key] for key in sorted(sums))


class Resharding(Record):
    """How often what one layout saved was loaded into another, or into the same."""

    saved: str
    """A layout and its number of ranks, as in `fsdp 4`."""
    loaded: str
    exact: int
    """The loads that brought back all that their route promises."""
    lossy: int
    findings: tuple[Id, ...] = Field(default=(), exclude_if=not_)


def summed_resharding(rows: Iterable[Resharding]) -> tuple[Resharding, ...]:
    sums: dict[tuple[str, str], Resharding] = {}
    for row in rows:
        key = row.saved, row.loaded
        sums[key] = _added(sums[key], row, "exact", "lossy") if key in sums else row
    return tuple(sums[key] for key in sorted(sums))


Row = TypeVar("Row", Survival, Resharding)


def _added(one: Row, other: Row, *counts: str) -> Row:
    sums = {name: getattr(one, name) + getattr(other, name) for name in counts}
    return one.model_copy(
        update=sums | {"findings": tuple(sorted({*one.findings, *other.findings}))}
    )


class Grid(Record):
    """How each component of a job came through a restart after each number of steps."""

    cuts: tuple[int, ...]
    rows: dict[str, tuple[Literal["same", "note", "differs", "absent"], ...]]
    """One cell per cut: "note" is a harmless difference, and "absent" was not compared."""


class CodeCoverage(Record):
    """Of the functions for state in one file of a framework. Only stored results have it."""

    file: str
    digest: str
    lines: int
    reached: int


class TargetResult(Record):
    name: str
    versions: dict[str, str] = {}
    programs: int = 0
    operations: dict[str, int] = {}
    checks: dict[str, int] = {}
    """Per oracle. 0 is "not exercised"; an oracle that is absent is not supported."""
    named_checks: dict[str, int] = {}
    """The same on a framework, by names such as `slot-order/layout`."""
    errors: tuple[str, ...] = ()
    """Why this target is inconclusive."""
    skipped: str = ""
    """Why a target that nobody asked for by name did not run."""
    suppressed: int = 0
    """Checks that a known finding failed, or kept from being made."""
    suppressed_share: float = 0.0
    seconds: Seconds = 0.0
    survival: tuple[Survival, ...] = ()
    resharding: tuple[Resharding, ...] = Field(default=(), exclude_if=not_)
    compared: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """For a user's code, the restarts, the state and the files that the verdict rests on."""
    models: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The kinds of whole models that were checked."""
    not_checked: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    grid: Grid | None = None
    saves: tuple[SaveTimeline, ...] = Field(default=(), exclude_if=not_)
    code: tuple[CodeCoverage, ...] = Field(default=(), exclude_if=not_)


class Shard(Record):
    number: int = Field(ge=1)
    of: int = Field(ge=1, le=1024)

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


class Canary(Record):
    """The search for a planted fault, which shows that the gate can still turn red."""

    caught: bool
    programs: int


class Digest(Record):
    """One run as a point in the trends."""

    started: AwareDatetime
    exit_status: Literal[0, 1, 3]
    programs: int
    checks: int
    findings: dict[Status, int]

    @property
    def failing(self) -> int:
        return self.findings.get("new", 0) + self.findings.get("regressed", 0)


class Results(Record):
    format: int = FORMAT
    started: AwareDatetime
    seconds: Seconds = 0.0
    seed: int = 0
    targets: tuple[TargetResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    errors: tuple[str, ...] = ()
    """Why the run as a whole is inconclusive."""
    notices: tuple[str, ...] = ()
    """What a reader should know, although it does not change the verdict."""
    profile: str = ""
    shard: Shard | None = None
    canary: Canary | None = None
    earlier: tuple[Digest, ...] = ()
    """The runs that this one was compared with, oldest first."""
    changes: tuple[Change, ...] = ()
    unseen: tuple[Finding, ...] = ()
    """Failures of the previous run that this one neither found nor replayed."""
    left_out: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """The targets that were not tried, because the run named others."""

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fails]

    @property
    def doubts(self) -> list[str]:
        """Every reason why this run cannot be green."""
        by_target = [f"{t.name}: {error}" for t in self.targets for error in t.errors]
        return [*self.errors, *by_target]

    @property
    def exit_status(self) -> Literal[0, 1, 3]:
        return 1 if self.failures else 3 if self.doubts else 0

    @property
    def digest(self) -> Digest:
        return Digest(
            started=self.started,
            exit_status=self.exit_status,
            programs=sum(target.programs for target in self.targets),
            checks=sum(sum(target.checks.values()) for target in self.targets),
            findings=Counter(finding.status for finding in self.findings),
        )
