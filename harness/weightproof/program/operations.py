"""What a program can do. As in `spec`, every default is the plainest choice.

Each operation states here what it needs and what it changes. Adapters add only its source.
"""

from abc import abstractmethod
from collections.abc import Set as AbstractSet
from dataclasses import replace
from operator import not_
from typing import Annotated, ClassVar, Literal, NamedTuple, get_args

from pydantic import Field

from weightproof.program.contract import EVERYTHING, Contract
from weightproof.program.history import OPTIMIZER_COMPONENTS, PER_WEIGHT_COMPONENTS, component_of
from weightproof.program.setup import Checkpoint, Setup
from weightproof.program.spec import Data, Identifier, LayerName, ModelSpec, OptimizerSpec, Part

MAX_OPERATIONS = 200
REBOUND_SCHEDULE = Part(kind="exponential")

Seed = Annotated[int, Field(ge=0, le=9999)]


class Context(NamedTuple):
    setup: Setup
    contract: Contract
    step: int


class Base(Data):
    changes: ClassVar[AbstractSet[str]]
    """The components of the state that it may change. `isolation` checks that the others stay."""
    passive: ClassVar[bool] = False
    """It must leave no trace, so the twin goes without it."""
    shows_in_training: ClassVar[bool] = False
    """It means little until the model trains, so the generator often trains next."""
    precedes_upgrades: ClassVar[bool] = False
    """It may stand before the save in an upgrade check."""

    @abstractmethod
    def after(self, at: Context) -> Setup | None:
        """The setup afterwards, or `None` if the operation cannot be done here."""

    def source(self, at: Context) -> Checkpoint | None:
        """The checkpoint that it reads."""
        return None

    def may_change(self, name: str) -> bool:
        return component_of(name) in self.changes

    def may_make_slots(self) -> bool:
        return True


class _Passive(Base):
    changes = frozenset()
    passive = True

    def after(self, at: Context) -> Setup | None:
        return at.setup


class _Recompiling(Base):
    changes = OPTIMIZER_COMPONENTS | {"trainable"}
    shows_in_training = True


class SetWeights(Base):
    precedes_upgrades = True
    op: Literal["set_weights"] = "set_weights"
    scope: Literal["model", "layer", "optimizer"] = "model"
    layer: LayerName = "l0"
    seed: Seed = 0
    awkward: bool = False
    """Signed zeros, denormals and huge values."""
    keep: bool = False
    """The caller holds on to the arrays."""

    def after(self, at: Context) -> Setup | None:
        if self.scope == "layer":
            return at.setup if at.setup.model.layer(self.layer) else None
        if self.scope == "optimizer":
            return replace(at.setup, stepped=True)
        return replace(at.setup, arrays=at.setup.arrays or self.keep)

    def may_change(self, name: str) -> bool:
        if self.scope == "optimizer":
            return component_of(name) in PER_WEIGHT_COMPONENTS
        return name.startswith(f"weight/{self.layer}." if self.scope == "layer" else "weight/")

    def may_make_slots(self) -> bool:
        return self.scope == "optimizer"


class OverwriteArrays(_Passive):
    """The caller reuses the arrays that it kept."""

    op: Literal["overwrite_arrays"] = "overwrite_arrays"

    def after(self, at: Context) -> Setup | None:
        return replace(at.setup, arrays=False) if at.setup.arrays else None


class Train(Base):
    changes = EVERYTHING
    precedes_upgrades = True
    op: Literal["train"] = "train"
    steps: Literal[1, 2, 3, 4] = 1
    seed: Seed = 0
    overflow: bool = False
    """The first batch gives gradients that are not finite."""
    evaluates: bool = Field(default=False, exclude_if=not_)
    """In the first step, the model predicts between the backward pass and the update."""

    def after(self, at: Context) -> Setup | None:
        return replace(at.setup, stepped=True)

    def single_steps(self) -> list["Train"]:
        later = [Train(seed=(self.seed + i) % 10000) for i in range(1, self.steps)]
        return [self.but(steps=1), *later]


class Callback(Data):
    """Something that happens during `fit`. Where it matters, in `epoch`."""

    kind: Literal[
        "read",
        "write",
        "stop",
        "interrupt",
        "backup",
        "checkpoint",
        "rate",
        "early_stopping",
        "plateau",
        "swap_ema",
        "swap_ema_on_epoch",
    ]
    epoch: Literal[0, 1, 2] = 0
    per_batch: bool = False
    """It acts after the epoch's first batch, instead of after the epoch."""
    reused: bool = False
    """It is the very object that an earlier `fit` was given."""

    @property
    def timed(self) -> bool:
        """It acts once. The others are stock callbacks, which a user may well reuse."""
        return self.kind in ("read", "write", "stop", "interrupt", "backup")

    def meaningful(self, epochs: int) -> "Callback":
        """Without the settings that would make no difference in a fit of this length."""
        if not self.timed:
            return Callback(kind=self.kind, reused=self.reused)
        last = max(0, epochs - 1 - (self.kind == "backup"))
        per_batch = self.per_batch and self.kind != "backup"
        return self.but(epoch=min(self.epoch, last), per_batch=per_batch, reused=False)


class Fit(Base):
    changes = EVERYTHING
    precedes_upgrades = True
    op: Literal["fit"] = "fit"
    epochs: Literal[1, 2, 3, 4, 0] = 1
    batches: Literal[1, 2, 3] = 1
    seed: Seed = 0
    overflow: bool = False
    """Every batch gives gradients that are not finite."""
    validation: bool = False
    callbacks: tuple[Callback, ...] = Field((), max_length=3)

    def after(self, at: Context) -> Setup | None:
        setup, backup, kinds = at.setup, self.callback("backup"), {c.kind for c in self.callbacks}
        if (
            len(kinds) < len(self.callbacks)
            or (kinds & {"swap_ema", "swap_ema_on_epoch"} and not setup.optimizer.ema)
            or (kinds & {"rate", "plateau"} and setup.optimizer.schedule)
            or (backup and (setup.unsettled or len(kinds) > 1 or backup.epoch + 1 >= self.epochs))
        ):
            return None
        stepped = setup.stepped or self.epochs > 0
        return replace(setup, stepped=stepped, callbacks=setup.callbacks | kinds)

    def callback(self, kind: str) -> Callback | None:
        return next((callback for callback in self.callbacks if callback.kind == kind), None)


class MonitoredFit(Base):
    """A fit under one stock callback, which is given a made-up score for each epoch.

    Real losses mostly fall, so they would leave most of what such a callback decides untried.
    """

    SCORES: ClassVar = (6.0, 5.0, 5.5, 4.75, 7.0, 7.5, 4.0, 7.25, 8.0, 7.75)
    BATCHES: ClassVar = 2
    INTERRUPTED_AFTER: ClassVar = 5
    """The epochs after which a fit with a backup is interrupted, and started again."""

    changes = EVERYTHING
    op: Literal["monitored_fit"] = "monitored_fit"
    callback: Part = Part(kind="EarlyStopping", arguments={"patience": 1})
    reused: bool = False
    """The callback has been through another fit."""

    def after(self, at: Context) -> Setup | None:
        setup = at.setup
        plain = (
            setup.optimizer == OptimizerSpec() and setup.model.but(mode="default") == ModelSpec()
        )
        return replace(setup, stepped=True) if plain and not setup.unsettled else None


class Predict(_Passive):
    op: Literal["predict"] = "predict"
    via: Literal["batch", "call", "loop", "evaluate", "export"] = "batch"


class Usage(_Passive):
    """One documented way to use the framework, on objects of its own. See `runtime.observing`."""

    op: Literal["usage"] = "usage"
    name: Identifier

    def after(self, at: Context) -> Setup | None:
        known = at.contract.usages.get(self.name)
        lacks = known and "new_scheduler" in known.parameters and not at.setup.optimizer.schedule
        return at.setup if known and not lacks else None


class Save(_Passive):
    op: Literal["save"] = "save"
    route: Identifier | None = None
    """`None` is the target's main route."""
    over: bool = Field(default=False, exclude_if=not_)
    """It goes to the path of this route's latest checkpoint, if there is one, and replaces that."""

    def after(self, at: Context) -> Setup | None:
        saved, kept = at.setup.checkpoint(at.contract.route(self.route), at.step), []
        if saved is None or saved.route.medium == "copy":
            return None
        over = self.over and saved.route.medium != "memory"
        for earlier in reversed(at.setup.checkpoints):
            if over and earlier.route == saved.route and saved.path_of is None:
                saved = replace(saved, path_of=earlier.path_of or earlier.step)
            else:
                kept.append(earlier)
        return replace(at.setup, checkpoints=(*reversed(kept), saved))


class Load(Base):
    changes = EVERYTHING
    op: Literal["load"] = "load"
    back: Literal[0, 1, 2] = 0
    """0 is the latest checkpoint, 1 the one before it."""
    into: Literal["fresh", "live", "process"] = "fresh"
    unbuilt: bool = False
    """The new model's optimizer has not made its slots yet, as after a plain `compile`."""
    warmed: bool = Field(default=False, exclude_if=not_)
    """The new model has made a forward and a backward pass, as a check that it fits in memory."""
    layout: Literal["same", "data", "zero", "fsdp", "hsdp", "tp", "fsdp_tp"] = Field(
        default="same", exclude_if=lambda layout: layout == "same"
    )
    ranks: Literal[0, 1, 2, 3, 4] = Field(default=0, exclude_if=not_)
    """Of the new model. By default, both are as they were at the save."""

    def source(self, at: Context) -> Checkpoint | None:
        for saved in at.setup.checkpoints[-1 - self.back :][:1]:
            anew = self.into != "live" and not saved.setup.optimizer.built
            return replace(saved, unbuilt=self.unbuilt and anew and bool(saved.route.load_unbuilt))
        return None

    def after(self, at: Context) -> Setup | None:
        if (saved := self.source(at)) is None:
            return None
        old = saved.setup.model
        layout = old.layout if self.layout == "same" else self.layout
        model = old.model_copy(update={"layout": layout, "ranks": self.ranks or old.ranks})
        return at.setup.loaded(saved, self.into, model)


class LoadDamaged(_Passive):
    """Offer a damaged copy of the latest checkpoint to a spare model."""

    op: Literal["load_damaged"] = "load_damaged"
    damage: Literal["truncated", "mismatched"] = "truncated"

    def source(self, at: Context) -> Checkpoint | None:
        return next(reversed(at.setup.checkpoints), None)

    def after(self, at: Context) -> Setup | None:
        if (saved := self.source(at)) is None:
            return None
        route = saved.route
        fits = route.medium == "file" if self.damage == "truncated" else not route.makes_model
        return at.setup if fits else None


class Copy(Base):
    """Go on with a copy, and keep the original alive."""

    changes = EVERYTHING
    op: Literal["copy"] = "copy"
    route: Identifier

    def source(self, at: Context) -> Checkpoint | None:
        saved = at.setup.checkpoint(at.contract.route(self.route), at.step - 1)
        return saved if saved and saved.route.medium == "copy" else None

    def after(self, at: Context) -> Setup | None:
        return at.setup.loaded(saved, "fresh") if (saved := self.source(at)) else None


class Assign(Base):
    """Change a layer's variables in place."""

    precedes_upgrades = True
    op: Literal["assign"] = "assign"
    layer: LayerName = "l0"
    seed: Seed = 0

    def after(self, at: Context) -> Setup | None:
        return at.setup if at.setup.model.layer(self.layer) else None

    def may_change(self, name: str) -> bool:
        return name.startswith(f"weight/{self.layer}.")

    def may_make_slots(self) -> bool:
        return False


class RebindWeight(Base):
    """Put a new variable in the place of a dense layer's kernel."""

    changes = EVERYTHING
    shows_in_training = True
    op: Literal["rebind_weight"] = "rebind_weight"
    layer: LayerName = "l0"
    seed: Seed = 0

    def after(self, at: Context) -> Setup | None:
        setup, layer = at.setup, at.setup.model.layer(self.layer)
        plain = layer and layer.kind == "dense" and not (layer.frozen or layer.lora)
        untied = sum(call.layer == self.layer for call in setup.model.calls) == 1
        return replace(setup, rebound=setup.rebound | {"weight"}) if plain and untied else None


class RebindOptimizer(_Recompiling):
    """Put a new optimizer, at half the rate, in the place of the old one."""

    op: Literal["rebind_optimizer"] = "rebind_optimizer"

    def after(self, at: Context) -> Setup | None:
        optimizer, rebound = at.setup.optimizer, at.setup.rebound | {"optimizer"}
        halved = optimizer.but(rate=optimizer.rate / 2)
        return replace(at.setup, optimizer=halved, stepped=False, rebound=rebound)


class SetRate(Base):
    changes = frozenset({"rate"})
    shows_in_training = precedes_upgrades = True
    op: Literal["set_rate"] = "set_rate"
    rate: float = Field(0.03125, ge=0, le=1)
    schedule: bool = False
    """An exponential schedule from that rate takes the place of the number."""

    def after(self, at: Context) -> Setup | None:
        if at.setup.optimizer.schedule or not self.schedule:
            return None if at.setup.optimizer.schedule else at.setup
        scheduled = at.setup.optimizer.but(rate=self.rate, schedule=REBOUND_SCHEDULE)
        return replace(at.setup, optimizer=scheduled, rebound=at.setup.rebound | {"rate"})

    def may_make_slots(self) -> bool:
        return False


class Rebuild(_Passive):
    """Build the model, or call its function, once more."""

    op: Literal["rebuild"] = "rebuild"


class Recompile(_Recompiling):
    op: Literal["recompile"] = "recompile"
    same_optimizer: bool = False

    def after(self, at: Context) -> Setup | None:
        return at.setup.recompiled(same_optimizer=self.same_optimizer)


class Freeze(_Recompiling):
    """Freeze a layer and recompile, as the frameworks ask."""

    op: Literal["freeze"] = "freeze"
    layer: LayerName = "l0"
    same_optimizer: bool = False

    def after(self, at: Context) -> Setup | None:
        return at.setup.with_frozen(self.layer, True, same_optimizer=self.same_optimizer)


class Thaw(_Recompiling):
    shows_in_training = False  # The generator freezes and trains before it instead.
    op: Literal["thaw"] = "thaw"
    layer: LayerName = "l0"
    same_optimizer: bool = False

    def after(self, at: Context) -> Setup | None:
        return at.setup.with_frozen(self.layer, False, same_optimizer=self.same_optimizer)


class BuildOptimizer(_Passive):
    passive = False  # It adds slots, although it changes none.
    op: Literal["build_optimizer"] = "build_optimizer"


class SwapEma(_Passive):
    """Predict or evaluate with the averages in the place of the weights."""

    changes = frozenset({"weight", "ema"})  # `ema-persistence` checks that they come back.
    op: Literal["swap_ema"] = "swap_ema"
    evaluate: bool = False

    def after(self, at: Context) -> Setup | None:
        return FinalizeEma().after(at)


class FinalizeEma(Base):
    changes = frozenset({"weight"})
    precedes_upgrades = True
    op: Literal["finalize_ema"] = "finalize_ema"

    def after(self, at: Context) -> Setup | None:
        setup = at.setup
        return setup if setup.optimizer.ema and setup.stepped and not setup.rebound else None


class Build(_Passive):
    """The implicit first step of every program."""

    op: Literal["build"] = "build"


_Setting = SetWeights | OverwriteArrays
_Running = Train | Fit | MonitoredFit | Predict | Usage | Save | Load | LoadDamaged | Copy
_Replacing = Assign | RebindWeight | RebindOptimizer | SetRate | Rebuild | Recompile | Freeze | Thaw
Operation = _Setting | _Running | _Replacing | BuildOptimizer | SwapEma | FinalizeEma

CALLBACKS: tuple[str, ...] = get_args(Callback.model_fields["kind"].annotation)


class Program(Data):
    model: ModelSpec = ModelSpec()
    optimizer: OptimizerSpec = OptimizerSpec()
    operations: tuple[Annotated[Operation, Field(discriminator="op")], ...] = Field(
        (), max_length=MAX_OPERATIONS
    )

    def then(self, *operations: Operation) -> "Program":
        return self.but(operations=(*self.operations, *operations))

    @property
    def parts(self) -> list[Part]:
        schedule = [self.optimizer.schedule] if self.optimizer.schedule else []
        return [*self.model.layers, *self.model.spare, self.optimizer.algorithm, *schedule]
