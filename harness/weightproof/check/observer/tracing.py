"""What a restart does to its generators between reading its checkpoint and its first step."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from weightproof.check.observer import places
from weightproof.state import support, variables


def trace_generators(states: Callable[[], dict[str, str]], report: Callable[..., None]) -> None:
    """They are looked at after each of the user's lines, and after any call that sets a state."""
    last: dict[str, str] = {}
    line = places.here()

    def look() -> None:
        if places.has_stepped:
            sys.settrace(None)
            sys.setprofile(None)
            return
        for path, value in states().items():
            if last.get(path) != value:
                last[path] = value
                report("generator", path, value, line)

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal line
        if support.is_known(frame):
            return None
        look()
        line = places.here()
        return on_line

    def on_return(frame: FrameType, event: str, function: Any) -> None:
        name = frame.f_code.co_name if event == "return" else getattr(function, "__name__", "")
        if event in ("return", "c_return") and name in ("set_state", "setstate"):
            look()

    for frame in variables.running():
        frame.f_trace = on_line
    sys.settrace(on_line)
    sys.setprofile(on_return)
