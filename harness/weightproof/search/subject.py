"""What the engine needs from the thing under test: a target, an upgrade or a user's job."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel

from weightproof.errors import RepairDoesNotApply
from weightproof.known.bugs import SourceEdit
from weightproof.results.records import (
    Explanation,
    Kind,
    Resharding,
    SubjectKind,
    Survival,
    Symptom,
    TargetResult,
)

P = TypeVar("P", bound=BaseModel)


@dataclass(frozen=True)
class SubjectInfo:
    """What a subject knows about itself once it has started."""

    versions: Mapping[str, str]
    oracles: Sequence[str]
    """The oracles that it supports."""
    replay: Sequence[str] = ()
    """The flags that `weightproof replay` needs to reach it again."""
    required: int = 0
    """How many of its first programs must run for a verdict. A limit counts only later ones."""


@dataclass(frozen=True)
class Failure:
    """A violation as the engine sees it."""

    oracle: str
    component: str
    features: frozenset[str]
    """What is out of the ordinary in the program, up to the operation that failed."""
    violation: Any
    """The subject's own record of it, which the engine only hands back."""
    kind: Kind = "defect"
    incidental: frozenset[str] = frozenset()
    """The features that another failure need not have to count as the same."""
    error: str = ""
    """For a crash, the exception in one line. The summary of its explanation must hold this."""
    summary: str = ""
    """What was wrong with which value, for telling whether a repair changed that."""
    in_repair: bool = False
    """It is an error such as a `NameError` inside a function that a repair has changed."""

    @property
    def symptom(self) -> Symptom:
        needs = tuple(sorted(self.features - self.incidental))
        return Symptom(oracle=self.oracle, component=self.component, needs=needs)


@dataclass(frozen=True)
class Examination:
    """The judgement on one program."""

    failures: Sequence[Failure] = ()
    """Causes before their possible consequences."""
    checks: Mapping[str, int] = field(default_factory=dict)
    operations: Mapping[str, int] = field(default_factory=dict)
    checks_skipped: int = 0
    """Checks that could not be made because of the failures."""
    survival: Sequence[Survival] = ()
    named_checks: Mapping[str, int] = field(default_factory=dict)
    repeats: Sequence[Failure] = ()
    """Further failures, each of which is taken for one of `failures` again."""
    resharding: Sequence[Resharding] = ()


@dataclass(frozen=True)
class Edit(Generic[P]):
    """One way to make a program simpler."""

    label: str
    """Names the edit across programs, so that one that did not work is not tried over and over."""
    program: P
    substitutes: bool = False
    """It puts a more ordinary part in the place of another, instead of only removing."""


class Subject(ABC, Generic[P]):
    """One thread uses a subject at a time; only `abort` may come from another."""

    kind: ClassVar[SubjectKind]
    program_type: type[P]
    name: str
    source: str = ""
    """Where its code is, if other code may have the same name. It goes into the ids."""

    on_status: Callable[[str], None] = staticmethod(lambda text: None)
    on_warning: Callable[[str], None] = staticmethod(lambda text: None)
    """The engine sets these. A status says what takes long; a warning cannot wait for the end."""
    deadline = math.inf
    """When the budget ends. The engine sets this too."""

    @abstractmethod
    def start(self) -> SubjectInfo:
        """Get ready, or raise `Unavailable`."""

    @abstractmethod
    def programs(self, seed: int) -> Iterator[P]:
        """What to try, in order. The search ends early if this does."""

    @abstractmethod
    def examine(self, program: P, *, fresh: bool = False) -> Examination:
        """Run and judge, with `fresh` in a process that has run nothing else.

        Raises `HarnessFault` if we are to blame, `Unavailable` if going on is pointless, and
        `BadInput` for a stored program that this subject cannot run.
        """

    @abstractmethod
    def simpler(self, program: P, failure: Failure) -> Iterator[Edit[P]]:
        """Bold edits first, and substitutions last. Each must make strict progress."""

    @abstractmethod
    def explain(self, program: P, failure: Failure) -> Explanation: ...

    @abstractmethod
    def script(self, program: P, failure: Failure, *, verify: bool = False) -> str:
        """A standalone reproduction. `verify` allows running it, to choose one that fails."""

    @abstractmethod
    def abort(self) -> None:
        """Make whatever is in progress raise `Unavailable` soon."""

    @abstractmethod
    def close(self) -> None: ...

    def sweep(self, seed: int) -> Iterator[P]:
        """Programs for what can be enumerated. They run after the first of `programs`."""
        return iter(())

    def reexamine(self, program: P, failure: Failure) -> Examination:
        """Like `examine`, but free to skip what cannot show this failure or a cause of it."""
        return self.examine(program)

    def up_to(self, program: P, failure: Failure) -> P:
        """The program without what comes after a failure, and so cannot have caused it."""
        return program

    def in_fast_mode(self, program: P) -> P:
        """The same program in the mode that runs fastest. If it fails too, that one is reduced."""
        return program

    def in_default_mode(self, program: P) -> P:
        """A reduced program back in the mode in which people would run it."""
        return program

    def concerns(self, program: P) -> bool:
        """Whether a stored witness is of the kind that is being searched, and worth replaying."""
        return True

    def features(self, program: P) -> frozenset[str]:
        """Every feature that a failure of this program could have."""
        return frozenset()

    def look_behind(self, program: P, examination: Examination) -> None:
        """A chance to queue programs that check what these failures kept from being checked."""
        return

    def repaired(self, edits: Sequence[SourceEdit]) -> AbstractContextManager[None]:
        """Meanwhile, programs and scripts run with just these edits to the framework."""
        return nullcontext()

    def try_repair(
        self, edits: Sequence[SourceEdit], beside: Sequence[SourceEdit] = ()
    ) -> dict[str, str]:
        """The details that show a repair to a reader. Raises `RepairDoesNotApply`."""
        raise RepairDoesNotApply(f"{self.name} has no source that can be repaired")

    def same_failure(self, original: Failure, other: Failure) -> bool:
        """Whether reduction may take `other` for `original`."""
        return (original.oracle, original.component) == (other.oracle, other.component)

    def annotate(self, result: TargetResult) -> TargetResult:
        """Add what only the subject knows, such as notes and what was not checked."""
        return result
