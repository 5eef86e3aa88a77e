"""How a standalone script ends. Python 3.6."""

import multiprocessing
import tempfile
import traceback
from typing import Any, Callable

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
