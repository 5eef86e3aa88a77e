"""An operation changes only what it names: no other model, snapshot, array or part of the state."""

from collections.abc import Iterator

from weightproof.oracles.violation import Check, Probe, Unlike, Violation, unchanged
from weightproof.program import operations as ops
from weightproof.program.contract import Contract
from weightproof.program.history import Event, History, select

NAME = "isolation"
NEEDS = ("predict", "save", "set_weights")
PRECEDENCE = 7


def check_own_state(history: History, contract: Contract) -> Iterator[Check]:
    for before, event in history.transitions():
        op = event.step.op
        others = [n for n in before.state if not (op.may_change(n) or n.startswith("structure/"))]
        yield from unchanged(before, event, others, f"changed by {op.op}")


def check_other_objects(history: History, contract: Contract) -> Iterator[Check]:
    for before, event in history.transitions():
        op = event.step.op
        for view in sorted(before.views.keys() & event.views.keys() - _OF_THE_MODEL):
            if not _replaces(op, view):
                claim = f"{op.op} changed the {_DESCRIBED.get(view, view)}"
                yield from unchanged(before, event, before.views[view], claim, view)


def check_new_slots(history: History, contract: Contract) -> Iterator[Check]:
    """An operation that only reads may make slots, but none that have seen a step."""
    for before, event in history.transitions():
        if event.step.op.passive and not event.step.before.stepped:
            made = [name for name in select(event.state, "slot") if name not in before.state]
            # Another algorithm's momentum may start elsewhere, such as at the weight.
            catalogued = event.step.after.optimizer.algorithm.catalogued
            from_zero = ("/step",) if catalogued else ("/step", "/momentum")
            used = [name for name in made if name.endswith(from_zero) and event.state[name].any()]
            yield _stepped(event, used[0]) if used else None


def _stepped(event: Event, name: str) -> Violation:
    step, summary = event.step.number, f"{event.step.op.op} made {name}, and took a step with it"
    unused = Unlike(event.state[name], "no slot, or one of zeros")
    return Violation("slot", step, summary, Probe(step, name), unused)


_OF_THE_MODEL = {"live", "result", "probe", "settings", "course", "replicas", "rest", "usage"}
_DESCRIBED = {"previous": "model that was in use before", "arrays": "caller's arrays"}


def _replaces(op: ops.Operation | ops.Build, view: str) -> bool:
    if view == "previous":
        return isinstance(op, ops.Copy) or (isinstance(op, ops.Load) and op.into != "live")
    return view == "arrays" and isinstance(op, ops.SetWeights) and op.keep
