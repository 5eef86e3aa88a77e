"""A program for a whole model, and what each of its steps leaves behind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from weightproof.results.records import Record

# These end up in source code, so none of them may be free text.
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,95}$")]
Scalar = bool | int | Annotated[str, Field(pattern=r"^[\w-]{1,48}$")]
Value = Scalar | list[Scalar]

FIRST_ADAPTER = "default"
MOST_ADAPTERS = 3


class Operation(Record):
    op: Literal[
        "set_weights",
        "train",
        "reload",
        "freeze",
        "cast",
        "resize",
        "tie",
        "untie",
        "add",
        "switch",
        "disable",
        "delete",
        "merge",
        "unmerge",
        "unload",
    ]
    name: Name | None = None
    """The route of a reload, or the adapter that is added, switched to or deleted."""

    def __str__(self) -> str:
        return f"{self.op}({self.name})" if self.name else self.op


def operations(text: str) -> tuple[Operation, ...]:
    """From a text such as `train reload:sharded`."""
    parts = (word.partition(":") for word in text.split())
    return tuple(Operation.model_validate({"op": op, "name": n or None}) for op, _, n in parts)


class ModelProgram(Record):
    model: Name
    """A class of transformers, a config class of PEFT, or the name of what the user has given."""
    options: dict[Name, Value] = Field(default_factory=dict)
    operations: tuple[Operation, ...] = ()

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    @property
    def setup(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return f"{self.model}({options})" if options else self.model


class Recipe(Record):
    """The source with which one model is built and used, as the worker has found it to work."""

    definitions: str = ""
    build: str
    """The body of `build(seed)`."""
    forward: str
    """An expression over `model`. It is empty if no batch was found that the model takes."""
    operations: dict[str, str]
    routes: dict[str, list[str]]
    """What saves, what loads, and what loads each further adapter."""
    assertion: str
    """How a script compares two arrays. It has a place for the tolerance."""
    handing_over: str = ""
    taking_over: str = ""
    """In an upgrade, what each side runs so that both have the same base model."""
    kind: str = ""
    """The model's type."""
    choices: dict[str, list[Value]] = Field(default_factory=dict)
    """For each option, the values other than its default."""
    modules: tuple[str, ...] = ()
    """The names of the base model's modules, which are awkward names for an adapter."""
    saves_for_inference: bool = False
    """A save is documented to give the same output, but not to hold the adapter's weights."""
    constrains_weights: bool = False
    """Each prediction clips or projects the weights in place, and so rounds them anew."""
    is_own: bool = False
    """It is a user's, and may hold state that nothing saves."""


@dataclass(frozen=True)
class Setup:
    """What the operations so far have made of the model."""

    adapters: tuple[str, ...] = ()
    active: str = ""
    versions: Mapping[str, int] = field(default_factory=dict)
    """For each adapter, or for "" without any, the step that last changed what it computes."""
    merged: bool = False
    rounded: bool = False
    """A merge has been made, so the base's weights are no longer exact."""
    unloaded: bool = False
    cast: bool = False
    untied: bool = False
    frozen: bool = False
    resized: bool = False
    loaded_by: str = ""
    """The route of the load in the last step, if there was one."""

    @classmethod
    def at_first(cls, recipe: Recipe) -> "Setup":
        return cls((FIRST_ADAPTER,), FIRST_ADAPTER) if "add" in recipe.operations else cls()

    @property
    def meaning(self) -> tuple[str, int]:
        """Two models with the same meaning give the same output."""
        return self.active, self.versions.get(self.active, 0)

    def after(self, operation: Operation, number: int) -> "Setup | None":
        """`None` if the operation cannot be carried out now."""
        name, plain = operation.name or "", replace(self, loaded_by="")
        changed = replace(plain, versions={**self.versions, self.active: number})
        match operation.op:
            case _ if self.unloaded:
                return None
            case "set_weights" | "train" if not (self.merged or self.cast):
                return changed
            case "reload":
                return replace(self, loaded_by=name, merged=self.merged and name != "adapter")
            case "freeze" if not self.frozen:
                return replace(plain, frozen=True)
            case "cast" if not self.cast:
                return replace(changed, cast=True)
            case "resize" if not self.resized:
                return replace(changed, resized=True)
            case "untie" if not self.untied:
                return replace(plain, untied=True)
            case "tie" if self.untied:
                return replace(changed, untied=False)
            case "add" if name not in self.adapters and len(self.adapters) < MOST_ADAPTERS:
                versions = {**self.versions, name: number}
                return replace(plain, adapters=(*self.adapters, name), versions=versions)
            # PEFT undoes a merge before it uses another adapter, or none.
            case "switch" if name in self.adapters and name != self.active:
                return replace(plain, active=name, merged=False)
            case "disable":
                return replace(plain, merged=False)
            case "delete" if name in self.adapters and name != self.active:
                return replace(plain, adapters=tuple(a for a in self.adapters if a != name))
            case "merge" | "unmerge" if self.merged == (operation.op == "unmerge"):
                return replace(plain, merged=not self.merged, rounded=True)
            case "unload":
                return replace(plain, unloaded=True, merged=True, rounded=True)
        return None


class Step(NamedTuple):
    """A reload is two steps, `save` and `load`, and the first step of a program is `build`."""

    action: str
    name: str
    position: int | None
    """Which of the program's operations it belongs to."""
    before: Setup
    after: Setup


def plan(program: ModelProgram, recipe: Recipe) -> list[Step]:
    """The operations that cannot be carried out are left out."""
    setup = Setup.at_first(recipe)
    steps = [Step("build", "", None, setup, setup)]
    for position, operation in enumerate(program.operations):
        name, is_reload = operation.name or "", operation.op == "reload"
        is_offered = name in recipe.routes if is_reload else operation.op in recipe.operations
        runs = bool(recipe.forward) or recipe.is_own or operation.op != "train"
        # A model that is built anew has no room for what has changed the shapes or the ties.
        runs &= not (is_reload and name == "state_dict" and (setup.resized or setup.untied))
        if is_offered and runs and (after := setup.after(operation, len(steps))):
            if is_reload and recipe.routes[name][0]:
                steps.append(Step("save", name, position, setup, replace(setup, loaded_by="")))
            steps.append(Step("load" if is_reload else operation.op, name, position, setup, after))
            setup = after
    return steps


def features(program: ModelProgram, steps: Sequence[Step]) -> Iterator[str]:
    """Those that name the model or an option have a capital letter, as a class's do."""
    yield f"Model={program.model}"
    yield from (f"Option.{key}={value}" for key, value in program.options.items())
    for step in steps[1:]:
        yield f"route={step.name}" if step.action in ("save", "load") else step.action
        if step.action == "add" and step.name not in PLAIN_NAMES:
            yield "add.name=module"


PLAIN_NAMES = (FIRST_ADAPTER, "second", "third")
