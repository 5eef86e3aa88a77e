"""A program and its twin end bit-identical.

This needs no formula, so it covers every layer and optimizer. As the twin is not watched, it also
shows reads that change or repair state.
"""

from collections.abc import Iterator

import numpy as np

from weightproof.oracles import expectations
from weightproof.oracles.violation import Check, Probe, Violation, contrast, unchanged
from weightproof.program.contract import Contract
from weightproof.program.history import History, State, component_of, identical_but_for_nan, select
from weightproof.program.operations import Train

NAME = "resume"
NEEDS = ("train",)
PRECEDENCE = 9

CAUSES_FIRST = ("counter", "rate", "scale", "rng", "weight", "accumulator", "slot", "ema")


def check_parts(history: History, contract: Contract) -> Iterator[Check]:
    """All of a part's state dict comes back, also what would act only many steps later."""
    for saved, _, loaded in expectations.loads(history):
        names = select(saved.views.get("rest", {}), "scheduler", "scaler", "ema")
        if names and "rest" in loaded.views:
            yield from unchanged(saved, loaded, names, expectations.lost_by(loaded), "rest")


def check_twin(history: History, contract: Contract) -> Iterator[Check]:
    if not history.twins or any(twin.events[-1].error for twin in history.twins):
        return
    end, twin_end = history.events[-1], history.twins[0].events[-1]
    difference = first_difference(history, history.twins[0])
    if difference is None and len(history.twins) > 1:
        timers = lost_attributes(*history.twins)
        lost = (name for name in lost_attributes(history, history.twins[0]) if name not in timers)
        difference = next((("rest", name) for name in lost), None)
    if difference is None:
        weights = select(end.state, "weight").values()
        # If the weights of both runs have become NaN, it shows nothing that they agree.
        yield from [None] * all(np.isfinite(w.astype(np.float64)).all() for w in weights)
    elif len(history.twins) > 1 and first_difference(*history.twins) is None:
        view, name = difference
        how = contrast(end.views[view].get(name), twin_end.views[view].get(name), "in the twin")
        yield Violation(
            component_of(name),
            end.step.number,
            f"the run does not end like its uninterrupted twin: {name} {how}",
            Probe(end.step.number, name, view),
            Probe(twin_end.step.number, name, view, twin=True),
        )


def first_difference(one: History, other: History) -> tuple[str, str] | None:
    """The view and the name at which two runs end differently."""
    a, b = one.events[-1], other.events[-1]
    if name := differing_state(a.state, b.state):
        return "live", name
    if not identical_but_for_nan(a.result.get("output"), b.result.get("output")):
        return "result", "output"
    return None


def lost_attributes(one: History, other: History) -> list[str]:
    """Of what a user's module holds, all that differs. A last step has filled any cache anew."""
    if not all(isinstance(run.events[-2:][0].step.op, Train) for run in (one, other)):
        return []
    a, b = (select(run.events[-1].views.get("rest", {}), "attribute") for run in (one, other))
    return [name for name in b if name in a and not identical_but_for_nan(a[name], b[name])]


def differing_state(one: State, other: State) -> str | None:
    names = (name for component in CAUSES_FIRST for name in select({**one, **other}, component))
    return next((n for n in names if not identical_but_for_nan(one.get(n), other.get(n))), None)
