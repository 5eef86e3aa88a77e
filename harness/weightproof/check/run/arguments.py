"""A command as the user typed it, and as it is run on a scratch folder."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from weightproof.check.api.forms import Command
from weightproof.check.run import folders
from weightproof.errors import BadInput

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


def runs_in_place(command: Command) -> bool:
    """Whether it names the scratch folder, and so can run in the current one."""
    return any("{dir}" in str(word) for word in (*command.command, *command.resume))


def to_run(command: Command, folder: Path, *, resumes: bool) -> list[str]:
    words = list(map(str, (*command.command, *(command.resume if resumes else ()))))
    newest = folders.newest(folder, command.checkpoint) if resumes and command.checkpoint else None
    if newest is None and any("{checkpoint}" in word for word in words):
        words = list(map(str, command.command))  # Whoever restarts it has no checkpoint to give.
    if not runs_in_place(command):  # The program and its script are found from the user's folder.
        own = {0} if os.sep in words[0] else set()
        own |= {n for n, word in enumerate(words) if _is_script(word) and os.path.isfile(word)}
        words = [os.path.abspath(word) if n in own else word for n, word in enumerate(words)]
    return [w.replace("{dir}", str(folder)).replace("{checkpoint}", str(newest)) for w in words]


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
    # The flag's value is split into words again, where braces need no quotes.
    words = [
        w if re.fullmatch(r"[\w{}/.=-]+", w) else shlex.quote(w) for w in map(str, command.resume)
    ]
    resume = [f"--resume={' '.join(words)}"] if words else []
    checkpoint = ["--checkpoint", command.checkpoint] if command.checkpoint else []
    ignore = [word for pattern in command.ignore for word in ("--ignore", pattern)]
    return [*resume, *checkpoint, *ignore, "--", *map(str, command.command)]


def stored_resume(words: Sequence[str]) -> Sequence[str]:
    """A witness must not decide what is run, so it can do no more than say "resume"."""
    if not all(map(_ONLY_SAYS_TO_RESUME.fullmatch, words)):
        raise BadInput(f"Give --resume again. The witness was found with {shlex.join(words)!r}.")
    return words
