"""The controller's handle on `observer/parent.py`, the parent of each run of a command."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from weightproof.check.observer.startup import LOOP
from weightproof.errors import BadInput
from weightproof.workers.environment import Environment

BOOTSTRAP = str(Path(__file__).parents[1] / "observer" / "bootstrap")
# Under that name, its frame is not taken for one of the user's.
_PARENT = """\
__name__ = "weightproof"
import sys
sys.path = [path for path in sys.path if path]
from weightproof.check.observer.parent import main
main()
"""
_CACHES = {
    "XDG_CACHE_HOME": "~/.cache",
    "HF_HOME": "~/.cache/huggingface",
    "TORCH_HOME": "~/.cache/torch",
    "KERAS_HOME": "~/.keras",
    "TRITON_CACHE_DIR": "~/.triton",
    "CUDA_CACHE_PATH": "~/.nv",
    "MPLCONFIGDIR": "~/.config/matplotlib",
}


def writable_besides_scratch() -> list[str]:
    """Devices, and the caches of libraries, unless the user works inside one."""
    caches = [os.path.expanduser(os.environ.get(name, usual)) for name, usual in _CACHES.items()]
    return ["/dev", "/proc", *(c for c in caches if c and not Path.cwd().is_relative_to(c))]


def variables(environment: Environment, scratch: Path, *, in_place: bool) -> dict[str, str]:
    found = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, **environment.variables}
    # Python finds our `sitecustomize` first. `python -m` has to find the user's packages still.
    paths = [BOOTSTRAP, *found.get("PYTHONPATH", "").split(os.pathsep)]
    paths += [] if in_place else [os.getcwd()]
    found["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in paths if path)
    if environment != Environment():
        found["PATH"] = os.pathsep.join([os.path.dirname(environment.python), found["PATH"]])
    else:  # `.venv/bin/weightproof` can be called from a shell that has no `python`.
        found["PATH"] = os.pathsep.join([found.get("PATH", ""), os.path.dirname(sys.executable)])
    found.pop("WEIGHTPROOF_PLAN", None)
    return found | {"TMPDIR": str(scratch / "tmp"), "PYTHONDONTWRITEBYTECODE": "1"}


class Launcher:
    def __init__(
        self, words: Sequence[str], variables: dict[str, str], scratch: Path, listener: str = ""
    ) -> None:
        """`listener` is the address of the `Listener` that is to see its file operations."""
        if (program := shutil.which(words[0], path=variables["PATH"])) is None:
            raise BadInput(f"There is no program {words[0]!r} to run.")
        is_python = re.fullmatch(r"python[\d.]*", Path(program).name)
        script = words[1] if is_python and words[1:] and words[1].endswith(".py") else ""
        if script and not os.path.isfile(script):
            raise BadInput(f"There is no Python file at {script}.")
        python = program if script else sys.executable
        self._process = subprocess.Popen(
            [python, "-c", _PARENT, listener, script and os.path.abspath(script), *words[2:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=(scratch / "launcher.log").open("ab"),
            bufsize=0,
            env=variables,
            cwd=None if script == str(LOOP) else scratch,
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self.replies = self._process.stdin, self._process.stdout

    def begin(self, **request: object) -> None:
        self._say(json.dumps(request))

    def status(self) -> int | None:
        """The exit status of the run, once `replies` can be read. `None` if it is gone."""
        line = self.replies.readline()
        return int(json.loads(line) or 0) if line else None

    def end(self, *, has_status: bool) -> None:
        """Return when every process of the run is gone."""
        self._say("")
        if not has_status:
            self.status()

    def abort(self) -> None:
        """The parent ends the run, and then itself, as it does when the controller is killed."""
        self._requests.close()

    def close(self) -> None:
        self.abort()
        with self._process:
            try:
                self._process.wait(5)
            except subprocess.TimeoutExpired:  # It is still importing, and has started nothing.
                self._process.kill()

    def _say(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._requests.write(f"{line}\n".encode())
