"""When an error or a warning is the framework declining to do something, and saying so."""

import re
from collections.abc import Iterable

from weightproof.program.history import Error, Event
from weightproof.program.plan import Step

MENTIONS = {
    "weight": r"variable|parameter|weight|kernel",
    "optimizer": r"optimizer|unknown variable",
    "rate": r"learning.?rate|schedule|\blr\b",
}
"""How frameworks speak of each thing that a program can replace."""

DELIBERATE = {"ValueError", "TypeError", "KeyError", "RuntimeError", "NotImplementedError"}
DELIBERATE |= {"AssertionError"}
"""What a framework raises on purpose. Python raises some of these too, but not from a `raise`."""

READ_ONLY = r"has no setter|can't set attribute"
"""A property without a setter refuses on purpose, although Python does the raising."""

NO_KERNEL = re.compile(
    r"not implemented for '(Half|BFloat16)'|No (registered \S+ )?OpKernel|[Uu]nsupported dtype"
    r"|Could not find device for node|(float16|half) not in list of allowed values"
)
"""How torch, TensorFlow and JAX say that an operation does not exist in 16 bits."""


def is_about(message: str, things: Iterable[str]) -> bool:
    return any(re.search(MENTIONS[thing], message, re.IGNORECASE) for thing in things)


def error_refuses(error: Error, step: Step) -> bool:
    """Whether it was raised on purpose, and is about something that the program unsettled."""
    things = _unsettled(step)
    if things and error.type == "AttributeError" and re.search(READ_ONLY, error.message):
        return step.after.rebound != step.before.rebound
    return is_deliberate(error) and is_about(error.headline, things)


def skips_optimizer(event: Event) -> bool:
    """Whether a load that is free to leave the optimizer out has warned that it does."""
    source = event.step.source
    if not (source and source.route.may_skip_optimizer):
        return False
    return any(re.search(r"skip.*optimizer", w, re.IGNORECASE) for w in event.warnings)


def _unsettled(step: Step) -> set[str]:
    things: set[str] = set()
    for setup in [step.before, step.after, *([step.source.setup] if step.source else [])]:
        things |= setup.rebound
        if setup.outgrown or "weight" in setup.rebound:  # The optimizer is for other weights.
            things |= {"optimizer", "weight"}
    if step.source and step.source.unbuilt and step.source.route.may_skip_optimizer:
        things.add("optimizer")
    return things


def is_deliberate(error: Error) -> bool:
    """Judged by the innermost line of the traceback. An error that comes without one is not."""
    lines = re.findall(r'^  File ".*", line \d+, in .*\n {4}(.*)', error.traceback, re.MULTILINE)
    raised = bool(lines) and lines[-1].startswith(("raise ", "assert "))
    # Reading includes a prediction, which a framework may refuse like any other.
    reads_variables = error.reading and ", in infer\n" not in error.traceback
    return raised and error.type in DELIBERATE and not reads_variables
