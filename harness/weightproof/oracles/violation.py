"""What an oracle says, and the comparisons that all of them share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from weightproof.program.history import (
    Array,
    Event,
    History,
    component_of,
    identical,
    identical_but_for_nan,
)
from weightproof.reference.expect import Estimate


@dataclass(frozen=True)
class Probe:
    """Where in a history a value was seen, so that a script can look in the same place."""

    step: int
    name: str
    view: str = "live"
    twin: bool = False

    def value(self, history: History) -> Array | None:
        source = history.twins[0] if self.twin else history
        return source.events[self.step].views.get(self.view, {}).get(self.name)


@dataclass(frozen=True)
class Near:
    """The value at a probe, give or take a tolerance."""

    probe: Probe
    tolerance: float


@dataclass(frozen=True)
class Unlike:
    """Anything but this value."""

    value: Array
    description: str


@dataclass(frozen=True)
class Order:
    """The names of the state in this order."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Violation:
    component: str
    step: int
    summary: str
    got: Probe | None = None
    """`None` if the step raised."""
    expected: Probe | Near | Estimate | Unlike | Order | Array | None = None
    moves: Mapping[str, str] | None = None
    """For each name, whose value it holds."""
    comes_first: bool = False
    """No other violation can explain it, whichever step or component that is about."""
    check: str = ""
    """The named check that found it."""


Check = Violation | None
"""One look at a history. `None` means that there was something to check, and it held."""


def by_component(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(component_of(name), []).append(name)
    return groups


def unchanged(
    earlier: Event, event: Event, names: Iterable[str], claim: str, view: str = "live"
) -> Iterator[Check]:
    """One check per component: these values are bit for bit what they were."""
    old, new, step = earlier.views[view], event.views[view], event.step.number

    def violation(component: str, name: str) -> Violation:
        summary = f"{claim}: {name} {contrast(new.get(name), old.get(name), 'was')}"
        got, was = Probe(step, name, view), Probe(earlier.step.number, name, view)
        return Violation(component if view == "live" else view.split()[0], step, summary, got, was)

    for component, group in by_component(names).items():
        changed = [n for n in group if not identical_but_for_nan(old.get(n), new.get(n))]
        # A value that was wiped tells the reader more than one that moved.
        changed.sort(key=lambda n: n not in new or bool(new[n].any()))
        yield violation(component, changed[0]) if changed else None


def holds(event: Event, wanted: Mapping[str, Array], claim: str) -> Iterator[Check]:
    """One check per component: these values are exactly what was given."""
    step = event.step.number

    def violation(component: str, name: str) -> Violation:
        summary = f"{claim}: {name} {contrast(event.state.get(name), wanted[name])}"
        return Violation(component, step, summary, Probe(step, name), wanted[name])

    for component, group in by_component(wanted).items():
        wrong = (name for name in group if not identical(wanted[name], event.state.get(name)))
        yield next((violation(component, name) for name in wrong), None)


def approximates(event: Event, estimates: Mapping[str, Estimate], claim: str) -> Iterator[Check]:
    """One check per component: state and results lie within their tolerances."""
    step, seen = event.step.number, {**event.state, **event.result}

    def violation(component: str, name: str) -> Violation:
        summary = f"{claim}: {name} {contrast(seen.get(name), estimates[name].value, types=False)}"
        got = Probe(step, name, "live" if "/" in name else "result")
        return Violation(component, step, summary, got, estimates[name])

    for component, group in by_component(estimates).items():
        wrong = (name for name in group if not estimates[name].admits(seen.get(name)))
        yield next((violation(component, name) for name in wrong), None)


def contrast(
    got: Array | None, expected: Array | None, verb: str = "should be", *, types: bool = True
) -> str:
    """How two values differ, as the end of a sentence about the first."""
    if got is None or expected is None:
        return "is missing" if got is None else "has appeared"
    if "U" in (got.dtype.kind, expected.dtype.kind):
        return f"is {got}, {verb} {expected}"
    if got.shape != expected.shape:
        return f"has shape {got.shape}, {verb} {expected.shape}"
    if types and got.dtype != expected.dtype:
        return f"is {got.dtype}, {verb} {expected.dtype}"
    if got.dtype == bool:
        return f"is {got}, {verb} {expected}"
    a, b = got.astype(np.float64), expected.astype(np.float64)
    if got.size == 1:
        return f"is {a.item():.9g}, {verb} {b.item():.9g}"
    if not a.any() and b.any():
        return "is all zeros"
    with np.errstate(invalid="ignore"):
        gap = np.abs(a - b).max()
    if not np.isfinite(gap):
        return "differs in values that are not finite"
    return f"differs by up to {gap:.3g}" if gap else "differs in the sign of a zero"
