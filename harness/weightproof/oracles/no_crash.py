"""A valid program neither raises, hangs nor kills its process."""

import re
from collections.abc import Iterator

from weightproof.oracles.violation import Check, Violation
from weightproof.program import refusals
from weightproof.program.contract import Contract
from weightproof.program.history import Event, History, select
from weightproof.reference.expect import is_in_range

NAME = "no-crash"
NEEDS = ("train",)
PRECEDENCE = 8


def check_errors(history: History, contract: Contract) -> Iterator[Check]:
    for event in history.events:
        if not event.error:
            yield None
        elif not (is_refusal(event) or _is_guarded(history, contract)):
            yield violation_of(event)


def violation_of(event: Event) -> Violation:
    error, op = event.error, event.step.op.op
    assert error
    what = f"the state cannot be read after {op}" if error.reading else f"{op} failed"
    place = re.sub(r"\W", "", error.function)
    component = f"{error.type} in {place}" if place else error.type
    return Violation(component, event.step.number, f"{what}: {error.with_cause}")


def is_refusal(event: Event) -> bool:
    """A framework may decline to go on after a rebinding, or with an unsuited optimizer."""
    return event.error is not None and refusals.error_refuses(event.error, event.step)


def _is_guarded(history: History, contract: Contract) -> bool:
    """Whether one of the framework's own guards ended the run, and had cause to."""
    *earlier, last = history.events
    weights = select(earlier[-1].state, "weight") if earlier else {}
    assert last.error
    return any(
        last.error.headline.startswith(guard.headline)
        and not (guard.only_if_diverged and is_in_range(weights.values()))
        for guard in contract.guards
    )
