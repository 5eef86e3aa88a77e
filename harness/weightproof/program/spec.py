"""The model and the optimizer that a program starts from.

Every default is the plainest choice, so that reducing a program means resetting fields.
"""

from operator import not_
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

WIDTH = 4
"""Every layer maps 4 features to 4. Only weights of equal shape can be swapped silently."""

EMA_MOMENTUM = 0.75
WEIGHT_DECAY = 0.125
CLIP = 0.125
INITIAL_SCALE = 8.0
SCALE_GROWTH_STEPS = 2

# Parts end up in source code, so nothing in them may be free text.
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,47}$")]
LayerName = Annotated[str, Field(pattern=r"^l[0-9]$")]
Keyword = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
Scalar = (
    bool
    | Annotated[int, Field(ge=-1, le=64, strict=True)]
    | Annotated[float, Field(ge=-64, le=64)]
    | Keyword
    | None
)
Option = Scalar | Annotated[tuple[Scalar, ...], Field(max_length=8)]
Wrapper = Literal["sequential", "functional", "list", "dict", "nested_list", "list_in_dict"]
Parallelism = Literal["data", "zero", "fsdp", "hsdp", "tp", "fsdp_tp"]
"""What is split over the ranks: only the batch; also the optimizer; also the weights; the weights
within each of two replicas; each layer's arithmetic; or both weights and arithmetic."""
Extra = Literal[
    "scalar",
    "integer",
    "boolean",
    "double",
    "empty",
    "long_list",
    "nested",
    "integer_keys",
    "odd_keys",
    "summed",
]
"""State that a model holds and never uses: a buffer of some type, or a tree of some shape."""
Family = Literal[
    "layers",
    "initializers",
    "regularizers",
    "constraints",
    "losses",
    "metrics",
    "optimizers",
    "optimizers.schedules",
]

USER_PREFIX = "User_"
"""How the kind of a user's own class starts, which keeps it apart from the framework's."""

ASSEMBLED_PREFIX = "With"
"""How the kind of a part starts that a runtime puts together from the framework's pieces."""

# The parts that the reference computes, each with the values that its options can take.
Kinds = dict[str, dict[str, tuple[Option, ...]]]
LAYERS: Kinds = {
    "dense": {"activation": ("tanh", "relu", "sigmoid"), "use_bias": (False,)},
    **{kind: {} for kind in ("batch_norm", "layer_norm", "conv", "dropout")},
}
ALGORITHMS: Kinds = {
    "sgd": {"momentum": (0.5,), "nesterov": (True,)},
    "adam": {"amsgrad": (True,)},
    "adamw": {"amsgrad": (True,)},
    "rmsprop": {"momentum": (0.5,), "centered": (True,)},
    "adagrad": {},
    "nadam": {},
}
SCHEDULES: Kinds = {"exponential": {}, "linear": {}}
KINDS = {"layer": LAYERS, "algorithm": ALGORITHMS, "schedule": SCHEDULES}

D = TypeVar("D", bound="Data")


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def but(self: D, **changes: object) -> D:
        """A changed copy. Raises `ValueError` if that is not valid."""
        return type(self)(**{**dict(self), **changes})


class Part(Data):
    """A layer, algorithm or schedule.

    A lower-case kind is one that the reference computes. Any other is a class from the
    framework's own catalogue, which is called with `arguments` and `options`.
    """

    kind: Identifier
    options: dict[Identifier, Option] = Field({}, max_length=48)
    arguments: dict[Identifier, Option] = Field({}, max_length=8)
    """What the constructor cannot do without."""

    @property
    def catalogued(self) -> bool:
        return not self.kind.islower()

    @property
    def from_user(self) -> bool:
        return self.kind.startswith(USER_PREFIX)

    @property
    def assembled(self) -> bool:
        return self.kind.startswith(ASSEMBLED_PREFIX)

    def named_in(self, module: str) -> str:
        """What source calls its class, if this is where the framework keeps such classes."""
        return self.kind if self.from_user or self.assembled else f"{module}.{self.kind}"


class Spare(Part):
    """An object that the model holds in its config and never calls, so any class can be one."""

    family: Family = "layers"
    """The module of the framework that has the class."""


class Layer(Part):
    kind: Identifier = "dense"
    name: LayerName
    frozen: bool = False
    lora: bool = False
    wrappers: tuple[Wrapper, ...] = Field((), max_length=4)
    """The sub-models and containers that hold it, innermost first."""
    rank: Literal[2, 3, 4, 5] = 2
    """Of the input that a catalogued layer takes."""
    inputs: Literal[1, 2, 3] = 1
    tokens: bool = Field(default=False, exclude_if=not_)
    """A user's layer takes whole numbers, which are made from the signs of its input."""
    random: bool = False
    """A catalogued layer has a random generator."""

    @property
    def adapted(self) -> bool:
        """It has a LoRA update, switched on afterwards or by its constructor."""
        return self.lora or "lora_rank" in self.options or self.kind.startswith("WithLora")


class Call(Data):
    layer: LayerName
    back: Literal[0, 1, 2] = 0
    """Its input is the output of this many calls before the previous one."""


class ModelSpec(Data):
    layers: tuple[Layer, ...] = Field((Layer(name="l0"),), min_length=1, max_length=8)
    calls: tuple[Call, ...] = Field((Call(layer="l0"),), max_length=12)
    style: Literal["sequential", "functional", "subclass"] = "sequential"
    embedding: bool = False
    """The input is two tokens, looked up in a layer named `embed`."""
    head: Literal[0, 2, 3] = 0
    """The width of a last dense layer named `head`, if there is one."""
    precision: Literal["float32", "mixed_bfloat16", "mixed_float16", "bfloat16"] = "float32"
    loss: Literal["mse", "cross_entropy"] = "mse"
    mode: Literal["default", "eager", "compiled"] = "default"
    made_by: Literal["default", "plain_function", "model_to_estimator"] = "default"
    """In TF1, a model function without `make_template`; for an estimator, a converted model."""
    anonymous: bool = False
    """The framework chooses the names of the model and the optimizer."""
    inspected: bool = Field(default=False, exclude_if=not_)
    """The settings of its parts and of its optimizer are compared across each load and copy."""
    spare: tuple[Spare, ...] = Field(default=(), max_length=64, exclude_if=not_)
    compile_options: dict[Identifier, Option] = Field(default={}, max_length=8, exclude_if=not_)
    layout: Parallelism = Field(default="data", exclude_if=lambda layout: layout == "data")
    ranks: Literal[1, 2, 3, 4] = Field(default=1, exclude_if=lambda ranks: ranks == 1)
    """The processes or devices that it is laid out on."""
    extras: tuple[Extra, ...] = Field(default=(), max_length=10, exclude_if=not_)

    @model_validator(mode="after")
    def _is_a_model(self) -> Self:
        if sorted(layer.name for layer in self.layers) != sorted({c.layer for c in self.calls}):
            raise ValueError("each layer needs a name of its own, and at least one call")
        if self.style == "sequential" and (self.branches or self.reuses):
            raise ValueError("a sequential model neither branches nor calls a layer twice")
        if any(layer.lora and layer.kind != "dense" for layer in self.layers):
            raise ValueError("only dense layers take LoRA")
        if not any(map(trains, self.layers)):
            raise ValueError("the model has nothing to train")
        return self

    @property
    def outputs(self) -> int:
        return self.head or WIDTH

    @property
    def placement(self) -> tuple[Parallelism, int]:
        return self.layout, self.ranks

    def placed_like(self, other: "ModelSpec") -> "ModelSpec":
        return self.model_copy(update={"layout": other.layout, "ranks": other.ranks})

    @property
    def grid(self) -> tuple[int, int]:
        """The ranks in rows and columns, for the layouts that split in two ways."""
        return (1, self.ranks) if self.ranks % 2 else (2, self.ranks // 2)

    @property
    def batch_parts(self) -> int:
        """Into how many parts the ranks divide a batch."""
        return {"tp": 1, "fsdp_tp": self.grid[0]}.get(self.layout, self.ranks)

    @property
    def reuses(self) -> bool:
        return len(self.calls) > len(self.layers)

    @property
    def branches(self) -> bool:
        return any(source != i for i, (_, source) in enumerate(self.wiring))

    @property
    def wiring(self) -> list[tuple[str, int]]:
        """Each call's layer and input. Value 0 is the model's input, and call i makes i + 1."""
        return [(call.layer, max(0, i - call.back)) for i, call in enumerate(self.calls)]

    @property
    def loose_ends(self) -> list[int]:
        """The values that no call takes. They are subtracted from the last one."""
        taken = {source for _, source in self.wiring}
        return [value for value in range(1, len(self.calls)) if value not in taken]

    @property
    def data(self) -> dict[str, int]:
        """The arguments of `arrays.batch` that this model needs."""
        wanted = {"outputs": self.head, "tokens": self.embedding, "classes": self.loss != "mse"}
        return {key: value for key, value in wanted.items() if value}

    def layer(self, name: str) -> Layer | None:
        return next((layer for layer in self.layers if layer.name == name), None)

    def with_layer(self, changed: Layer) -> "ModelSpec":
        return self.but(
            layers=[changed if old.name == changed.name else old for old in self.layers]
        )


def trains(layer: Layer) -> bool:
    # A catalogued layer is followed by a dense one, which restores the width and is never frozen.
    return layer.catalogued or (layer.kind != "dropout" and not layer.frozen)


class OptimizerSpec(Data):
    algorithm: Part = Part(kind="sgd")
    rate: float = Field(0.0625, ge=0, le=1)
    schedule: Part | None = None
    weight_decay: bool = False
    spare_biases: bool = False
    """Biases are excluded from weight decay."""
    clip: Literal["none", "value", "norm", "global_norm"] = "none"
    accumulation: Literal[1, 2, 3] = 1
    ema: bool = False
    ema_from_zero: bool = Field(default=False, exclude_if=not_)
    """The averages start at zero, instead of at the weights."""
    overwrite: Literal[0, 2, 3] = 0
    """The averages replace the weights after every so many updates."""
    loss_scale: bool = False
    groups: bool = False
    """Biases form a second parameter group, at half the rate."""
    built: bool = False
    """Slots are made before the first step."""

    @model_validator(mode="after")
    def _is_an_optimizer(self) -> Self:
        if self.overwrite and not self.ema:
            raise ValueError("overwrite needs ema")
        if self.spare_biases and not self.weight_decay:
            raise ValueError("spare_biases needs weight_decay")
        if self.algorithm.kind == "sgd" and list(self.algorithm.options) == ["nesterov"]:
            raise ValueError("nesterov needs momentum")
        return self
