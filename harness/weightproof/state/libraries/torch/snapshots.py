"""A `state_dict` holds the model's own tensors, so one that is kept follows the training."""

import sys
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from weightproof.state import variables
from weightproof.state.libraries.torch.facts import around
from weightproof.state.support import Announcer


def observe(torch: Any, steps: Announcer) -> None:
    snapshots = _Snapshots(torch, steps)
    around(torch.nn.Module, "state_dict", snapshots.take)
    around(torch.nn.Module, "load_state_dict", snapshots.load)
    around(torch, "save", snapshots.save)
    hooks = sys.modules["torch.optim.optimizer"]
    hooks.register_optimizer_step_post_hook(snapshots.count_update)


class _Snapshot(NamedTuple):
    tensor: "weakref.ref[Any]"
    """The entry for one weight that is trained."""
    model: "weakref.ref[Any]"
    version: int
    updates: int
    place: str
    was_saved_at_once: bool = False

    def __str__(self) -> str:
        return f"at {self.place} after {self.updates} update{'' if self.updates == 1 else 's'}"


class _Snapshots:
    def __init__(self, torch: Any, steps: Announcer) -> None:
        self._torch, self._steps = torch, steps
        self._taken: dict[int, _Snapshot] = {}
        """By the id of the tensor."""
        self._updates = self._depth = 0
        self._updated: dict[int, int] = {}
        """The version that the last update has left each of those tensors at."""

    def take(self, proceed: Callable[[], Any], model: Any, *_: Any) -> Any:
        self._depth += 1
        try:
            state = proceed()
        finally:
            self._depth -= 1
        weights = () if self._depth else model.named_parameters()
        tensor: Any = next((state[n] for n, w in weights if w.requires_grad and n in state), None)
        if type(tensor) is self._torch.Tensor and not tensor.is_inference():
            for frame in variables.running()[:1]:
                place = variables.place_of(frame.f_code, frame.f_lineno)
                gone = weakref.ref(tensor, partial(self._taken.pop, id(tensor)))
                found = gone, weakref.ref(model), tensor._version, self._updates, place
                self._taken[id(tensor)] = _Snapshot(*found)
        return state

    def count_update(self, *_: Any) -> None:
        if not self._torch.compiler.is_compiling():
            self._updates += 1
            tensors = (snapshot.tensor() for snapshot in list(self._taken.values()))
            self._updated = {id(one): one._version for one in tensors if one is not None}

    def load(self, proceed: Callable[[], Any], model: Any, state: Any, *_: Any) -> Any:
        for snapshot in self._outdated(state):
            if snapshot.model() is model:
                self._steps.note("loaded late", lambda: [model], str(snapshot))
        return proceed()

    def save(self, proceed: Callable[[], Any], state: Any, *_: Any) -> Any:
        for snapshot in self._outdated(state):
            if snapshot.updates and not snapshot.was_saved_at_once:
                self._steps.note("saved late", [snapshot.model()].copy, str(snapshot))
        for value in _values(state):
            if (taken := self._taken.get(id(value))) and value._version == taken.version:
                self._taken[id(value)] = taken._replace(was_saved_at_once=True)
        return proceed()

    def _outdated(self, state: Any) -> list[_Snapshot]:
        """Those in `state` that an update has changed, and nothing else since."""
        return [
            snapshot
            for value in _values(state)
            if (snapshot := self._taken.get(id(value)))
            if snapshot.version != value._version == self._updated.get(id(value))
        ]


def _values(state: Any, depth: int = 3) -> list[Any]:
    if depth and isinstance(state, Mapping | list | tuple):
        parts = state.values() if isinstance(state, Mapping) else state
        return [value for part in parts for value in _values(part, depth - 1)]
    return [state]
