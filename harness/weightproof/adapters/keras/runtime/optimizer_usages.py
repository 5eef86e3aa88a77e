"""Usages of Keras's optimizers and callbacks. See `weightproof.adapters.runtime.observing`."""

import functools
import os
from typing import Any, List

import keras
import numpy as np

from weightproof.adapters.keras.runtime.training_usages import (
    everything,
    fitted,
    reloaded,
    two_layers,
)
from weightproof.adapters.runtime.observing import ROUNDING, Observations, copied, outcome
from weightproof.program.arrays import batch, values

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
    expected, variables, optimizer = (
        applied(new_optimizer(), some_variables()),
        some_variables(),
        new_optimizer(),
    )
    optimizer.build(variables)
    for step in range(3):
        optimizer.apply(gradients_at(step))
    yield "the state after apply(gradients)", [variables, optimizer.variables], expected
    yield "the names of its variables", [variable.name for variable in optimizer.variables]
    variables, optimizer = some_variables(), new_optimizer()
    for step in range(3):
        optimizer.apply_gradients(zip([None, *gradients_at(step)[1:]], variables))
    yield (
        "variables of which one has no gradient",
        variables,
        [some_variables()[0], *expected[0][1:]],
        ROUNDING,
    )


def usage_overwriting_with_gradients(new_optimizer: Any) -> Observations:
    """`overwrite_with_gradient`: such a variable takes its gradient, and the others train."""
    expected, _ = applied(new_optimizer(), some_variables())
    for window in (None, 3):
        variables = some_variables()
        variables[0].overwrite_with_gradient = True
        yield (
            f"the state with a window of {window}",
            applied(new_optimizer(gradient_accumulation_steps=window), variables),
        )
        if window is None:
            yield (
                "variables of which one is overwritten",
                variables,
                [gradients_at(2)[0], *expected[1:]],
                ROUNDING,
            )


def usage_stateless_apply() -> Observations:
    """`stateless_apply` returns what `apply` would leave, also under a loss scale."""
    lamb = functools.partial(keras.optimizers.Lamb, 0.0625, weight_decay=0.125, use_ema=True)
    yield "the state", applied_statelessly(lamb()), applied(lamb(), some_variables()), ROUNDING
    scaled, factors = keras.optimizers.LossScaleOptimizer, (8, 8, 16, np.inf, 8)
    got = applied_statelessly(scaled(lamb(), 8.0, 2), factors)
    yield (
        "the state with a loss scale",
        got,
        applied(scaled(lamb(), 8.0, 2), some_variables(), factors),
        ROUNDING,
    )


def usage_excluding_from_decay() -> Observations:
    """`exclude_from_weight_decay` by variable and by name, and Muon's `exclude_layers`."""
    for cls in (keras.optimizers.AdamW, keras.optimizers.Lamb, keras.optimizers.Muon):
        decayed, _ = applied(cls(0.0625, weight_decay=0.125), some_variables())
        spared, _ = applied(cls(0.0625, weight_decay=0.0), some_variables())
        for way in ("var_list", "var_names"):
            variables, optimizer = some_variables(), cls(0.0625, weight_decay=0.125)
            optimizer.exclude_from_weight_decay(
                **{way: variables[:1] if way == "var_list" else ["v0"]}
            )
            applied(optimizer, variables)
            yield f"{cls.__name__} with {way}", variables, [spared[0], *decayed[1:]], ROUNDING
    yield (
        "Muon without one layer",
        applied(keras.optimizers.Muon(exclude_layers=["v1"]), some_variables()),
    )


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
            yield (
                f"variable {i} with {list(options)}".replace("[", "(").replace("]", ")"),
                variables[i],
                expected[i],
                ROUNDING,
            )
    model, other = (fitted(two_layers(seed, for_each_layer()), 2 + seed) for seed in range(2))
    yield "the state of a model", everything(model)
    other.optimizer.set_weights(copied(model.optimizer.variables))
    yield "the state that was set", other.optimizer.variables, model.optimizer.variables
    model.optimizer.loss_scale_factor = 2.0
    yield (
        "the inner scales",
        [inner.loss_scale_factor for inner in model.optimizer.optimizers],
        [2.0] * 3,
    )
    loaded = reloaded(model, f"{folder}/several.keras")
    yield (
        "the settings",
        *[[m.optimizer.name, m.optimizer.loss_scale_factor] for m in (loaded, model)],
    )
    yield "the state after a load and a step", everything(fitted(loaded)), everything(fitted(model))


def usage_callbacks_on_several_optimizers() -> Observations:
    """The callbacks for rates and averages act on each optimizer of a `MultiOptimizer`."""
    halving = {
        "LearningRateScheduler": keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2),
        "ReduceLROnPlateau": keras.callbacks.ReduceLROnPlateau("loss", 0.25, 1, min_delta=9),
    }
    for name, callback in halving.items():
        model = fitted(two_layers(0, for_each_layer()), epochs=2, callbacks=[callback])
        rates = [inner.learning_rate for inner in model.optimizer.optimizers]
        yield f"the rates after {name}", rates, [np.float32(0.015625)] * 3
        yield f"the history with {name}", model.history.history
        logged = [key for key in model.history.history if key.startswith("learning_rate")]
        yield f"how many rates {name} logs", len(logged), 3
    model = two_layers(0, for_each_layer(use_ema=True))
    for seed in range(2):
        model.train_on_batch(*batch(seed))
    got = model.predict(batch(0)[0], verbose=0, callbacks=[keras.callbacks.SwapEMAWeights()])
    model.optimizer.finalize_variable_values(model.trainable_variables)
    yield "the output of the averages", got, model.predict_on_batch(batch(0)[0]), ROUNDING


def usage_monitored_metrics(folder: str) -> Observations:
    """With `mode="auto"`, an accuracy should rise and an error fall. File names take the logs."""
    for monitor, best in {"accuracy": 2, "mae": 1}.items():
        scores = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, logs, name=monitor: logs.update(
                {name: [0.5, 0.25, 0.75][epoch]}
            )
        )
        for mode in ("auto", "unknown"):
            stopping = keras.callbacks.EarlyStopping(monitor, patience=9, mode=mode)
            fitted(two_layers(metrics=["accuracy", "mae"]), epochs=3, callbacks=[scores, stopping])
            yield f"the best epoch by {monitor}, mode={mode}", stopping.best_epoch, best
    path = f"{folder}/made/{{epoch}}-{{batch}}.weights.h5"
    for every in (1, 2, 4):
        saving = keras.callbacks.ModelCheckpoint(
            path.replace("made", str(every)), save_weights_only=True, save_freq=every
        )
        fitted(two_layers(), 3, epochs=2, callbacks=[saving])
        expected = [f"{n // 3 + 1}-{n % 3 + 1}.weights.h5" for n in range(every - 1, 6, every)]
        yield f"the files with save_freq={every}", sorted(os.listdir(f"{folder}/{every}")), expected
    unknown = [keras.callbacks.EarlyStopping("loss_of_nothing")]
    yield (
        "a metric without a direction",
        outcome(lambda: fitted(two_layers(), callbacks=unknown).name),
    )


def usage_swapping_during_validation() -> Observations:
    """`SwapEMAWeights`: validation and checkpoints see the averages, and training does not."""
    for scaled in (False, True):
        seen = []
        for on_epoch in (None, False, True):
            optimizer = keras.optimizers.SGD(0.25, use_ema=True, ema_momentum=0.75)
            model = two_layers(
                0, keras.optimizers.LossScaleOptimizer(optimizer) if scaled else optimizer
            )
            look = keras.callbacks.LambdaCallback(
                on_epoch_end=lambda *_, model=model: seen.append(model.get_weights())  # noqa: B023
            )
            swapping = [keras.callbacks.SwapEMAWeights(on_epoch)] * (on_epoch is not None)
            fitted(model, 2, epochs=2, validation_data=batch(9), callbacks=[*swapping, look])
            way = f"swap_on_epoch={on_epoch}, scaled={scaled}"
            yield (
                f"the state and the history with {way}",
                [everything(model), model.history.history],
            )
            if on_epoch is None:
                losses = model.history.history["loss"]
                model.reset_metrics()
                last = model.test_on_batch(*batch(9))
            else:
                yield (
                    f"the training loss with {way}",
                    model.history.history["loss"],
                    losses,
                    ROUNDING,
                )
                yield (
                    f"the last validation with {way}",
                    model.history.history["val_loss"][-1],
                    last,
                    ROUNDING,
                )
        yield f"the weights at the end of each epoch, scaled={scaled}", seen
