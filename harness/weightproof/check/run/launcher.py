"""The controller's handle on `observer/parent.py`, the parent of each run of a command."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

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


def variables(environment: Environment, temporary: Path, *, in_place: bool) -> dict[str, str]:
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
    return found | {"TMPDIR": str(temporary), "PYTHONDONTWRITEBYTECODE": "1"}


class Launcher:
    def __init__(
        self,
        python: str,
        variables: Mapping[str, str],
        scratch: Path,
        writable: Sequence[str],
        imports: tuple[Sequence[str], Mapping[str, str]],
    ) -> None:
        """`imports` are the modules to import beforehand, and the variables to set for that."""
        self._process = subprocess.Popen(
            [python, "-c", _PARENT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=(scratch / "launcher.log").open("ab"),
            bufsize=0,
            env=variables,
            cwd=scratch,
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self.replies = self._process.stdin, self._process.stdout
        self.output = ""
        """The end of what the last run has printed."""
        settings = scratch / f"parent-{self._process.pid}.json"
        settings.write_text(json.dumps([writable, *imports]))
        self._say(str(settings))

    def begin(self, **request: object) -> None:
        self._say(json.dumps(request))

    def status(self) -> int | None:
        """The exit status of the run, once `replies` can be read. `None` if the parent is gone."""
        status, self.output = json.loads(line) if (line := self.replies.readline()) else (None, "")
        return int(status or 0) if line else None

    def end(self, *, has_status: bool, ask_where: bool = False) -> None:
        """Return when every process of the run is gone."""
        self._say("where" if ask_where else "")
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
