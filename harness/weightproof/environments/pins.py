"""Pins: reading them, and holding a worker to them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from weightproof.errors import BadInput, Unavailable
from weightproof.workers.environment import Environment

NIGHTLIES = {"keras": "keras-nightly", "tensorflow": "tf-nightly", "tf-keras": "tf-keras-nightly"}

_PROJECTS = {
    **{nightly: project for project, nightly in NIGHTLIES.items()},
    "tensorflow-cpu": "tensorflow",
    "tf-nightly-cpu": "tensorflow",
}


def project(package: str) -> str:
    """One name for all the packages that install the same module."""
    name = canonicalize_name(package)
    return _PROJECTS.get(name, name)


def parse(pins: Sequence[str]) -> list[Requirement]:
    by_project: dict[str, Requirement] = {}
    for pin in map(_parse_one, pins):
        if (other := by_project.setdefault(project(pin.name), pin)) != pin:
            raise BadInput(f"{other} and {pin} both pin {project(pin.name)}. Keep one of them.")
    return list(by_project.values())


def overridden(pins: Sequence[str], by: Sequence[str]) -> list[str]:
    """The pins in `by`, and those of `pins` that are about other projects."""
    taken = {project(pin.name) for pin in parse(by)}
    return [*by, *(text for text in pins if project(_parse_one(text).name) not in taken)]


def exact_version(pin: Requirement) -> Version | None:
    """The one release that a pin names, if it names only one."""
    named = [s.version for s in pin.specifier if s.operator == "==" and "*" not in s.version]
    return Version(named[0]) if named else None


def admits(pin: Requirement, version: str) -> bool:
    try:
        return pin.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return not pin.specifier


def verify(environment: Environment, versions: Mapping[str, str]) -> None:
    """Raise `Unavailable` if what a worker really imported contradicts a pin."""
    imported = {project(name): version for name, version in versions.items()}
    for pin in parse(environment.pins):
        version = imported.get(project(pin.name))
        if version is not None and not admits(pin, version):
            raise Unavailable(
                f"{pin} was asked for, but the worker imported {project(pin.name)} {version}. "
                "Look for another copy that comes first, such as in PYTHONPATH or a .pth file."
            )


def _parse_one(text: str) -> Requirement:
    try:
        if text.endswith(".whl") and "://" not in text:
            wheel = Path(text).expanduser().resolve()
            if not wheel.is_file():
                raise BadInput(f"There is no wheel at {text}.")
            return Requirement(f"{parse_wheel_filename(wheel.name)[0]} @ {wheel.as_uri()}")
        return Requirement(text.strip())
    except (InvalidRequirement, InvalidWheelFilename) as error:
        raise BadInput(
            f"{text!r} is not a pin. Give a pip requirement such as keras==3.10.0, or a wheel."
        ) from error
