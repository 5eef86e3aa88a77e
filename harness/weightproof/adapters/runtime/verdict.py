"""How a standalone script ends, and how a worker runs one. Python 3.6."""

import multiprocessing
import re
import runpy
import tempfile
import traceback
import warnings  # noqa: F401
from typing import Any, Callable, Dict, List

import numpy as np


def identical(got: Any, expected: Any) -> bool:
    a, b = np.asarray(got), np.asarray(expected)
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def within(got: Any, expected: Any, tolerance: Any) -> bool:
    if got is None or np.shape(got) != np.shape(expected):
        return False
    return bool(np.all(np.abs(np.asarray(got, "float64") - expected) <= tolerance))


def in_new_process(part: Callable[[str], Any], folder: str) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(part, (folder,))


def verdict(story: Callable[[str], Any], may_refuse: bool = False) -> int:
    """Run the story, print what it got and expected, and return the exit status."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            got, expected, holds = story(folder)
        except Exception as error:
            traceback.print_exc()
            got, expected, holds = repr(error)[:300], "no error", may_refuse
    print(f"got:      {got}\nexpected: {expected}\n{'OK' if holds else 'BUG'}")
    return 0 if holds else 1


def outcome_of_script(path: str, variables: List[str]) -> Dict[str, Any]:
    """Its exit status. If it raised, also what and where, and the values of these variables."""
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as ending:
        return {"status": ending.code}
    except BaseException as error:  # What torch.distributed.checkpoint raises is no Exception.
        frames = list(traceback.walk_tb(error.__traceback__))
        own = [(frame, line) for frame, line in frames if frame.f_code.co_filename == path]
        scope = own[0][0].f_globals if own else {}
        return {
            "status": 1,
            "line": own[0][1] if own else 0,
            "values": {v: np.asarray(scope[v], "float64") for v in variables if v in scope},
            **origin_of(error, path),
        }
    return {"status": 0}


def origin_of(error: Any, path: str) -> Dict[str, Any]:
    """An error on another rank arrives inside one of torch's, as an object or as text."""
    frames, kind = traceback.extract_tb(error.__traceback__), type(error).__name__
    while getattr(error, "failures", None):
        error, frames = error.failures[min(error.failures)]
        kind = type(error).__name__
    places = [(frame.filename, frame.lineno, frame.name) for frame in frames]
    if kind == "ProcessRaisedException":
        places = re.findall(r'File "(.*)", line (\d+), in (\S+)', str(error))
        kind = re.findall(r"^(?:\w+\.)*(\w+(?:Error|Exception))\b", str(error), re.MULTILINE)[-1]
    own = [int(line or 0) for file, line, _ in places if file == path]
    in_script = places[-1][0] == path or kind == "SyntaxError"
    return {"type": kind, "function": places[-1][2], "in_script": in_script, "lines": own}
