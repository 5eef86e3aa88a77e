"""From `--with` and `--python` to an environment.

An overlay is a folder of packages that goes before the interpreter's own, so an old Keras runs
over the frameworks that are already there. A full environment is built when the pins need another
Python, or other releases of packages that the interpreter's frameworks rely on.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from weightproof.environments import cache, installer, interpreters
from weightproof.environments.interpreters import Interpreter
from weightproof.environments.pins import admits, exact_version, parse, project
from weightproof.environments.recipes import Recipe, recipe_for
from weightproof.errors import BadInput
from weightproof.workers.environment import Environment


def resolve(pins: Sequence[str], python: str | None, target: str | None) -> Environment:
    """Where `target` runs, or a user's job if it is `None`. Installs what is not cached yet."""
    if not pins and not python:
        return Environment()
    asked = parse(pins)
    base = interpreters.named(python or sys.executable)
    flags = ["--python", base.path] if python else []
    if not all(exact_version(pin) and _holds(base, pin) for pin in asked):
        asked = [_settled(pin, base, target) for pin in asked]
    path, variables = _provide(asked, base, target, chosen=bool(python))
    flags += [word for pin in asked for word in ("--with", str(pin))]
    return Environment(path, variables, tuple(map(str, asked)), tuple(flags))


def _provide(
    asked: Sequence[Requirement], base: Interpreter, target: str | None, *, chosen: bool
) -> tuple[str, dict[str, str]]:
    recipe = recipe_for(asked, target)
    # Whoever names an interpreter that has the pinned releases has seen to their companions.
    if all(_holds(base, pin) for pin in (asked if chosen else recipe.pins)):
        return base.path, {}
    contents = [str(pin) for pin in recipe.pins]
    basis: list[object] = [recipe.stack and sorted(map(str, recipe.stack)), *map(_digest, asked)]
    if recipe.pythons:
        if chosen and base.series not in recipe.pythons:
            wanted = " or ".join(recipe.pythons)
            raise BadInput(f"{asked[0]} needs Python {wanted}, but {base.path} is {base.version}.")

        def build(folder: Path) -> cache.Kind:
            found = base.path if chosen else interpreters.find(recipe.pythons, str(asked[0]))
            return _build_full(recipe, found, folder)

        basis.append(base.path if chosen else None)
    else:

        def build(folder: Path) -> cache.Kind:
            return _build_overlay(recipe, base, folder)

        basis += [base.path, base.version, sorted(base.packages.items())]
    kind, folder = cache.obtain(contents, repr(basis), build)
    if kind == "full":
        return str(folder / "bin" / "python"), {}
    search_path = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return base.path, {"PYTHONPATH": os.pathsep.join(search_path)}


def _build_full(recipe: Recipe, python: str, folder: Path) -> cache.Kind:
    installer.uv(f"make an environment of {python}", "venv", "--no-project", "-p", python, folder)
    pins = [*recipe.pins, *(recipe.stack or ())]
    installer.install(pins, str(folder / "bin" / "python"), alone=recipe.complete)
    return "full"


def _build_overlay(recipe: Recipe, base: Interpreter, folder: Path) -> cache.Kind:
    """Add the pins, then whatever they lack, round by round."""
    wanted = [pin for pin in recipe.pins if not _holds(base, pin)]
    decided = {project(pin.name) for pin in recipe.pins}
    while wanted:
        installer.install(wanted, base.path, into=folder, alone=True)
        decided |= {project(pin.name) for pin in wanted}
        wanted = [
            need
            for need in _needs(folder, wanted, base)
            if project(need.name) not in decided and not _holds(base, need)
        ]
        displaces = any(canonicalize_name(need.name) in base.packages for need in wanted)
        if displaces and recipe.stack is not None:
            shutil.rmtree(folder)
            return _build_full(recipe, base.path, folder)
    return "overlay"


def _needs(folder: Path, pins: Sequence[Requirement], base: Interpreter) -> list[Requirement]:
    """What these pins, as installed in `folder`, declare that they depend on."""
    python = {"python_version": base.series, "python_full_version": base.version}
    return [
        need
        for pin in pins
        for package in metadata.distributions(name=pin.name, path=[str(folder)])
        for need in map(Requirement, package.requires or ())
        if not need.marker
        or any(need.marker.evaluate({**python, "extra": extra}) for extra in ("", *pin.extras))
    ]


def _holds(base: Interpreter, pin: Requirement) -> bool:
    version = base.packages.get(canonicalize_name(pin.name))
    return version is not None and not pin.url and admits(pin, version)


def _settled(pin: Requirement, base: Interpreter, target: str | None) -> Requirement:
    if exact_version(pin) or _local_file(pin):
        return pin
    # Some packages have no release at all for a current Python.
    pythons = recipe_for([pin], target).pythons
    usable = not pythons or base.series in pythons
    return installer.settle(pin, base.path if usable else interpreters.find(pythons, str(pin)))


def _local_file(pin: Requirement) -> Path | None:
    address = urlparse(pin.url or "")
    if address.scheme != "file":
        return None
    path = Path(url2pathname(address.path))
    if not path.is_file():
        raise BadInput(
            f"{path} is not a file. To test a checkout, build a wheel of it, or install it into "
            "an environment and name that with --python."
        )
    return path


def _digest(pin: Requirement) -> str:
    """A wheel that is built anew keeps its name, so its contents belong in the cache's key."""
    path = _local_file(pin)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path else ""
