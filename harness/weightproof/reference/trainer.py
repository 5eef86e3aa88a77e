"""The reference as a small framework of its own, which is the `reference` target.

It is built like the real ones, with a traced step, positional slots and files, so that their kinds
of bug can be planted in it by overriding one method.
"""

from copy import deepcopy
from pathlib import Path
from typing import Self

import numpy as np

from weightproof.program.arrays import values
from weightproof.program.dialect import Dialect
from weightproof.program.history import Array, State, component_of, owner_of, select
from weightproof.program.spec import INITIAL_SCALE, ModelSpec, OptimizerSpec, Part
from weightproof.reference import network, optimizer
from weightproof.reference.layers import Pass

ORDER = ("counter", "rate", "scale", "ema", "accumulator", "slot")


class Trainer:
    dialect = Dialect()
    spec: OptimizerSpec
    variables: dict[str, Array]
    """The optimizer's, in positional order."""

    def __init__(self, model: ModelSpec, spec: OptimizerSpec, seed: int) -> None:
        self.model = model
        self.weights = {
            f"weight/{owner}": values(f"weight/{owner}", shape, seed)
            for owner, shape in network.shapes(model).items()
        }
        self.generators = {
            f"rng/{layer.name}": np.array([seed, int(layer.name[1:]), 0])
            for layer in model.layers
            if layer.kind == "dropout"
        }
        self.compile(spec)

    # What a user can read and set.

    def state(self) -> dict[str, Array]:
        flags = {f"trainable/{owner_of(n)}": np.asarray(self.trains(n)) for n in self.weights}
        count = {"structure/variables": np.asarray(len(self.weights))}
        return deepcopy(self.get_weights() | flags | self.variables | self.generators | count)

    def get_weights(self) -> dict[str, Array]:
        return dict(self.weights)

    def set_weights(self, arrays: State) -> None:
        self.weights |= {name: array.copy() for name, array in arrays.items()}

    def assign(self, name: str, array: Array) -> None:
        self.weights[name][...] = array

    def rebind(self, name: str, array: Array) -> None:
        self.weights[name] = array

    def set_variables(self, arrays: State) -> None:
        self.variables |= deepcopy(dict(arrays))

    def set_rate(self, rate: float, schedule: Part | None = None) -> None:
        self.variables["rate/0"] = np.asarray(rate, np.float32)
        if schedule:
            self.spec = self.spec.but(rate=rate, schedule=schedule)
            del self.variables["rate/0"]

    def trains(self, name: str) -> bool:
        return network.is_trained(self.model, owner_of(name))

    def freeze(self, name: str, frozen: bool) -> None:
        layer = self.model.layer(name)
        assert layer
        self.model = self.model.with_layer(layer.but(frozen=frozen))

    def rebuild(self) -> None:
        for owner, shape in network.shapes(self.model).items():
            self.weights.setdefault(f"weight/{owner}", np.zeros(shape, np.float32))

    def compile(self, spec: OptimizerSpec) -> None:
        """Start over with a new optimizer, whose variables are all made at once."""
        self.spec = spec
        zeros = {owner_of(n): np.zeros_like(w) for n, w in self.weights.items() if self.trains(n)}
        probe = spec.but(accumulation=1, loss_scale=False)
        made = optimizer.apply(probe, self.dialect, self.weights, zeros)
        start = {name: np.zeros_like(value, np.float32) for name, value in made.items()}
        start |= {f"accumulator/{o}": zero for o, zero in zeros.items() if spec.accumulation > 1}
        start |= {n: v + self.dialect.adagrad_start for n, v in start.items() if "/squares" in n}
        scalars = {"counter/steps": 0, "counter/product": 1 if "counter/product" in made else None}
        scalars |= (
            {"scale/value": int(INITIAL_SCALE), "scale/good_steps": 0} if spec.loss_scale else {}
        )
        start |= {n: np.asarray(v, np.float32) for n, v in scalars.items() if v is not None}
        start |= {} if spec.schedule else {"rate/0": np.asarray(spec.rate, np.float32)}
        self.variables = {n: v for part in ORDER for n, v in select(start, part).items()}

    # Training.

    def predict(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return network.forward(self.trace(training=False), self.model, x)[0].astype(np.float32)

    def train(self, x: Array, y: Array) -> float:
        run = self.trace(training=True)
        with np.errstate(all="ignore"):
            loss = network.loss(run, self.model, x, y)
            statistics = {
                f"weight/{owner}": value
                for owner, value in run.weights.items()
                if owner.endswith(network.STATISTICS)
            }
            self.store(statistics | self.update(self.gradients(run)))
        for generator in self.generators.values():
            generator[-1] += 1
        return loss

    def fit(self, x: Array, y: Array, epochs: int) -> None:
        for start in [*range(0, len(x), 8)] * epochs:
            self.train(x[start : start + 8], y[start : start + 8])
        if optimizer.steps_taken(self.variables) or any(map(np.any, self.averages().values())):
            self.finalize_ema()

    def trace(self, *, training: bool) -> Pass:
        weights = {owner_of(name): value.astype(np.float64) for name, value in self.weights.items()}
        masks = {owner_of(n): np.random.default_rng(seed) for n, seed in self.generators.items()}
        return Pass(weights, self.dialect, training, masks=masks)

    def gradients(self, run: Pass) -> optimizer.Gradients:
        return {o: g for o, g in run.gradients.items() if self.trains(f"weight/{o}")}

    def update(self, gradients: optimizer.Gradients) -> dict[str, Array]:
        state = {n: v.astype(np.float64) for n, v in (self.weights | self.variables).items()}
        return optimizer.apply(self.spec, self.dialect, state, gradients)

    def store(self, changes: State) -> None:
        for name, value in changes.items():
            home = self.weights if component_of(name) == "weight" else self.variables
            home[name] = np.asarray(value, np.float32)

    # Moving averages.

    def averages(self) -> dict[str, Array]:
        return {f"weight/{owner_of(n)}": v for n, v in select(self.variables, "ema").items()}

    def finalize_ema(self) -> None:
        self.set_weights(self.averages())

    def predict_averaged(self, x: Array) -> Array:
        raw = self.get_weights()
        self.finalize_ema()
        output = self.predict(x)
        self.set_weights(raw)
        return output

    # Routes.

    def snapshot(self) -> dict[str, Array]:
        positional = {f"position/{i}": v for i, v in enumerate(self.variables.values())}
        return deepcopy(self.get_weights() | self.generators | positional)

    def restore(self, snapshot: State) -> None:
        weights = select(snapshot, "weight")
        if {n: w.shape for n, w in weights.items()} != {
            n: w.shape for n, w in self.weights.items()
        }:
            raise ValueError("The checkpoint is of another model.")
        self.set_weights(weights)
        self.generators = deepcopy(select(snapshot, "rng"))
        self.set_variables(dict(zip(self.variables, self.positional(snapshot), strict=True)))

    def positional(self, snapshot: State) -> list[Array]:
        return list(select(snapshot, "position").values())

    def save(self, path: str) -> None:
        np.savez(path, allow_pickle=False, **self.snapshot())

    def load(self, path: str) -> None:
        with Path(path).open("rb") as file:
            self.restore(dict(np.load(file)))

    def copy(self) -> Self:
        return deepcopy(self)
