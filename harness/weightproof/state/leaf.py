"""What is found in a run: a leaf for each array or plain value, and the objects that own them."""

import base64
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

LeafKind = Literal[
    "weight",  # A model's parameter or buffer.
    "average",  # An array of an object that averages weights.
    "slot",  # What an optimizer keeps for one parameter.
    "gradient",
    "array",  # Any other array.
    "random",
    "counter",  # A whole number.
    "number",
    "setting",  # An option of an optimizer's group.
    "trainable",  # Whether a weight is meant to be trained.
    "value",  # A text, a flag, or a list of such.
    "length",  # The length of the container that the leaf is `about`.
    "memory",  # The array that the leaf is `about` shares its memory with another.
    "updates",  # An optimizer updates the parameter that the leaf is `about`.
    "schedules",  # A scheduler sets the rate of the optimizer that the leaf is `about`.
    "position",  # An output that says where in its data a step is, such as its batch.
    "end",  # The output which says that training is over.
    "product",  # A file that the run leaves.
]

Role = Literal["declared", "held", "incidental"]
"""Who vouches for a leaf.

- declared: a framework, a `state_dict` or a reader says that it is state.
- held: the run merely holds it. What it does in an uninterrupted run tells whether it is state.
- incidental: a lone number, a flag or a library's insides. It counts only through its effects.
"""

OwnerKind = Literal[
    "model",
    "average",
    "optimizer",
    "scheduler",
    "callback",
    "generator",
    "loader",
    "saver",
    "object",
]


class Leaf(NamedTuple):
    """One array or plain value, as a fingerprint whose size does not depend on the model's."""

    path: str
    """Its name for a reader, such as `optimizer.exp_avg[model.0.weight]`. It is never parsed."""
    component: str
    """What it is lost or restored together with. A finding is about one component."""
    kind: LeafKind
    role: Role
    value: str
    """The digest of an array; otherwise the value as a person would write it."""
    dtype: str = ""
    shape: tuple[int, ...] = ()
    """Empty for anything but an array with dimensions."""
    sample: str = ""
    """Some evenly spaced elements, to say how large a difference is."""
    excerpt: str = ""
    """A few adjacent bytes, in hexadecimal. A file that holds the array holds them."""
    variable: str = ""
    """The variable of the script, or the member of the run, through which it was reached."""
    access: str = ""
    """The Python expression for the value that makes up its component."""
    owner: str = ""
    """The path of the nearest `Owner` that holds it."""
    aliases: tuple[str, ...] = ()
    """The paths under which the same memory was found before."""
    about: str = ""
    """The path of what it says something of, such as a slot's parameter."""
    rank: int | None = None
    """`None` unless the command has several ranks."""
    blank: bool = False
    """It is as good as absent, like an optimizer slot that holds only zeros."""
    version: int = 0
    """How often it has been written to in place, if its library counts that."""
    writable: bool = False
    """An experiment can change it, to find out what depends on it."""

    @property
    def layout(self) -> str:
        return f"{self.dtype}{list(self.shape)}" if self.shape else ""

    @property
    def numbers(self) -> NDArray[np.float64]:
        """The sample, or the value if that is a number."""
        if self.shape or self.kind == "random":
            return np.frombuffer(base64.b64decode(self.sample), "<f8")
        try:
            return np.array([float(self.value)])
        except ValueError:
            return np.empty(0)

    @property
    def holder(self) -> str:
        """The object that holds it, or its component if no library knows that object."""
        return self.owner or self.component

    @property
    def key(self) -> str:
        """Its name among the leaves of all ranks."""
        return self.path if self.rank is None else f"{self.path} on rank {self.rank}"


class Owner(NamedTuple):
    """An object that holds state, such as a model or an optimizer."""

    kind: OwnerKind
    type: str
    """The name of its class."""
    library: str = ""
    """The library whose reader knows it, if any."""
    access: str = ""


State = dict[str, Leaf]
"""By `Leaf.key`."""


def same(one: Leaf | None, other: Leaf | None) -> bool:
    if one is None or other is None:
        return all(leaf is None or leaf.blank for leaf in (one, other))
    return (one.value, one.dtype, one.shape) == (other.value, other.dtype, other.shape)


def differing(got: State, expected: State) -> list[str]:
    return [key for key in {**expected, **got} if not same(got.get(key), expected.get(key))]
