"""What a target can do, and what it promises."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from weightproof.program.dialect import Dialect
from weightproof.program.history import OPTIMIZER_COMPONENTS
from weightproof.program.spec import Option, Parallelism, Part

EVERYTHING = OPTIMIZER_COMPONENTS | {"weight", "rng", "trainable"}


@dataclass(frozen=True)
class Route:
    """One way to persist or copy a model.

    `save` and `load` are source, in which `{saved}` stands for the path or the snapshot. A route
    that only copies has just `load`, which replaces `model`.
    """

    name: str
    save: str
    load: str
    medium: Literal["file", "folder", "memory", "copy"] = "file"
    suffix: str = ""
    makes_model: bool = False
    """`load` returns a model of its own, instead of filling one that was built beforehand."""
    drops: Mapping[str, str] = field(default_factory=dict)
    """The components that it does not promise, each with where the framework says so."""
    merges_lora: bool = False
    """The docs say that it stores kernel plus update, and resets the update. Keras's do not."""
    shares_weights: bool = False
    """By design, the copy and the original have the same variables."""
    load_unbuilt: str = ""
    """`load` for an optimizer that has not made its slots yet, if the route allows for one."""
    may_skip_optimizer: str = ""
    """Where the docs leave it free to skip an optimizer that does not fit, given that it warns."""
    not_after: Mapping[str, str] = field(default_factory=dict)
    """The rebindings, of `weight`, `optimizer` and `rate`, that the docs ask to be followed by a
    recompile before saving, each with where they do."""
    copies_references: bool = False
    """It copies objects as they are, so an optimizer that held a replaced weight still does."""
    parallelisms: tuple[Parallelism, ...] = ()
    """The layouts that it saves from and loads into, if not all."""

    def serves(self, layout: Parallelism) -> bool:
        return layout in (self.parallelisms or [layout])

    def keeps(self, component: str) -> bool:
        return component in EVERYTHING and component not in self.drops


@dataclass(frozen=True)
class CatalogueEntry:
    """A class in the framework's catalogue, with the options that can be varied."""

    part: Part
    options: Mapping[str, Option]
    weighted: bool = True
    further: Mapping[str, Option] = field(default_factory=dict)
    """Options whose values are bolder guesses. Only the sweep tries them."""
    choices: Sequence[tuple[str, Option]] = ()
    """For the options that take one of several words, those that `further` does not have."""


@dataclass(frozen=True)
class UsageEntry:
    """A function of the runtime that `operations.Usage` can run."""

    parameters: tuple[str, ...]
    names: frozenset[str]
    """The attributes and keywords that it mentions, which say what it is about."""


@dataclass(frozen=True)
class Catalogue:
    layers: Sequence[CatalogueEntry] = ()
    algorithms: Sequence[CatalogueEntry] = ()
    schedules: Sequence[CatalogueEntry] = ()
    left_out: Sequence[str] = ()
    """The classes that could not be generated, each with the reason."""


@dataclass(frozen=True)
class Guard:
    """An error by which the framework stops a valid program on purpose."""

    headline: str
    """How the error's type and message start, as in `ValueError: Tried to`."""
    source: str
    """Where the framework says so."""
    only_if_diverged: bool = False
    """It is no excuse while the weights are of an ordinary size."""


@dataclass(frozen=True)
class Sharding:
    """How a target lays a model out on several processes or devices."""

    parallelisms: tuple[Parallelism, ...] = ("data",)
    share: float = 1.0
    """The share of programs that are laid out. At 1, the target also reports its replicas."""
    ranks: tuple[int, ...] = (1, 2, 3, 4)
    """Some frameworks need a number of ranks that divides the batch."""
    regrouping: tuple[Parallelism, ...] = ()
    """The layouts that group their gradients anew after a wrapper's first step. On more than two
    ranks that changes the order of a sum, and so its last bit."""

    @property
    def words(self) -> frozenset[str]:
        layouts = (f"{at}.layout={name}" for at in ("model", "load") for name in self.parallelisms)
        return frozenset({"model.ranks", "load.ranks", *layouts} - {"model.layout=data"})


Layout = Sequence[Sequence[str]]
"""Groups of roles in positional order. A group runs through all weights before the next starts."""


@dataclass(frozen=True)
class Contract:
    dialect: Dialect
    words: frozenset[str]
    """The choices that programs can make on this target, as `program.words` spells them."""
    routes: Sequence[Route]
    """The first is the main route."""
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    """By algorithm. Roles that an optimizer's options switch off are simply absent."""
    conflicts: Sequence[tuple[str, str]] = ()
    """Pairs of words that the framework says do not go together."""
    hazards: Mapping[str, str] = field(default_factory=dict)
    """By word, where the framework's docs warn of what it leads to."""
    catalogue: Catalogue = Catalogue()
    traced_apart: frozenset[str] = frozenset()
    """The modes in which `fit` and single steps are traced apart, and may round differently."""
    sets_extras: bool = True
    """Setting the optimizer's state also sets accumulated gradients and averages."""
    guards: Sequence[Guard] = ()
    sweep_words: frozenset[str] = frozenset()
    """The choices that only the sweep makes. A target without any has at most a short sweep."""
    published: Literal["", "keras", "torch"] = ""
    """Whose docs give the rules of the catalogue's optimizers and schedules."""
    sharding: Sharding | None = None
    usages: Mapping[str, UsageEntry] = field(default_factory=dict)
    """By name. Only the sweep runs them."""

    @property
    def has_replicas(self) -> bool:
        return self.sharding is not None and self.sharding.share == 1

    def route(self, name: str | None) -> Route | None:
        return next((route for route in self.routes if name in (None, route.name)), None)

    @property
    def vocabulary(self) -> frozenset[str]:
        routes = {f"route={route.name}" for route in self.routes}
        copies = {"copy" for route in self.routes if route.medium == "copy"}
        catalogued = {"layer.catalogued"} if self.catalogue.layers else set()
        return self.words | routes | copies | catalogued
