"""From `--base` to the environment of the build before a change."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from weightproof.environments.pins import overridden, parse, project
from weightproof.environments.resolution import resolve
from weightproof.errors import BadInput
from weightproof.workers.environment import Environment


class Base(NamedTuple):
    pins: Sequence[str]
    """A wheel is one too."""
    folders: Sequence[Path]
    """Each holds a package, and is searched before what is installed."""

    @classmethod
    def named(cls, references: Sequence[str]) -> "Base":
        paths = {text: Path(text).expanduser() for text in references}
        pins = [text for text, path in paths.items() if not path.is_dir()]
        for text in pins:
            if os.sep in text and "://" not in text and not text.endswith(".whl"):
                raise BadInput(f"--base: there is no folder at {text}.")
        return cls(pins, [_holding_packages(path) for path in paths.values() if path.is_dir()])

    @property
    def projects(self) -> set[str]:
        found = (name for folder in self.folders for name in _packages_in(folder))
        return set(map(project, [*found, *(pin.name for pin in parse(self.pins))]))

    def environment(self, pins: Sequence[str], python: str | None, target: str) -> Environment:
        """What the base does not name is as it is for the change, which has these `pins`."""
        in_folders = self._replace(pins=()).projects
        kept = [text for text in pins if project(parse([text])[0].name) not in in_folders]
        pinned = resolve(overridden(kept, self.pins), python, target)
        others = pinned.variables.get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
        path = os.pathsep.join(filter(None, [*map(str, self.folders), others]))
        first = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"} if self.folders else {}
        flags = (word for one in (*self.pins, *self.folders) for word in ("--base", str(one)))
        return replace(pinned, variables={**pinned.variables, **first}, flags=tuple(flags))


def _holding_packages(folder: Path) -> Path:
    for holder in (folder / "src", folder):
        if _packages_in(holder) and not (holder / "__init__.py").exists():
            return holder.resolve()
    raise BadInput(
        f"--base: {folder} holds no package. Name the folder above the package, such as a checkout."
    )


def _packages_in(folder: Path) -> list[str]:
    return [path.parent.name for path in folder.glob("*/__init__.py")]
