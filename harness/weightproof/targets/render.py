"""A program as source: what each step runs, and what is looked at afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from weightproof.adapters.adapter import Adapter
from weightproof.adapters.source import lines, probe
from weightproof.program import operations as ops
from weightproof.program.plan import Setup, Step


@dataclass(frozen=True)
class StepSource:
    step: Step
    source: str
    views: Mapping[str, str]
    """An expression for each view of `history.Event`."""

    @property
    def reads(self) -> dict[str, str]:
        """The views, with the one item in the place of a display such as `{'loss': ...}`."""
        return {
            view: source.partition(": ")[2].removesuffix("}") if source.startswith("{") else source
            for view, source in self.views.items()
        }

    def reading(self, view: str, name: str) -> str:
        """An expression for one value of a view."""
        source = self.reads[view]
        return source if view in ("result", "probe") else f"{source}.get({name!r})"


def processes(adapter: Adapter, steps: Sequence[Step]) -> list[list[StepSource]]:
    """The sources, split where a load asks for other processes. Only files cross such a split."""
    compared = {step.source.step for step in steps if step.source}
    found: list[list[StepSource]] = []
    defined = ""
    for step in steps:
        resized = adapter.ranks(step.before) != adapter.ranks(step.after)
        if isinstance(step.op, ops.Build) or restarts(step) or resized:
            found.append([])
            defined = ""
        source = adapter.render(step)
        builds = adapter.fresh(step) in map(str.strip, source.splitlines())
        if not defined or (builds and not isinstance(step.op, ops.LoadDamaged)):
            wanted = adapter.definitions(Setup(step.after.model, step.after.optimizer))
            imports = "" if defined else _imports(adapter, step.after)
            source, defined = lines(imports, wanted != defined and wanted, source), wanted
        found[-1].append(StepSource(step, source, _views(adapter, step, step.number in compared)))
    for part in found:
        part[-1] = replace(part[-1], source=lines(part[-1].source, adapter.closing))
    return found


def restarts(step: Step) -> bool:
    return getattr(step.op, "into", None) == "process"


def _imports(adapter: Adapter, setup: Setup) -> str:
    kinds = {part.kind for part in [*setup.model.layers, setup.optimizer.algorithm]}
    return lines(*(source for kind, source in adapter.imports.items() if kind in kinds))


def _views(adapter: Adapter, step: Step, saved: bool) -> dict[str, str]:
    op, setup, handle = step.op, step.after, adapter.handle
    views = {"live": f"state({handle})"}
    if result := _result(op):
        views["result"] = f"{{{result!r}: np.array({result})}}"
    if isinstance(op, ops.MonitoredFit):
        views["course"] = "dict(zip(course, map(np.array, course.values())))"
    if isinstance(op, ops.Usage):
        views["usage"] = "seen"
    if saved or isinstance(op, ops.Load | ops.Copy):
        views["probe"] = f"{{'output': infer({handle}, {probe(setup.model)})}}"
    if setup.model.inspected and ("probe" in views or isinstance(op, ops.Build)):
        views["settings"] = f"settings({handle})"
    if setup.model.inspected:
        views["rest"] = f"rest_of_state({handle})"
    if adapter.reads_replicas and setup.model.ranks > 1:
        views["replicas"] = f"replicas({handle})"
    if setup.previous:
        views["previous"] = "state(previous)"
    if setup.arrays:
        views["arrays"] = "flat(arrays)"
    for checkpoint in setup.checkpoints:
        if checkpoint.route.medium == "memory":
            views[f"snapshot {adapter.place(checkpoint)}"] = f"flat({adapter.place(checkpoint)})"
    return views


def _result(op: ops.Operation | ops.Build) -> str:
    match op:
        case ops.Train():
            return "loss"
        case ops.LoadDamaged():
            return "refused"
        case ops.Predict(via="evaluate") | ops.SwapEma(evaluate=True):
            return ""
    return "output" if isinstance(op, ops.Predict | ops.SwapEma) else ""
