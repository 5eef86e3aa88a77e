"""Asking uv to install, and pip which releases there are."""

import bisect
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version
from uv import find_uv_bin

from weightproof.environments.pins import exact_version
from weightproof.errors import BadInput, Unavailable

LINES_KEPT = 12

_PIP_SETTINGS = {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_FIND_LINKS": "UV_FIND_LINKS"}


class ToolFailed(Unavailable):
    """An installer said no. The message ends with its own last words."""


def run(purpose: str, *command: str | Path, text: str = "") -> str:
    """What a command prints. `purpose` completes "Could not ..."."""
    # uv does not read pip's settings, but both must see the same releases.
    settings = {uv: os.environ[pip] for pip, uv in _PIP_SETTINGS.items() if os.environ.get(pip)}
    if links := settings.get("UV_FIND_LINKS"):
        settings["UV_FIND_LINKS"] = ",".join(links.split())
    try:
        done = subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**settings, **os.environ, "NO_COLOR": "1"},
        )
    except OSError as error:
        raise ToolFailed(f"Could not {purpose}: {error.strerror}.") from error
    if done.returncode:
        words = done.stderr.strip().splitlines()[-LINES_KEPT:] or [f"status {done.returncode}"]
        raise ToolFailed("\n  ".join([f"Could not {purpose}:", *words]))
    return done.stdout


def uv(purpose: str, *arguments: str | Path, text: str = "") -> str:
    return run(purpose, find_uv_bin(), *arguments, text=text)


def install(
    pins: Sequence[Requirement], python: str, *, into: Path | None = None, alone: bool = False
) -> None:
    """Install for `python`, or `into` a folder; `alone` leaves out the dependencies."""
    flags = [*_index_flags(pins), *(["--no-deps"] if alone else [])]
    place = ["--target", str(into)] if into else []
    names = [str(pin) for pin in pins]
    try:
        uv(f"install {' '.join(names)}", "pip", "install", "-qp", python, *flags, *place, *names)
    except ToolFailed as failure:
        _blame_unknown_release(pins, failure)
        raise


def settle(pin: Requirement, python: str) -> Requirement:
    """Today's meaning of a range or a branch, so that yesterday's is not taken from the cache."""
    flags = ["--no-deps", "--no-header", "--no-annotate", "--refresh-package", pin.name]
    try:
        command = ["pip", "compile", "-", "-p", python, *flags, *_index_flags([pin])]
        settled = Requirement(uv(f"find {pin}", *command, text=str(pin)).strip())
    except ToolFailed as failure:
        _blame_unknown_release([pin], failure)
        raise
    settled.extras = pin.extras
    return settled


def releases(package: str) -> list[Version]:
    """What the index offers of a package, oldest first, with pre-releases."""
    command = [
        sys.executable,
        "-m",
        "pip",
        "index",
        "versions",
        "--pre",
        "--ignore-requires-python",
    ]
    listing = run(f"list the releases of {package}", *command, package)
    offered = re.search(r"^Available versions: (.*)$", listing, re.MULTILINE)
    return sorted(map(Version, offered[1].split(", "))) if offered else []


def no_such_release(package: str, version: Version, offered: Sequence[Version]) -> BadInput:
    place = bisect.bisect(offered, version)
    nearest = " and ".join(map(str, offered[max(place - 1, 0) : place + 1]))
    return BadInput(f"{package} has no release {version}. Nearest: {nearest or 'none'}.")


def _index_flags(pins: Sequence[Requirement]) -> list[str]:
    if os.environ.get("PIP_NO_INDEX"):
        return ["--no-index"]
    # The default build of torch brings gigabytes of CUDA libraries that no worker needs.
    if any(pin.name == "torch" for pin in pins) and "UV_TORCH_BACKEND" not in os.environ:
        return ["--torch-backend", "cpu"]
    return []


def _blame_unknown_release(pins: Sequence[Requirement], failure: ToolFailed) -> None:
    """Raise `BadInput` if the failure is a typing mistake, and no fault of network or package."""
    said = " ".join(str(failure).lower().split())
    for pin in pins:
        name, version = pin.name.lower(), exact_version(pin)
        if f"{name} was not found in the" in said:
            raise BadInput(f"The package index has no package named {pin.name}.") from failure
        if version and f"there is no version of {name}==" in said:
            try:
                offered = releases(pin.name)
            except ToolFailed:
                raise BadInput(f"{pin.name} has no release {version}.") from failure
            raise no_such_release(pin.name, version, offered) from failure
