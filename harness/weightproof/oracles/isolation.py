"""An operation changes only what it names: no other model, snapshot, array or part of the state."""

from collections.abc import Iterator

from weightproof.oracles import expectations
from weightproof.oracles.violation import Check, unchanged
from weightproof.program import operations as ops
from weightproof.program.contract import Contract
from weightproof.program.history import PER_WEIGHT_COMPONENTS, Event, History, select

NAME = "isolation"
NEEDS = ("predict", "save", "set_weights")


def check(history: History, contract: Contract) -> Iterator[Check]:
    for before, event in history.transitions():
        op = event.step.op
        yield from unchanged(before, event, _unnamed(before, event), f"changed by {op.op}")
        for view in sorted(before.views.keys() & event.views.keys() - {"live", "result", "probe"}):
            if not _replaces(op, view):
                claim = f"{op.op} changed the {_SPOKEN.get(view, view)}"
                yield from unchanged(before, event, before.views[view], claim, view)


_SPOKEN = {"previous": "model that was in use before", "arrays": "caller's arrays"}


def _replaces(op: ops.Operation | ops.Build, view: str) -> bool:
    if view == "previous":
        return isinstance(op, ops.Copy) or (isinstance(op, ops.Load) and op.into != "live")
    return view == "arrays" and isinstance(op, ops.SetWeights) and op.keep


def _unnamed(before: Event, event: Event) -> list[str]:
    """What the model in use had before, and the operation has no business changing."""
    state = before.state
    match op := event.step.op:
        case ops.SwapEma():  # ema-persistence looks at these
            named = select(state, "weight", "ema")
        case _ if isinstance(op, (*ops.PASSIVE, ops.BuildOptimizer)):
            named = {}
        case ops.SetWeights(scope="model") | ops.FinalizeEma():
            named = select(state, "weight")
        case ops.SetWeights(scope="optimizer"):
            named = select(state, *PER_WEIGHT_COMPONENTS)
        case ops.SetWeights() | ops.Assign():
            named = expectations.of_layer(state, op.layer)
        case ops.SetRate():
            named = select(state, "rate")
        case ops.Recompile() | ops.Freeze() | ops.Thaw() | ops.RebindOptimizer():
            return list(select(state, "weight", "rng"))
        case _:
            return []
    return [name for name in state if name not in named and not name.startswith("structure/")]
