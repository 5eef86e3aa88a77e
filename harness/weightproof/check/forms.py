"""The three ways of describing training code to weightproof."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from weightproof.check.watch import Watch
from weightproof.errors import BadInput

MAX_STEPS = 1000


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a job and a loop take."""

    ignore: Sequence[str] = ()
    """Patterns such as `"timer.*"` for state and outputs that are neither read nor compared."""
    readers: Mapping[type, Callable[[Any], Any]] = field(default_factory=dict)
    """For a class whose state is not found: a function that returns it, as dicts and arrays."""
    reseed: bool = False
    """Seed the global random states before every step, to see past a known loss of them."""
    golden: str | Path | None = None
    """A folder of recorded checkpoints that must still resume, relative to the job's file."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ignore", _patterns(self.ignore))
        _require_functions("readers", self.readers, type, "classes")


@dataclass(frozen=True)
class Job(Options):
    """Training code that can be driven one step at a time. Bind it to a module-level name."""

    build: Callable[[int], Any]
    """`build(seed)` returns a new run: any object or dict. Its state is discovered."""
    step: Callable[[Any], Any]
    """`step(run)` changes the run. What it returns is compared."""
    save: Callable[[Any, Path], object]
    """`save(run, folder)` writes a checkpoint into an empty folder."""
    load: Callable[[Path, int], Any]
    """`load(folder, seed)` returns a new run that goes on from the checkpoint."""
    steps: int = 12
    """The length of a run. No run is ever taken further."""
    actions: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """Other things that happen to a run between steps. What they return is compared."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("build", "step", "save", "load"):
            _require_function(name, getattr(self, name))
        _require_functions("actions", self.actions, str, "names")
        if type(self.steps) is not int or not 1 <= self.steps <= MAX_STEPS:
            raise BadInput(f"steps must be a number from 1 to {MAX_STEPS}, not {self.steps!r}.")


@dataclass(frozen=True)
class Loop(Options):
    """Training code that owns its loop and writes its own checkpoints."""

    train: Callable[[Watch], object]
    """`train(watch)` runs to its end, resuming from `watch.folder` if that holds a checkpoint."""
    checkpoint: str | None = field(default=None, kw_only=True)
    """A glob for the checkpoints in `watch.folder`. Without it, restarts tell which they are."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_function("train", self.train)
        object.__setattr__(self, "checkpoint", _glob(self.checkpoint))


@dataclass(frozen=True, repr=False)
class Command:
    """Any command that trains, as it is. It runs on a scratch folder, for which `{dir}` stands."""

    command: str | Sequence[str | Path]
    """Its words, or one string that is split as a shell would split it."""
    resume: str | Sequence[str | Path] = ()
    """What is appended for a restart. `{checkpoint}` stands for the newest checkpoint."""
    checkpoint: str | None = None
    """A glob for the checkpoints in the scratch folder."""
    ignore: Sequence[str] = ()
    """Patterns for variables and files that are neither read nor compared."""
    allow_write: Sequence[str | Path] = field(default=(), kw_only=True)
    """Further folders that it may change."""
    no_resume: bool = field(default=False, kw_only=True)
    """It is not meant to resume, and can pass without a checkpoint."""
    evaluate: str | Sequence[str | Sequence[str]] = field(default=(), kw_only=True)
    """Commands that load what training has left in `{dir}`, and use it."""
    resume_with: str | Sequence[str | Path] = field(default=(), kw_only=True)
    """A whole command that goes on from `{dir}` under changed conditions."""

    def __post_init__(self) -> None:
        words, resume = _words("The command", self.command), _words("resume", self.resume)
        if not words:
            raise BadInput("The command is empty. Give one such as: python train.py --out {dir}")
        if any("{checkpoint}" in word for word in words):
            raise BadInput("{checkpoint} belongs in --resume, since the first run has none.")
        if any("{checkpoint}" in word for word in resume) and not self.checkpoint:
            raise BadInput("{checkpoint} needs --checkpoint, with a glob such as 'out/*.pt'.")
        evaluations = [self.evaluate] if isinstance(self.evaluate, str) else self.evaluate
        evaluate = tuple(_words("evaluate", one) for one in evaluations)
        resume_with = _words("resume_with", self.resume_with)
        if not all(evaluate):
            raise BadInput("A command to evaluate with is empty.")
        if any("{checkpoint}" in word for other in (*evaluate, resume_with) for word in other):
            raise BadInput("{checkpoint} belongs in --resume. Name the file, as in: {dir}/last.pt")
        if self.no_resume and resume:
            raise BadInput("--no-resume cannot be combined with --resume.")
        one = isinstance(self.allow_write, str | os.PathLike)
        checked = {
            "command": words,
            "resume": resume,
            "checkpoint": _glob(self.checkpoint),
            "evaluate": evaluate,
            "resume_with": resume_with,
            "ignore": _patterns(self.ignore),
            "allow_write": _words("allow_write", [self.allow_write] if one else self.allow_write),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        """The source that makes it, as a finding's script has it."""
        options = [f"{k}={v!r}" for k, v in vars(self).items() if v and k != "command"]
        return f"weightproof.Command({', '.join([repr(self.command), *options])})"


def _words(name: str, value: object) -> tuple[str, ...]:
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise BadInput(f"{name} cannot be split into words: {error} in {value!r}.") from None
    if not isinstance(words, list | tuple) or not all(
        isinstance(word, str | os.PathLike) and "\0" not in str(word) for word in words
    ):
        raise BadInput(f"{name} must be a string or a list of strings, not {value!r}.")
    return tuple(map(os.fspath, words))


def _glob(value: object) -> str | None:
    if value is None:
        return None
    path = PurePath(value.removeprefix("{dir}/")) if isinstance(value, str) else PurePath()
    malformed = any(part == ".." or ("**" in part and part != "**") for part in path.parts)
    if not path.parts or path.is_absolute() or malformed:
        raise BadInput(
            f"checkpoint must be a glob inside the scratch folder, such as 'out/*.pt', "
            f"not {value!r}."
        )
    return str(path)


def _patterns(value: object) -> tuple[str, ...]:
    patterns = [value] if isinstance(value, str) else value
    if not isinstance(patterns, list | tuple | set) or not all(
        isinstance(pattern, str) for pattern in patterns
    ):
        raise BadInput(f"ignore must be a list of patterns like 'timer.*', not {patterns!r}.")
    return tuple(patterns)


def _require_function(name: str, value: object) -> None:
    if not callable(value):
        raise BadInput(f"{name} must be a function, not {type(value).__name__}.")


def _require_functions(name: str, table: object, key: type, keys: str) -> None:
    if not isinstance(table, Mapping) or not all(
        isinstance(k, key) and callable(function) for k, function in table.items()
    ):
        raise BadInput(f"{name} must be a dict from {keys} to functions.")
