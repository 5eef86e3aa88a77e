"""The oracle `behaviour`: after each operation, all state is bit for bit what it is on the base."""

from collections.abc import Iterator, Sequence

from weightproof.oracles import no_crash, resume
from weightproof.oracles.violation import Probe, Violation, contrast
from weightproof.program.history import History, component_of, identical_but_for_nan
from weightproof.program.operations import Usage

Place = tuple[int, str, str]
"""A step, a view, and a name in that."""


def differences(change: History, base: History) -> Iterator[Place]:
    """Causes first. What the change only adds to settings and usages is no difference."""
    for step, (ours, theirs) in enumerate(zip(change.events, base.events, strict=False)):
        for view in sorted(ours.views.keys() & theirs.views.keys(), key=lambda v: (v != "live", v)):
            new, old = ours.views[view], theirs.views[view]
            names = [name for name in old if name in new or _is_promised(view, name)]
            for name in sorted({**old, **new} if view == "live" else names, key=_order):
                if not identical_but_for_nan(new.get(name), old.get(name)):
                    yield step, view, name


def _is_promised(view: str, name: str) -> bool:
    """A private attribute may go. An entry of a config, or what a usage shows, may not."""
    return view == "usage" or (view == "settings" and ".get_config()" in name)


def first_change(runs: Sequence[History], bases: Sequence[History]) -> Violation | None:
    """Each build has run twice, and what differs between its own two runs does not count."""
    unsteady = {place[1:] for one, again in (runs, bases) for place in differences(one, again)}
    found = (place for place in differences(runs[0], bases[0]) if place[1:] not in unsteady)
    if (place := next(found, None)) is None:
        return None
    step, view, name = place
    probe = Probe(step, name, view)
    new, old = probe.value(runs[0]), probe.value(bases[0])
    op, label = runs[0].events[step].step.op, name.partition(" = ")[0]
    component = component_of(name) if view in ("live", "result", "probe") else view.split()[0]
    if isinstance(op, Usage) and view == "usage":
        component, label = op.name, name.partition("/")[2]
    summary = f"{op.op} gives another result than on the base: {label} {contrast(new, old, 'was')}"
    return Violation(component, step, summary, probe, old)


def new_error(change: History, base: History) -> Violation | None:
    """The base gets past a step at which the change raises, even if it does so on purpose."""
    end, step = change.events[-1], len(change.events) - 1
    is_passed = step < len(base.events) and not base.events[step].error
    return no_crash.violation_of(end) if end.error and is_passed else None


def _order(name: str) -> int:
    return (*resume.CAUSES_FIRST, component_of(name)).index(component_of(name))
