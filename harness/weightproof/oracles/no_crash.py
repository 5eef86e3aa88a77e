"""A valid program neither raises, hangs nor kills its process."""

import re
from collections.abc import Iterator

from weightproof.oracles.violation import Check, Violation
from weightproof.program.contract import Contract
from weightproof.program.history import Event, History

NAME = "no-crash"
NEEDS = ("train",)


def check(history: History, contract: Contract) -> Iterator[Check]:
    for event in history.events:
        if not event.error:
            yield None
        elif not is_refusal(event):
            error, op = event.error, event.step.op.op
            what = f"the state cannot be read after {op}" if error.reading else f"{op} failed"
            place = re.sub(r"\W", "", error.function)
            component = f"{error.type} in {place}" if place else error.type
            yield Violation(component, event.step.number, f"{what}: {error.headline}")


def is_refusal(event: Event) -> bool:
    """A framework may decline to go on after a rebinding, or with an outgrown optimizer."""
    step, error = event.step, event.error
    unsettled = step.after.unsettled or step.before.unsettled
    raised = error is not None and error.type not in ("Hang", "ProcessDied")
    return raised and (unsettled or bool(step.source and step.source.setup.unsettled))
