"""Settings in layers: the profile's defaults, `[tool.weightproof]`, the profile's table, flags."""

import os
import re
import secrets
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field, ValidationError

from weightproof.errors import BadInput, unknown
from weightproof.gate.flags import FLAGS
from weightproof.gate.parsing import Duration, Folder, Names, Patterns, Pins, References, ShardText
from weightproof.results.records import Record

Profile = Literal["commit", "nightly"]
Vocabulary = Literal["basic", "full"]
Tolerance = Literal["auto", "exact"]

_DEFAULTS: dict[str, dict[str, Any]] = {
    "commit": {},
    "nightly": {"budget": "30m", "canary": True, "history": "reports/history"},
}
_CHOICES = {
    "profile": get_args(Profile),
    "vocabulary": get_args(Vocabulary),
    "tolerance": get_args(Tolerance),
}
_DISPLACES = {"budget": "programs", "programs": "budget", "baseline": "no_baseline"}
"""Keys that exclude each other. Setting one removes the other from the layers below."""


class Settings(Record):
    profile: Profile = "commit"
    targets: Names = ()
    vocabulary: Vocabulary = "full"
    layers: References = ()
    optimizers: References = ()
    models: References = ()
    schedulers: References = ()
    emas: References = ()
    base: Pins = ()
    resume: str | tuple[str, ...] = ()
    checkpoint: str | None = None
    no_resume: bool = False
    evaluate: Patterns = ()
    resume_with: str | tuple[str, ...] = ()
    ignore: Patterns = ()
    allow_write: Patterns = ()
    verbose: bool = False
    crashes: bool = False
    tolerance: Tolerance = "exact"
    pins: Pins = ()
    python: str | None = None
    budget: Duration | None = None
    programs: int | None = Field(default=None, ge=1, le=10**7)
    fail_fast: bool = False
    seed: int = Field(default=0, ge=0, lt=2**63)
    jobs: int | None = Field(default=None, ge=1, le=256)
    shard: ShardText | None = None
    canary: bool = False
    baseline: Folder = Path("reports/baseline")
    no_baseline: bool = False
    history: Folder | None = None
    out: Folder = Path("reports/latest")


_OWN_CODE = ("layers", "optimizers", "models", "schedulers", "emas")
_KEYS = {name: flag.key for name, flag in FLAGS.items()}
_KEYS |= {key: key for key in ("targets", *_OWN_CODE, "canary")}


def load(flags: Mapping[str, Any], fresh_seed: int | None = None) -> Settings:
    """The settings here and now. `flags` is by field name, and what was not given is falsy.

    Processes that must agree on the seed, should a fresh one be called for, pass `fresh_seed`.
    """
    given = {name: flags.get(flag.key) for name, flag in FLAGS.items()}
    typed = _layer({n: v for n, v in given.items() if v or v == ""}, "--")
    path, table = _project_table()
    tables = {name: table.pop(name, {}) for name in _DEFAULTS}
    shared = _layer(table, f"{path}: tool.weightproof.")
    by_profile = {
        name: _layer(part, f"{path}: tool.weightproof.{name}.") for name, part in tables.items()
    }
    profile = (shared | typed).get("profile", "commit")
    folders = {"baseline": Settings().baseline, "out": Settings().out}
    stored = [folders | _layer(_DEFAULTS[profile], ""), shared, by_profile[profile]]

    merged: dict[str, Any] = {}
    for layer in [*(_anchored(layer, path.parent) for layer in stored), typed]:
        for key, rival in _DISPLACES.items():
            if key in layer:
                merged.pop(rival, None)
        merged |= layer
    if "budget" in merged or profile == "nightly":
        merged.setdefault("seed", fresh_seed or secrets.randbelow(10**9))
    return Settings().model_copy(update=merged | {"profile": profile})


def _layer(values: object, prefix: str) -> dict[str, Any]:
    """Checked values by field name. `prefix` and a key say where a mistake is."""
    if not isinstance(values, dict):
        raise BadInput(f"{prefix.rstrip('.')} must be a table.")
    layer: dict[str, Any] = {}
    for name, value in values.items():
        where = prefix + name
        key = _KEYS.get(name.lower().replace("_", "-"))
        if key is None:
            raise BadInput(f"{where}: {unknown('setting', name, [*_KEYS, *_DEFAULTS])}")
        layer[key] = _checked(key, value, where)
    for key, rival in _DISPLACES.items():
        if layer.get(key) and layer.get(rival):
            raise BadInput(f"{prefix}{key} cannot be combined with {rival.replace('_', '-')}.")
    return layer


def _checked(key: str, value: Any, where: str) -> Any:
    if key in _CHOICES:
        value = str(value).strip().lower()
        if value not in _CHOICES[key]:
            raise BadInput(f"{where}: {unknown(key, value, _CHOICES[key])}")
    if isinstance(value, bool) and Settings.model_fields[key].annotation is not bool:
        raise BadInput(f"{where}: it takes a value, not true or false.")
    try:
        return getattr(Settings.model_validate({key: value}), key)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem.get("ctx", {}).get("error") or f"{problem['msg']}, not {value!r}"
        raise BadInput(f"{where}: {cause}.") from error


def _anchored(layer: dict[str, Any], root: Path) -> dict[str, Any]:
    """Stored paths start at the project's folder, wherever the command is run from."""
    anchored = {k: root / v if isinstance(v, Path) else v for k, v in layer.items()}
    if os.sep in layer.get("python", ""):
        anchored["python"] = str((root / Path(layer["python"]).expanduser()).absolute())
    for key in layer.keys() & {*_OWN_CODE}:
        anchored[key] = tuple(
            str(root / os.path.expanduser(text)) if re.search(r"\.py(:|$)", text) else text
            for text in layer[key]
        )
    if "base" in layer:
        paths = {text: root / os.path.expanduser(text) for text in layer["base"]}
        anchored["base"] = tuple(str(p) if p.exists() else text for text, p in paths.items())
    return anchored


def _project_table() -> tuple[Path, dict[str, Any]]:
    """The nearest `pyproject.toml`, relative to here, and its table of our settings."""
    here = Path.cwd()
    paths = (folder / "pyproject.toml" for folder in (here, *here.parents))
    path = Path(os.path.relpath(next(filter(Path.is_file, paths), "pyproject.toml")))
    if not path.is_file():
        return path, {}
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        tools = tomllib.loads(text).get("tool", {})
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from error
    table = tools.get("weightproof", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise BadInput(f"{path}: tool.weightproof must be a table.")
    return path, table
