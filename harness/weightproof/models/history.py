"""Running a program on a whole model, and reading its leaves after each step."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from weightproof.adapters.source import lines
from weightproof.models import source
from weightproof.models.program import Recipe, Step
from weightproof.program.history import Error
from weightproof.state.leaf import Leaf, State, differing
from weightproof.targets.host import Host
from weightproof.workers.worker import Snippet


class Event(NamedTuple):
    step: Step
    views: Mapping[str, State]
    """`model`, and where a step has them `previous`, `disabled` and the rows that were `kept`."""
    error: Error | None = None
    warnings: Sequence[str] = ()

    @property
    def state(self) -> State:
        return self.views.get("model", {})


History = Sequence[Event]


def run(host: Host, recipe: Recipe, steps: Sequence[Step], folder: str, first: str = "") -> History:
    """It ends at the first error. `first` is source that runs before the steps."""
    ready = host.preparation(quickly=True), f"folder = {folder!r}", *source.definitions(recipe)
    snippets = [Snippet(lines(*ready, first))]
    for step in steps:
        views = ", ".join(f"{name!r}: {read}" for name, read in _views(step, recipe).items())
        snippets.append(Snippet(lines(_before(step), source.of_step(step, recipe)), f"{{{views}}}"))
    return [
        Event(step, _states(reply.value or {}), reply.error, reply.warnings)
        for step, reply in zip(steps, host.carry_out(snippets), strict=False)
    ]


def steady(one: History, again: History) -> History:
    """The first of two runs, without the leaves that are not the same in both."""
    loose = {
        path
        for a, b in zip(one, again, strict=False)
        for view in a.views.keys() & b.views.keys()
        for path in differing(a.views[view], b.views[view])
    }
    return [
        event._replace(
            views={
                name: {path: leaf for path, leaf in state.items() if path not in loose}
                for name, state in event.views.items()
            }
        )
        for event in one
    ]


def _before(step: Step) -> str:
    shapes = "shapes = {leaf['path']: leaf['shape'] for leaf in leaves(model) if leaf['shape']}"
    return shapes if step.action == "resize" else ""


def _views(step: Step, recipe: Recipe) -> dict[str, str]:
    """A prediction comes first, since it may fill caches. Few models can make one in 16 bits."""

    def whole(variable: str) -> str:
        predicts = recipe.forward and not step.after.cast
        return (
            f"output_leaves(observe({variable}, predict)) + " * bool(predicts)
            + f"leaves({variable})"
        )

    views = {"model": whole("model")}
    if step.before.loaded_by and step.action in ("train", "set_weights"):
        views["previous"] = whole("previous")
    if step.action == "resize":
        views["kept"] = "leaves(model, shapes)"
    if step.action == "disable":
        views["disabled"] = "output_leaves(disabled, 'disabled')"
        views["base"] = "output_leaves(base_output(base, forward), 'base_output(base, forward)')"
    return views


def _states(views: Mapping[str, Sequence[dict[str, object]]]) -> dict[str, State]:
    def leaf(row: dict[str, object]) -> Leaf:
        values = (row.get(name, Leaf._field_defaults.get(name)) for name in Leaf._fields)
        return Leaf._make(tuple(v) if isinstance(v, list) else v for v in values)

    return {name: {one.path: one for one in map(leaf, rows)} for name, rows in views.items()}
