"""Usages of Keras's optimizers. See `weightproof.adapters.runtime.observing`."""

import functools
from typing import Any, List

import keras
import numpy as np

from weightproof.adapters.keras.runtime.training_usages import (
    everything,
    fitted,
    reloaded,
    two_layers,
)
from weightproof.adapters.runtime.observing import ROUNDING, Observations, copied
from weightproof.program.arrays import values

SHAPES = [(4, 2), (2, 4), (2,)]


def some_variables() -> List[Any]:
    return [
        keras.Variable(values("start", shape, 0), name=f"v{i}") for i, shape in enumerate(SHAPES)
    ]


def gradients_at(step: int, factor: float = 1.0) -> List[Any]:
    return [keras.ops.array(values("gradient", shape, step) * factor) for shape in SHAPES]


def applied(optimizer: Any, variables: Any, factors: Any = (1, 1, 1)) -> Any:
    for step, factor in enumerate(factors):
        optimizer.apply(gradients_at(step, factor), variables)
    return [variables, optimizer.variables]


def applied_statelessly(optimizer: Any, factors: Any = (1, 1, 1)) -> Any:
    variables = some_variables()
    optimizer.build(variables)
    state = [[v.value for v in some] for some in (variables, optimizer.variables)]
    for step, factor in enumerate(factors):
        state = optimizer.stateless_apply(state[1], gradients_at(step, factor), state[0])
    return state


def usage_applying_gradients(new_optimizer: Any) -> Observations:
    """`apply` on the variables that it was built for, and `apply_gradients` with one missing."""
    expected = applied(new_optimizer(), some_variables())
    variables, optimizer = some_variables(), new_optimizer()
    optimizer.build(variables)
    for step in range(3):
        optimizer.apply(gradients_at(step))
    yield "the state after apply(gradients)", [variables, optimizer.variables], expected
    yield "the names of its variables", [variable.name for variable in optimizer.variables]
    variables, optimizer = some_variables(), new_optimizer()
    for step in range(3):
        optimizer.apply_gradients(zip([None, *gradients_at(step)[1:]], variables))
    expected = [some_variables()[0], *expected[0][1:]]
    yield "variables of which one has no gradient", variables, expected, ROUNDING


def usage_overwriting_with_gradients(new_optimizer: Any) -> Observations:
    """`overwrite_with_gradient`: such a variable takes its gradient, and the others train."""
    expected, _ = applied(new_optimizer(), some_variables())
    expected[0] = gradients_at(2)[0]
    for window in (3, None):
        variables, optimizer = some_variables(), new_optimizer(gradient_accumulation_steps=window)
        variables[0].overwrite_with_gradient = True
        yield f"the state with a window of {window}", applied(optimizer, variables)
    yield "variables of which one is overwritten", variables, expected, ROUNDING


def usage_stateless_apply() -> Observations:
    """`stateless_apply` returns what `apply` would leave, also under a loss scale."""
    lamb = functools.partial(keras.optimizers.Lamb, 0.0625, weight_decay=0.125, use_ema=True)
    yield "the state", applied_statelessly(lamb()), applied(lamb(), some_variables()), ROUNDING
    scaled, factors = keras.optimizers.LossScaleOptimizer, (8, 8, 16, np.inf, 8)
    got = applied_statelessly(scaled(lamb(), 8.0, 2), factors)
    expected = applied(scaled(lamb(), 8.0, 2), some_variables(), factors)
    yield "the state with a loss scale", got, expected, ROUNDING


def usage_excluding_from_decay() -> Observations:
    """`exclude_from_weight_decay` by variable and by name, and Muon's `exclude_layers`."""
    for cls in (keras.optimizers.AdamW, keras.optimizers.Lamb, keras.optimizers.Muon):
        decayed, _ = applied(cls(0.0625, weight_decay=0.125), some_variables())
        spared, _ = applied(cls(0.0625, weight_decay=0.0), some_variables())
        for way in ("var_list", "var_names"):
            variables, optimizer = some_variables(), cls(0.0625, weight_decay=0.125)
            first = variables[0] if way == "var_list" else variables[0].name
            optimizer.exclude_from_weight_decay(**{way: [first]})
            applied(optimizer, variables)
            yield f"{cls.__name__} with {way}", variables, [spared[0], *decayed[1:]], ROUNDING
    muon = keras.optimizers.Muon(exclude_layers=["v1"])
    yield "Muon without one layer", applied(muon, some_variables())


def constant_rate() -> float:
    return 0.0625


def usage_kinds_of_rate() -> Observations:
    """`learning_rate` is a number, a schedule or a function without arguments."""
    expected, _ = applied(keras.optimizers.SGD(0.0625), some_variables())
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([9], [0.0625, 1.0])
    for name, rate in {"a function": constant_rate, "a schedule": schedule}.items():
        optimizer = keras.optimizers.SGD()
        optimizer.learning_rate = rate
        yield f"variables after assigning {name}", applied(optimizer, some_variables())[0], expected
        config = keras.optimizers.serialize(keras.optimizers.SGD(rate))
        loaded = keras.optimizers.deserialize(config, {"constant_rate": constant_rate})
        yield f"variables with {name} from a config", applied(loaded, some_variables())[0], expected


def three_optimizers(**options: Any) -> List[Any]:
    makers = keras.optimizers.Adam, keras.optimizers.RMSprop, keras.optimizers.Lamb
    return [make(0.0625, name=f"inner{i}", **options) for i, make in enumerate(makers)]


def for_each_layer(**options: Any) -> Any:
    by_name, by_pattern, default = three_optimizers(**options)
    choice = keras.optimizers.OptimizerMap(default, {".*first/kernel": by_pattern})
    choice["model/second/bias"] = by_name
    return keras.optimizers.MultiOptimizer(choice, name="all")


def usage_several_optimizers(folder: str) -> Observations:
    """`MultiOptimizer`: each variable is trained by the optimizer that it is mapped to."""
    for options in ({}, {"loss_scale_factor": 4.0}):
        inner, variables = three_optimizers(use_ema=True), some_variables()
        chosen = dict(zip(("v0", "v1", "v2"), inner))
        optimizer = keras.optimizers.MultiOptimizer(
            lambda v, chosen=chosen: chosen[v.name], **options
        )
        applied(optimizer, variables)
        optimizer.apply(gradients_at(3))
        optimizer.finalize_variable_values(variables)
        for i, alone in enumerate(three_optimizers(use_ema=True, **options)):
            expected, _ = applied(alone, some_variables(), (1, 1, 1, 1))
            alone.finalize_variable_values(expected)
            label = f"variable {i} with a scale of {alone.loss_scale_factor}"
            yield label, variables[i], expected[i], ROUNDING
    model, other = (fitted(two_layers(seed, for_each_layer()), 2 + seed) for seed in range(2))
    yield "the state of a model", everything(model)
    other.optimizer.set_weights(copied(model.optimizer.variables))
    yield "the state that was set", other.optimizer.variables, model.optimizer.variables
    model.optimizer.loss_scale_factor = 2.0
    scales = [one.loss_scale_factor for one in model.optimizer.optimizers]
    yield "the inner scales", scales, [2.0] * 3
    loaded = reloaded(model, f"{folder}/several.keras")
    yield "the settings", [loaded.optimizer.name, loaded.optimizer.loss_scale_factor], ["all", 2.0]
    yield "the state after a load and a step", everything(fitted(loaded)), everything(fitted(model))
