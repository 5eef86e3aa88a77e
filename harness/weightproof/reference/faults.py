"""Trainers with one planted bug each. They measure the search, and one is the nightly canary."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from weightproof.program.history import Array, State, owner_of, select
from weightproof.program.spec import OptimizerSpec, Part
from weightproof.reference import network
from weightproof.reference.layers import Pass
from weightproof.reference.optimizer import Gradients
from weightproof.reference.trainer import Trainer


@dataclass(frozen=True)
class Fault:
    trainer: type[Trainer]
    oracle: str
    """The oracle that has to catch it."""


FAULTS: dict[str, Fault] = {}


def caught_by(oracle: str) -> Callable[[type[Trainer]], type[Trainer]]:
    def register(trainer: type[Trainer]) -> type[Trainer]:
        FAULTS[trainer.__name__] = Fault(trainer, oracle)
        return trainer

    return register


class _Forgets(Trainer):
    """Restoring leaves the components in `lost` as they were."""

    lost: tuple[str, ...]

    def restore(self, snapshot: State) -> None:
        kept = select(self.variables | self.generators, *self.lost)
        super().restore(snapshot)
        for name, value in kept.items():
            (self.generators if name in self.generators else self.variables)[name] = value


@caught_by("weight-round-trip")
class StaleWeights(Trainer):
    """After `set_weights`, reading and saving see a copy that training does not reach."""

    cache: dict[str, Array] | None = None

    def set_weights(self, arrays: State) -> None:
        super().set_weights(arrays)
        self.cache = dict(self.weights)

    def get_weights(self) -> dict[str, Array]:
        return dict(self.cache or self.weights)


@caught_by("weight-round-trip")
class SavesHalfPrecision(Trainer):
    def snapshot(self) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            halved = {n: w.astype(np.float16).astype(np.float32) for n, w in self.weights.items()}
        return super().snapshot() | halved


@caught_by("weight-round-trip")
class LosesNegativeZero(Trainer):
    def set_weights(self, arrays: State) -> None:
        super().set_weights({name: array + np.float32(0) for name, array in arrays.items()})


@caught_by("weight-round-trip")
class SkipsStatistics(Trainer):
    def restore(self, snapshot: State) -> None:
        own = {n: w for n, w in self.weights.items() if n.endswith(network.STATISTICS)}
        super().restore({**snapshot, **own})


@caught_by("weight-round-trip")
class ForgetsCounters(_Forgets):
    lost = ("counter",)


@caught_by("weight-round-trip")
class ForgetsLossScale(_Forgets):
    lost = ("scale",)


@caught_by("weight-round-trip")
class ForgetsGenerators(_Forgets):
    lost = ("rng",)


@caught_by("weight-round-trip")
class SwallowsDamage(Trainer):
    def load(self, path: str) -> None:
        with suppress(Exception):
            super().load(path)


@caught_by("slot-order")
class SwapsSlots(Trainer):
    """The reader takes the last two slots in the other order, if their shapes let it."""

    def positional(self, snapshot: State) -> list[Array]:
        arrays = super().positional(snapshot)
        if len(select(self.variables, "slot")) > 1 and arrays[-1].shape == arrays[-2].shape:
            arrays[-2:] = arrays[-1], arrays[-2]
        return arrays


@caught_by("slot-order")
class GroupsSlotsByRole(Trainer):
    """Round trips work, but files from before the change would load wrong."""

    def compile(self, spec: OptimizerSpec) -> None:
        super().compile(spec)
        for name in sorted(select(self.variables, "slot"), key=lambda n: n.rpartition("/")[2]):
            self.variables[name] = self.variables.pop(name)


@caught_by("slot-order")
class ForgetsSlots(_Forgets):
    lost = ("slot",)


@caught_by("slot-order")
class ForgetsAccumulators(_Forgets):
    lost = ("accumulator",)


@caught_by("ema-persistence")
class ForgetsAverages(_Forgets):
    lost = ("ema",)


@caught_by("ema-persistence")
class CopyDropsAverages(Trainer):
    def copy(self) -> Self:
        other = super().copy()
        other.variables = {n: v for n, v in other.variables.items() if not n.startswith("ema/")}
        return other


@caught_by("ema-persistence")
class AveragesStopAfterLoad(Trainer):
    restored = False

    def restore(self, snapshot: State) -> None:
        super().restore(snapshot)
        self.restored = True

    def store(self, changes: State) -> None:
        super().store({**changes, **(select(self.variables, "ema") if self.restored else {})})


@caught_by("ema-persistence")
class AveragesBlendFromZero(Trainer):
    dialect = replace(Trainer.dialect, ema_starts_with_copy=False)


@caught_by("ema-persistence")
class SwapLeaksAverages(Trainer):
    def predict_averaged(self, x: Array) -> Array:
        self.finalize_ema()
        return self.predict(x)


@caught_by("training-step")
class OnePercentTooFar(Trainer):
    def update(self, gradients: Gradients) -> dict[str, Array]:
        new = super().update(gradients)
        moved = select(new, "weight").items()
        return new | {name: w + 0.01 * (w - self.weights[name]) for name, w in moved}


@caught_by("training-step")
class UnbiasedVariance(Trainer):
    dialect = replace(Trainer.dialect, unbiased_variance=True)


@caught_by("training-step")
class CoupledDecay(Trainer):
    dialect = replace(Trainer.dialect, decay_in_gradient=True)


@caught_by("training-step")
class KeepsAccumulators(Trainer):
    def store(self, changes: State) -> None:
        cleared = [name for name, v in select(changes, "accumulator").items() if not v.any()]
        super().store({name: v for name, v in changes.items() if name not in cleared})


@caught_by("training-step")
class IgnoresClipping(Trainer):
    def compile(self, spec: OptimizerSpec) -> None:
        super().compile(spec.but(clip="none"))


@caught_by("resume")
class HiddenGenerator(Trainer):
    """Dropout depends on a count that is neither reported nor saved."""

    calls = 0

    def trace(self, *, training: bool) -> Pass:
        run = super().trace(training=training)
        self.calls += training
        return replace(run, masks={name: np.random.default_rng(self.calls) for name in run.masks})


@caught_by("resume")
class FitSkipsLastBatch(Trainer):
    def fit(self, x: Array, y: Array, epochs: int) -> None:
        size = max(8, len(x) - 8)
        super().fit(x[:size], y[:size], epochs)


@caught_by("reassignment")
class TraceKeepsOldWeight(Trainer):
    """Once traced, the model computes with the variable that was replaced."""

    traced = False
    replaced: tuple[tuple[str, Array], ...] = ()

    def rebind(self, name: str, array: Array) -> None:
        self.replaced += ((owner_of(name), self.weights[name]),) if self.traced else ()
        super().rebind(name, array)

    def trace(self, *, training: bool) -> Pass:
        run, self.traced = super().trace(training=training), True
        return replace(run, weights=run.weights | dict(self.replaced))


@caught_by("reassignment")
class IgnoresNewRate(Trainer):
    def set_rate(self, rate: float, schedule: Part | None = None) -> None:
        pass


@caught_by("structure")
class RebuildDuplicates(Trainer):
    def rebuild(self) -> None:
        self.weights |= {f"{name}_1": weight.copy() for name, weight in self.weights.items()}


@caught_by("structure")
class CopyThaws(Trainer):
    def copy(self) -> Self:
        other = super().copy()
        for layer in other.model.layers:
            other.freeze(layer.name, False)
        return other


@caught_by("structure")
class TrainsFrozenLayers(Trainer):
    def gradients(self, run: Pass) -> Gradients:
        return run.gradients


@caught_by("isolation")
class ShallowCopy(Trainer):
    def copy(self) -> Self:
        return copy(self)


@caught_by("isolation")
class AdoptsCallersArrays(Trainer):
    def set_weights(self, arrays: State) -> None:
        self.weights |= arrays


@caught_by("isolation")
class SaveFinalizesAverages(Trainer):
    def save(self, path: str) -> None:
        self.finalize_ema()
        super().save(path)


@caught_by("no-crash")
class SecondFitRaises(Trainer):
    fitted = False

    def fit(self, x: Array, y: Array, epochs: int) -> None:
        if self.fitted:
            raise RuntimeError("The buffer has been donated.")
        self.fitted = True
        super().fit(x, y, epochs)
