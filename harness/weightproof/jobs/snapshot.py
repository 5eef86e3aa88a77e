"""The state of a run at one moment, as fingerprints: its size does not depend on the model's."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

ENDED = "loop_ended"
"""The output that stands for the end of a loop."""

Role = Literal["training", "array", "random", "other"]
"""How much a difference means by itself, before it has changed any step.

- training: declared as state by a framework, a `state_dict` or a reader. It counts if it lasts.
- array: an array that the run merely holds. It counts if it lasts and training updates it.
- random: a generator's state. It counts if it lasts and anything depends on what is drawn.
- other: counters, flags, pending gradients, bookkeeping. It counts only through its effects.
"""


class Leaf(NamedTuple):
    """One array or plain value."""

    component: str
    role: Role
    value: str
    """The digest of an array; otherwise the value as a person would write it."""
    layout: str = ""
    """An array's dtype and shape. Empty for a plain value."""
    sample: str = ""
    """Some evenly spaced elements, to say how large a difference is."""
    blank: bool = False
    """It is as good as absent, like an optimizer slot that holds only zeros."""
    spoilable: bool = False
    """The worker can overwrite it, to find out what depends on it."""

    @property
    def numbers(self) -> NDArray[np.float64]:
        """The sample, or the value if that is a number."""
        if self.layout:
            return np.frombuffer(base64.b64decode(self.sample), "<f8")
        try:
            return np.array([float(self.value)])
        except ValueError:
            return np.empty(0)


State = dict[str, Leaf]
"""By path, such as `optimizer.exp_avg[model.0.weight]`."""


@dataclass
class Snapshot:
    state: State | None = None
    """`None` if it was not read at this moment."""
    output: State = field(default_factory=dict)
    """What the step or action returned."""
    kinds: dict[str, str] = field(default_factory=dict)
    """What each component is, such as `scheduler StepLR`."""
    unread: dict[str, str] = field(default_factory=dict)
    """Paths that could not be read, and why."""
    ignored: list[str] = field(default_factory=list)
    """The patterns of `ignore` that matched something."""
    checkpointed: bool = True
    """Whether a save now would stand for this moment. A `Loop` decides that for itself."""

    @classmethod
    def from_wire(cls, data: dict[str, Any]) -> Snapshot:
        snapshot = cls(**data)
        for leaves in (snapshot.state or {}, snapshot.output):
            leaves.update({path: Leaf(*row) for path, row in leaves.items()})
        return snapshot


def same(got: Leaf | None, expected: Leaf | None) -> bool:
    if got is None or expected is None:
        return all(leaf is None or leaf.blank for leaf in (got, expected))
    return (got.value, got.layout) == (expected.value, expected.layout)


def differing(got: State, expected: State) -> list[str]:
    return [path for path in {**expected, **got} if not same(got.get(path), expected.get(path))]
