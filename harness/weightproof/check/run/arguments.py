"""A command as the user typed it, and as it is run on a scratch folder."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from weightproof.check.forms import Command
from weightproof.check.run import folders
from weightproof.errors import BadInput

_PYTHON = re.compile(r"python[\d.]*")
_ONLY_SAYS_TO_RESUME = re.compile(
    r"(--?[\w-]*(resume|checkpoint|ckpt|restore|continue|load)[\w-]*(=|$))?"
    r"(\{checkpoint\}|\{dir\}(/\w[\w.-]*)*|(?<==)\w+|[Tt]rue|last|latest|auto)?"
)


def name_of(command: Command) -> str:
    """Its script, without the folder, so that findings keep their ids wherever the check runs."""
    words = list(map(str, command.command))
    scripts = [word for word in words if _is_script(word)]
    modules = [word for flag, word in pairwise(words) if flag == "-m"]
    return Path([*scripts, *modules[::-1], *words][0]).name


def script_of(command: Command) -> Path | None:
    return next((Path(word) for word in map(str, command.command) if _is_script(word)), None)


def runs_in_place(command: Command) -> bool:
    """Whether it names the scratch folder, and so can run in the current one."""
    return any("{dir}" in str(word) for word in (*command.command, *command.resume))


def to_run(command: Command, folder: Path, script: Path | None, *, resumes: bool) -> list[str]:
    """`script` is run in the place of the command's own."""
    words = list(map(str, (*command.command, *(command.resume if resumes else ()))))
    newest = folders.newest(folder, command.checkpoint) if resumes and command.checkpoint else None
    if newest is None and any("{checkpoint}" in word for word in words):
        words = list(map(str, command.command))  # Whoever restarts it has no checkpoint to give.
    words = [str(script) if script and Path(w) == script_of(command) else w for w in words]
    if not runs_in_place(command):  # The program and its script are found from the user's folder.
        own = {0} if os.sep in words[0] else set()
        own |= {n for n, word in enumerate(words) if _is_script(word) and os.path.isfile(word)}
        words = [os.path.abspath(word) if n in own else word for n, word in enumerate(words)]
    return [w.replace("{dir}", str(folder)).replace("{checkpoint}", str(newest)) for w in words]


def in_python(words: Sequence[str], path: str) -> tuple[str, list[str]] | None:
    """The interpreter and its arguments, if the command is one that a fork of Python can run."""
    if (program := shutil.which(words[0], path=path)) is None:
        raise BadInput(f"There is no program {words[0]!r} to run.")
    if _PYTHON.fullmatch(Path(program).name):
        if words[1:] and words[1].endswith(".py") and not os.path.isfile(words[1]):
            raise BadInput(f"There is no Python file at {words[1]}.")
        is_plain = words[1:] and (words[1] == "-m" or os.path.isfile(words[1]))
        return (program, list(words[1:])) if is_plain else None
    with open(program, "rb") as file:  # A package's command is a script that names its Python.
        python = os.fsdecode(file.readline(500)).removeprefix("#!").strip()
    is_script = os.path.isabs(python) and _PYTHON.fullmatch(Path(python).name) and " " not in python
    return (python, [program, *words[1:]]) if is_script else None


def named_paths(command: Command) -> list[list[str]]:
    """For each argument that may name something in the current folder, the paths that it covers.

    The scratch folder gets a link to each, so that the arguments work there as they are.
    """
    words = [] if runs_in_place(command) else map(str, command.command[1:])
    values = (word.rpartition("=")[2] for word in words if not _is_script(word))
    paths = (os.path.normpath(v) for v in values if os.path.exists(v) and not os.path.isabs(v))
    return [
        [os.path.normpath(os.path.join(path, name)) for name in os.listdir(path)]
        if os.path.basename(path) in (os.curdir, os.pardir)
        else [path]
        for path in dict.fromkeys(paths)
    ]


def _is_script(word: str) -> bool:
    return word.endswith((".py", ".sh"))


def replay_flags(command: Command) -> list[str]:
    flags = [f"--resume={_joined(command.resume)}"] if command.resume else []
    flags += ["--checkpoint", command.checkpoint] if command.checkpoint else []
    flags += [word for one in command.evaluate for word in ("--evaluate", _joined(one))]
    flags += ["--resume-with", _joined(command.resume_with)] if command.resume_with else []
    flags += [word for pattern in command.ignore for word in ("--ignore", pattern)]
    flags += [word for path in command.allow_write for word in ("--allow-write", str(path))]
    return [*flags, "--", *map(str, command.command)]


def _joined(words: Iterable[object]) -> str:
    """A flag's value is split into words again, where braces need no quotes."""
    texts = map(str, words)
    return " ".join(w if re.fullmatch(r"[\w{}/.=-]+", w) else shlex.quote(w) for w in texts)


def stored_resume(words: Sequence[str]) -> Sequence[str]:
    """A witness must not decide what is run, so it can do no more than say "resume"."""
    if not all(map(_ONLY_SAYS_TO_RESUME.fullmatch, words)):
        raise BadInput(f"Give --resume again. The witness was found with {shlex.join(words)!r}.")
    return words
