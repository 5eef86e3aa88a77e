"""The bugs that ship with weightproof: one TOML file each in `shipped/`, named after the bug."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from packaging.version import Version
from pydantic import Json, JsonValue

from weightproof.results import files
from weightproof.results.records import FORMAT, Id, Record, SubjectKind, Symptom, Witness

FOLDER = Path(__file__).with_name("shipped")

TESTED = {"keras": "3.16.0", "tf-keras": "2.22.0", "tensorflow": "2.22.0", "torch": "2.13.0"}
TESTED |= {"transformers": "5.27.1", "peft": "0.22.0"}
TESTED |= {"flax": "0.12.8", "optax": "0.2.9", "orbax-checkpoint": "0.12.13"}
"""The releases on which the repairs are known to work."""


class SourceEdit(Record):
    """A replacement in one file of a framework. It changes the bodies of functions, or adds one."""

    file: str
    """From the folder that holds the framework's package, such as `keras/src/models/model.py`."""
    old: str
    """Text that stands exactly once in the file."""
    new: str
    targets: tuple[str, ...] = ()
    """The targets that need it, if not all do."""


class Case(Record):
    """A program that shows a bug on one target, and how it fails."""

    id: Id
    subject: SubjectKind = "target"
    target: str
    symptom: Symptom
    error: str = ""
    program: Json[dict[str, JsonValue]]
    neighbour: Json[dict[str, JsonValue]] | None = None

    @property
    def witness(self) -> Witness:
        return Witness(
            subject=self.subject,
            target=self.target,
            symptom=self.symptom,
            program=self.program,
            neighbour=self.neighbour,
        )


class Bug(Record):
    format: int = FORMAT
    name: str
    kind: Literal["defect", "hazard", "withdrawn"] = "defect"
    """A withdrawn record was no bug. It excuses nothing, and stays so that its ids still replay."""
    summary: str
    promise: str
    report: str = ""
    """The address of its public report."""
    same_as: str = ""
    """The bug of another framework that comes from the same design or the same code."""
    remark: str = ""
    """Where the docs warn of a hazard, why there is no repair, or why it was withdrawn."""
    repair: tuple[SourceEdit, ...] = ()
    witnesses: tuple[Case, ...] = ()
    """The first on each target gives the finding its id. The others show other symptoms."""

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(case.target for case in self.witnesses))

    def cases_on(self, target: str) -> list[Case]:
        return [case for case in self.witnesses if case.target == target]

    def repair_on(self, target: str) -> list[SourceEdit]:
        return [edit for edit in self.repair if target in (edit.targets or [target])]


def tested_on(versions: Mapping[str, str]) -> bool:
    return all(TESTED[p] == v.partition("+")[0] for p, v in versions.items() if p in TESTED)


def is_older_than_tested(versions: Mapping[str, str]) -> bool:
    known = ((v, TESTED[package]) for package, v in versions.items() if package in TESTED)
    return any(Version(version).release < Version(tested).release for version, tested in known)


def read(path: Path) -> Bug:
    data = tomllib.loads(path.read_text(encoding="utf-8"))
    return files.validate({"name": path.stem, **data}, Bug, f"{path} is not a valid bug record")


@cache
def shipped() -> list[Bug]:
    return [read(path) for path in sorted(FOLDER.glob("[!.]*.toml"))]
