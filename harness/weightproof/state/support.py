"""What weightproof can know of a library. Each module in `libraries/` fills in one `Support`.

A module there has the name of the package that it supports. Nothing here imports NumPy, since a
script may still set the variables that NumPy reads as it is imported.
"""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from weightproof.state.leaf import Leaf, Owner
    from weightproof.state.walk import Place, Walk

SUPPORTED = frozenset(
    module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("libraries"))])
)
STATELESS = frozenset(
    {
        *("_abc", "_contextvars", "_io", "_thread", "_weakref", "asyncio", "concurrent"),
        *("contextlib", "logging", "multiprocessing", "queue", "socket", "tempfile", "threading"),
        *("typing", "weakref", "matplotlib", "rich", "tensorboard", "tqdm", "wandb", "weightproof"),
    }
)
"""Packages whose objects hold no training state."""
_KNOWN = SUPPORTED | STATELESS | sys.stdlib_module_names | {"chex", "numpy", "orbax"}


FactKind = Literal[
    "called",  # A model was called with gradients on, from outside any other or as a DDP wrapper.
    "evaluated",  # A weight was used without gradients. The value is its sample then.
    "updated",  # An optimizer has stepped. The value is then the sample of one of its weights.
    "touched",  # That weight has been written to between the update and the next call.
    "gradient",  # These weights have had a gradient.
    "replaced",  # These weights have taken the place of some that an optimizer holds.
    "cut off",  # These weights were used in a reentrant checkpoint that no gradient enters.
    "initial statistics",  # This layer has normalised with a mean of 0 and a variance of 1.
    "untied",  # A conversion has made these two weights out of one.
    "made twice",  # A layer has made these two variables under one name.
    "traced with",  # A traced step has used these variables. The value tells the trace.
    "saved late",  # This model's state_dict was saved after more training. The value says whence.
    "loaded late",  # It was loaded back into the model, whose own memory it is.
    "eval mode",  # This model was run in eval mode.
    "training mode",  # It was run for inference, and its mode never set. The value says what acts.
    "missing keys",  # A load that was not strict has passed over the keys in the value.
]


class Announcer(Protocol):
    """What a library's hooks tell about the steps of a process."""

    is_open: bool
    """Whether a step has begun and not yet ended."""
    takes_notes: bool
    evaluates: bool
    """This process does not train. It is the first calls of its models that are to be read."""

    def may_begin(
        self, called: Mapping[str, Any] | None = None, arguments: Mapping[str, Any] | None = None
    ) -> None:
        """Read the state now. What is `called` belongs to it even if no variable leads there."""

    def has_begun(self, trained: Container[str] | None = None) -> None:
        """Of the `arguments`, those that are `trained` are state, and the others are the batch."""

    def never_began(self) -> None: ...

    def has_returned(self, arguments: Mapping[str, Any]) -> None:
        """A step that changes nothing in place has ended, with these in place of its arguments."""

    def output(self, **values: Any) -> None:
        """Add to what the step is compared by."""

    def note(self, kind: FactKind, about: Callable[[], Sequence[object]], value: str = "") -> None:
        """Record something that no reading shows. `about` is asked as the next step begins."""

    def infer(self, called: Mapping[str, Any], arguments: Mapping[str, Any] | None = None) -> None:
        """A model is about to be run in a process that `evaluates`."""

    def after_import(self, module: str, then: Callable[[Any], None]) -> None: ...


class Arrays(NamedTuple):
    """How a library's arrays are read."""

    is_array: Callable[[object], bool]
    on_host: Callable[[Any, int], tuple[NDArray[Any], str]]
    """Every n-th element, without a copy where possible, and the name of the dtype."""
    disturbed: Callable[[Any], Any]
    """Other values of the same dtype and shape: in the same array, if that can be changed."""
    address: Callable[[Any], int] = id
    version: Callable[[Any], int] = lambda value: 0


class Lost(NamedTuple):
    """What a remedy is written for."""

    leaves: list[Leaf]
    """Those of one component, the clearest first."""
    owner: Owner | None
    lines: Callable[[str, str], str]
    """The advice to save an expression, and to load it with a statement in which it is `saved`."""


@dataclass(frozen=True)
class Support:
    read: Callable[[Walk, Any, Place], bool] = lambda walk, value, place: False
    """Is offered each object of the library's classes, and says whether it has read it."""
    arrays: Arrays | None = None
    generators: Callable[[], Mapping[str, Any]] = dict
    """Its global random generators, by name."""
    seed: Callable[[int], object] = lambda seed: None
    observe: Callable[[Any, Announcer], None] = lambda module, steps: None
    """Is given the package once it is imported, to install the hooks that announce steps."""
    trainer: Callable[[FrameType], tuple[dict[str, Any], dict[str, Any]] | None] = lambda _: None
    """If this frame of the library runs a training: what it trains with, and its callbacks."""
    remedy: Callable[[Lost], str | None] = lambda lost: None
    position: str = ""
    """The advice for a restart under its trainer that is at the wrong place in the data."""


@cache
def support_for(package: str) -> Support:
    if package not in SUPPORTED:
        return Support()
    found: Support = importlib.import_module(f"{__package__}.libraries.{package}").SUPPORT
    return found


def imported() -> list[Support]:
    return [support_for(package) for package in sorted(SUPPORTED) if sys.modules.get(package)]


def of_value(value: object) -> tuple[Support, ...]:
    """The libraries of its class and of that class's bases, the most specific first."""
    kind: Any = type(value)
    return _of_class(kind)


@cache
def _of_class(kind: Any) -> tuple[Support, ...]:
    packages = dict.fromkeys(package_of(base) for base in kind.__mro__)
    return tuple(support_for(package) for package in packages if package in SUPPORTED)


def package_of(defined: object) -> str:
    """The top-level package of a class, a function, a module or a frame."""
    if isinstance(defined, FrameType):
        name = defined.f_globals.get("__name__")
    else:
        name = getattr(defined, "__name__" if isinstance(defined, ModuleType) else "__module__", "")
    return str(name).partition(".")[0]


def is_known(defined: object) -> bool:
    """Whether it is part of Python or of a library of which we know what its state is.

    All other code is read alike, whether it is the user's script or an installed package.
    """
    return package_of(defined) in _KNOWN


def is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance`, for classes of a package that may never have been imported."""
    return sys.modules.get(module) is not None and isinstance(value, _classes(module, names))


@cache
def _classes(module: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    """A name may be dotted, since `tf.train` and its like are attributes and not modules."""
    home: Any = sys.modules[module]
    return tuple(reduce(lambda at, n: getattr(at, n, ()), name.split("."), home) for name in names)


def frames() -> Iterator[FrameType]:
    """The callers, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def calling_trainer() -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The library whose trainer the caller runs under, what that trains with, and its callbacks."""
    for frame in frames():
        if found := support_for(package := package_of(frame)).trainer(frame):
            return package, *found
    return "", {}, {}


def by_class(objects: list[Any]) -> dict[str, Any]:
    """Names for a trainer's callbacks."""
    found: dict[str, Any] = {}
    for one in (one for one in objects if package_of(type(one)) != "weightproof"):
        name = type(one).__name__
        found[name if name not in found else f"{name}{len(found)}"] = one
    return found
