"""The traversal that readers share: naming, ignoring, limits, and what could not be read."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from weightproof.state import arrays
from weightproof.state.arrays import Fingerprint
from weightproof.state.leaf import Leaf, LeafKind, Owner, OwnerKind, Role, State

MAX_DEPTH = 14
MAX_VISITS = 200_000
SAMPLED = 1 << 16
"""How many elements are read of a larger array that may well be a data set."""

Writer = Callable[[Any], object]


class Place(NamedTuple):
    """Where in the run a value was found."""

    path: str
    component: str
    role: Role
    """The strongest role that plain values and arrays found here can have."""
    variable: str = ""
    access: str = ""
    """The Python expression for the value here."""
    whole: str = ""
    """The expression for the value that makes up the component, if that is another."""
    owner: str = ""
    about: str = ""
    kind: LeafKind = "array"
    """What the arrays are that are found here."""
    thorough: bool = True
    """Whether large arrays are read whole although nothing declares them to be state."""
    sealed: bool = False
    """What lies below belongs to the same component."""
    depth: int = 0
    top: bool = False

    def child(self, key: object, *, attribute: bool = False) -> Place:
        """The run's members are components, and so are the public attributes of its members."""
        name = str(key)
        path = name if self.top and name.isidentifier() else f"{self.path}.{name}"
        splits = not self.sealed and (self.top or (attribute and not name.startswith("_")))
        return self._replace(
            path=path,
            component=path if splits else self.component,
            variable=path if self.top else self.variable,
            access=f"{self.access}.{name}" if attribute else f"{self.access}[{key!r}]",
            whole="" if splits else self.whole or self.access,
            sealed=not self.top,
            depth=self.depth + 1,
            top=False,
        )

    def owning(self, role: Role, part: str = "", kind: LeafKind | None = None) -> Place:
        """The object here as a component of its own, or as one part of it."""
        component = f"{self.path}.{part}" if part else self.path
        kind = kind or self.kind
        return self._replace(
            component=component, role=role, kind=kind, whole="", sealed=True, top=False
        )

    def at(self, path: str) -> Place:
        return self._replace(path=path)

    def being(self, role: Role) -> Place:
        return self._replace(role=role)


class Turn(IntEnum):
    """The order of reading. What is met first gives its name to all that it holds."""

    OBJECTS = 0
    UNFAMILIAR_OBJECTS = 1
    OBJECTS_WITHOUT_A_NAME = 2
    PARAMETERS = 3
    SLOTS = 4
    ARRAYS = 5


class Walk:
    """Breadth first and in a fixed order, so that an object has the same name in every run."""

    def __init__(
        self,
        read: Callable[[Walk, Any, Place], bool],
        ignore: Sequence[str],
        readers: Mapping[type, Callable[[Any], Any]],
        familiar: Container[str] | None = None,
        *,
        private: bool = True,
    ) -> None:
        """`familiar` paths have named objects before, and keep them whatever else refers to them.

        Without that, a loop variable that only one run has bound yet would rename its object.
        """
        self.state: State = {}
        self.owners: dict[str, Owner] = {}
        self.unread: dict[str, str] = {}
        self.ignored: set[str] = set()
        self.paths: dict[int, str] = {}
        """The path that has named each object, by its `id`."""
        self.writers: dict[str, Writer] = {}
        """Each gives a leaf the `Leaf.value` that another run had, or for "" any other value."""
        self.assigners: dict[str, Writer] = {}
        """By path, what puts another array in the place of one that is yet to be read."""
        self.names: dict[Hashable, str] = {}
        """The paths of parameters, by `id`, so that slots can be named after them."""
        self.private = private
        """Whether attributes that start with an underscore are read."""
        self._read_any, self._ignore, self._readers = read, ignore, readers
        self._familiar = familiar
        self._memory: dict[int, tuple[str, object]] = {}
        self._seen: dict[int, object] = {}  # Holding the objects keeps their ids from being reused.
        self._visits = 0
        self._queues = [deque[tuple[Place, Callable[[], object]]]() for _ in Turn]

    def visit(self, value: Any, place: Place, assign: Writer | None = None) -> None:
        """`assign` puts another value in the place of this one."""
        if self._ignores(place):
            self.claim(value)
        elif arrays.is_scalar(value):
            writer = assign and (lambda text: assign(arrays.from_literal(text)))
            declared = place.role == "declared" and not isinstance(value, str | bytes)
            here = place if declared else place.being("incidental")
            self.add(here, arrays.of_text(arrays.literal(value)), _kind_of(value, place), writer)
        else:
            if assign and arrays.is_array(value):
                self.assigners[place.path] = assign
            is_new = self._familiar is not None and place.path not in self._familiar
            turn = Turn.UNFAMILIAR_OBJECTS if is_new else Turn.OBJECTS
            self.later(turn, place, partial(self._read, value, place))

    def later(self, turn: Turn, place: Place, read: Callable[[], object]) -> None:
        self._queues[turn].append((place, read))

    def claim(self, value: object) -> bool:
        """Whether this is the first time that the object is met."""
        first = id(value) not in self._seen
        self._seen[id(value)] = value
        return first

    def add(
        self,
        place: Place,
        fingerprint: Fingerprint,
        kind: LeafKind = "value",
        writer: Writer | None = None,
        **more: Any,
    ) -> None:
        if place.path in self.state or self._ignores(
            place, more.get("about", "") if kind in ("length", "memory") else ""
        ):
            return
        where = place.variable, place.whole or place.access, place.owner
        self.state[place.path] = Leaf(
            *(place.path, place.component, kind, place.role, *fingerprint, *where),
            writable=writer is not None,
            **more,
        )
        if writer:
            self.writers[place.path] = writer

    def add_array(self, place: Place, value: Any, writer: Writer | None = None) -> None:
        if not self._ignores(place):
            self._attempt(place, partial(self._add_array, place, value, writer))

    def add_link(self, place: Place, path: str, other: str) -> None:
        """A checkpoint of two things that share their memory may bring back two copies."""
        here = place.at(f"memory({path})").being("incidental")
        self.add(here, Fingerprint(other), "memory", about=path)

    def own(self, place: Place, kind: OwnerKind, value: object, library: str = "") -> Place:
        """Say what the object at this place is. Returns the place for what it holds."""
        self.owners[place.path] = Owner(kind, type(value).__name__, library, place.access)
        return place._replace(owner=place.path)

    def finish(self) -> Walk:
        while queue := next(filter(None, self._queues), None):
            self._attempt(*queue.popleft())
        self._seen.clear()
        self._memory.clear()
        return self

    def _add_array(self, place: Place, value: Any, writer: Writer | None) -> None:
        reader, size = arrays.reader_of(value), math.prod(value.shape)
        assert reader
        whole = size <= SAMPLED or place.role == "declared" or place.thorough
        array, dtype = reader.on_host(value, 1 if whole else size // SAMPLED | 1)
        fingerprint = arrays.of_array(array, dtype, tuple(array.shape if whole else value.shape))
        assign = self.assigners.get(place.path)

        def write(text: str) -> None:
            other = arrays.like(value, text) if text else reader.disturbed(value)
            if assign and other is not value:
                assign(other)

        address = (
            reader.address(value) if self.private and (size > 1 or reader.address is not id) else 0
        )
        first, _ = self._memory.setdefault(address, (place.path, value))
        aliases = (first,) if address and first != place.path else ()
        kind = place.kind if array.ndim or place.kind != "array" else _kind_of(array[()], place)
        # Slots are created lazily, as zeros. The first test spares most of the work.
        blank = kind == "slot" and not (array.flat[: arrays.SAMPLE].any() or array.any())
        writer = writer or (write if assign or array.ndim or place.role == "declared" else None)
        version = 0 if aliases else reader.version(value)
        self.add(
            place,
            fingerprint,
            kind,
            writer,
            aliases=aliases,
            blank=blank,
            about=place.about,
            version=version,
        )
        if aliases and reader.address is not id and size > 1:
            self.add_link(place, place.path, first)

    def _attempt(self, place: Place, read: Callable[[], object]) -> None:
        try:
            read()
        except Exception as error:
            cause = " ".join(str(error).split())[:120]
            self.unread[place.path] = f"reading it raised {type(error).__name__}: {cause}"

    def _read(self, value: Any, place: Place) -> None:
        self._visits += 1
        if place.depth > MAX_DEPTH or self._visits > MAX_VISITS:
            self.unread[place.component] = "it is too deep or too large to be read whole"
            return
        # Pytrees share their parts freely, and a checkpoint need not keep the sharing.
        pytree = isinstance(value, tuple) or (type(value) in (dict, list) and 0 < place.depth <= 2)
        if self.claim(value):
            self.paths[id(value)] = place.path
        elif not (pytree or arrays.is_array(value)):
            return
        for kind, reader in self._readers.items():
            if isinstance(value, kind):
                self.visit(reader(value), self.own(place, "object", value).owning("declared"))
                return
        if not self._read_any(self, value, place):
            self.unread[place.path] = f"there is no reader for {type(value).__name__}"

    def _ignores(self, place: Place, about: str = "") -> bool:
        path = about or place.path
        for pattern in () if place.top else self._ignore:
            names = (path, f"{path}.", place.component)
            if any(name == pattern or fnmatchcase(name, pattern) for name in names):
                self.ignored.add(pattern)
                return True
        return False


def _kind_of(scalar: object, place: Place) -> LeafKind:
    if place.kind in ("setting", "trainable", "position"):
        return place.kind
    if isinstance(scalar, float | np.floating):
        return "number"
    return (
        "counter"
        if isinstance(scalar, int | np.integer) and scalar is not bool(scalar)
        else "value"
    )
