"""One step from the observed state is the reference's step: weights, slots, counters and loss."""

from collections.abc import Iterator
from dataclasses import replace

import ml_dtypes
import numpy as np

from weightproof.oracles import expectations
from weightproof.oracles.violation import (
    Check,
    Near,
    Probe,
    Unlike,
    Violation,
    approximates,
    contrast,
)
from weightproof.program import operations as ops
from weightproof.program.contract import Contract
from weightproof.program.history import (
    NOT_FINITE,
    Array,
    Event,
    History,
    component_of,
    identical,
    select,
)
from weightproof.reference.expect import Estimate
from weightproof.reference.published import keras_callbacks, rule_for, trajectory

NAME = "training-step"
NEEDS = ("train",)
PRECEDENCE = 5

HALVES = {"mixed_float16": np.float16, "mixed_bfloat16": ml_dtypes.bfloat16}
CONSEQUENCES = {
    "constrained": "the step did not apply the weight's constraint",
    "copied": "the averaged model has not taken over the model's buffer",
}
"""By how a name in the view `rest` starts."""


def check_reference(history: History, contract: Contract) -> Iterator[Check]:
    for _, before, event in history.each(ops.Train):
        if not event.step.before.rebound:
            claim = "the step is not the reference's"
            for wrong in expectations.trains_as_reference(before, event, contract, claim):
                yield wrong and _telling_overflow_apart(wrong, history)


def check_precision(history: History, contract: Contract) -> Iterator[Check]:
    for before, event in history.transitions():
        half = HALVES.get(event.step.before.model.precision)
        if half and isinstance(event.step.op, ops.Train | ops.Fit):
            yield from _keeps_full_precision(before, event, half)


def check_random_state(history: History, contract: Contract) -> Iterator[Check]:
    """Dropout that draws the same mask for ever does so in the twin too."""
    for _, before, event in history.each(ops.Train):
        model, step = event.step.before.model, event.step.number
        for layer in model.layers if not model.branches else ():  # A branch may lead nowhere.
            state = select(before.state, "rng")
            names = [name for name in state if name.partition(".")[0] == f"rng/{layer.name}"]
            if layer.kind == "dropout" and names:
                moved = any(not identical(state[name], event.state.get(name)) for name in names)
                summary = f"dropout draws the same mask in each step: {names[0]} did not change"
                other = Unlike(state[names[0]], "another random state than before the step")
                stuck = Violation("rng", step, summary, Probe(step, names[0]), other)
                yield None if moved else stuck


def check_consequences(history: History, contract: Contract) -> Iterator[Check]:
    """What an update does besides its formula. The runtime says what each weight should equal."""
    for _, _, event in history.each(ops.Train):
        setup, step = event.step.before, event.step.number
        may_skip = setup.optimizer.loss_scale or setup.optimizer.accumulation > 1
        if may_skip or setup.optimizer.overwrite or setup.rebound or setup.outgrown:
            continue
        for key, other in select(event.views.get("rest", {}), *CONSEQUENCES).items():
            kind, name = component_of(key), f"weight/{key.partition('/')[2]}"
            weight = event.state[name]
            if weight.dtype.itemsize > 2 and np.isfinite(weight).all() and weight.size:
                # A constraint that divides by a norm rounds anew each time.
                limit = 1e-5 * float(np.abs(weight).max()) if kind == "constrained" else 0.0
                summary = f"{CONSEQUENCES[kind]}: {name} {contrast(weight, other, types=False)}"
                wanted = Near(Probe(step, key, "rest"), limit)
                wrong = Violation(kind, step, summary, Probe(step, name), wanted)
                yield None if np.allclose(weight, other, rtol=0, atol=limit) else wrong


def check_formula(history: History, contract: Contract) -> Iterator[Check]:
    for event, estimates in trajectory.estimates(history, contract):
        looks = list(approximates(event, estimates, "the step is not the published rule's"))
        yield from looks
        if any(looks):  # From here on, the rule's slots are no longer the framework's.
            return


def check_callbacks(history: History, contract: Contract) -> Iterator[Check]:
    for op, before, event in history.each(ops.MonitoredFit):
        rule = rule_for(op.callback, keras_callbacks)
        promised = rule and rule(float(before.state["rate/0"]))
        for name, values in (promised or {}).items():
            got, wanted = event.views["course"][name], np.array(values)
            estimate, step = Estimate(wanted, 1e-5 * wanted), event.step.number
            summary = f"{op.callback.kind}: {name} should be {_listed(wanted)}, not {_listed(got)}"
            wrong = Violation(
                op.callback.kind, step, summary, Probe(step, name, "course"), estimate
            )
            yield None if estimate.admits(got) else wrong


def _listed(numbers: Array) -> str:
    return ", ".join(f"{number:.3g}" for number in numbers.astype(float)) or "none"


def _telling_overflow_apart(violation: Violation, history: History) -> Violation:
    """A NaN that lingers is another bug than a wrong formula, so one must not hide the other."""
    got = violation.got.value(history) if violation.got else None
    if got is None or np.isfinite(got).all():
        return violation
    return replace(violation, component=f"{violation.component} {NOT_FINITE}")


def _keeps_full_precision(before: Event, event: Event, half: type) -> Iterator[Check]:
    """Mixed precision computes in 16 bits, but must keep its variables in 32.

    Four float32 values do not all fit into 16 bits by chance.
    """

    def fits(array: Array) -> bool:
        return identical(array.astype(half).astype(np.float32), array)

    for name, new in select(event.state, "weight").items():
        old = before.state.get(name, new)
        ordinary = all(np.all((np.abs(a) > 1e-4) & (np.abs(a) < 10)) for a in (old, new))
        if new.dtype == np.float32 and len(np.unique(new)) >= 4 and ordinary and not fits(old):
            step, summary = event.step.number, f"{name} was rounded to {half.__name__} in training"
            finer = Unlike(new, "values with all the digits of float32")
            yield (
                Violation("precision", step, summary, Probe(step, name), finer)
                if fits(new)
                else None
            )
