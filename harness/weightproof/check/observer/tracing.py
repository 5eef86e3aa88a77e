"""What a restart does to its generators between reading its checkpoint and its first step."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from weightproof.check.observer import places
from weightproof.state import support, variables

LINES_FOLLOWED = 2000
"""From the opening of the checkpoint, and from each call that sets a state."""


def trace_generators(states: Callable[[], dict[str, str]], report: Callable[..., None]) -> None:
    """They are looked at after each of the user's lines, and after any call that sets a state."""
    last: dict[str, str] = {}
    line, lines_left = places.here(), 0

    def look() -> None:
        for path, value in states().items():
            if last.get(path) != value:
                last[path] = value
                report("generator", path, value, line)

    def follow_lines() -> None:
        nonlocal line, lines_left
        line, lines_left = places.here(), LINES_FOLLOWED
        look()
        for frame in variables.running():
            frame.f_trace = on_line
        sys.settrace(on_line)

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal line, lines_left
        if support.is_known(frame):
            return None
        if places.has_stepped or not lines_left:
            sys.settrace(None)
            return None
        look()
        line, lines_left = places.here(), lines_left - 1
        return on_line

    def on_return(frame: FrameType, event: str, function: Any) -> None:
        name = frame.f_code.co_name if event == "return" else getattr(function, "__name__", "")
        if places.has_stepped:
            sys.setprofile(None)
        elif event in ("return", "c_return") and name in ("set_state", "setstate"):
            follow_lines()

    follow_lines()
    sys.setprofile(on_return)
