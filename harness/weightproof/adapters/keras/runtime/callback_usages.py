"""Usages of Keras's callbacks. See `weightproof.adapters.runtime.observing`."""

import os
from typing import Any, List

import keras
import numpy as np

from weightproof.adapters.keras.runtime.optimizer_usages import for_each_layer
from weightproof.adapters.keras.runtime.training_usages import everything, fitted, two_layers
from weightproof.adapters.runtime.observing import ROUNDING, Observations, outcome
from weightproof.program.arrays import batch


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


def made_up_scores(name: str) -> Any:
    def overwrite(epoch: int, logs: Any) -> None:
        logs[name] = [0.5, 0.25, 0.75][epoch]

    return keras.callbacks.LambdaCallback(on_epoch_end=overwrite)


def usage_monitored_metrics(folder: str) -> Observations:
    """With `mode="auto"`, an accuracy should rise and an error fall. File names take the batch."""
    for monitor, best in {"accuracy": 2, "mae": 1}.items():
        for mode in ("auto", "unknown"):
            stopping = keras.callbacks.EarlyStopping(monitor, patience=9, mode=mode)
            model = two_layers(metrics=["accuracy", "mae"])
            fitted(model, epochs=3, callbacks=[made_up_scores(monitor), stopping])
            yield f"the best epoch by {monitor}, mode={mode}", stopping.best_epoch, best
    for every in (1, 2, 4):
        path = f"{folder}/{every}/{{epoch}}-{{batch}}.weights.h5"
        saving = keras.callbacks.ModelCheckpoint(path, save_weights_only=True, save_freq=every)
        fitted(two_layers(), 3, epochs=2, callbacks=[saving])
        expected = [f"{n // 3 + 1}-{n % 3 + 1}.weights.h5" for n in range(every - 1, 6, every)]
        yield f"the files with save_freq={every}", sorted(os.listdir(f"{folder}/{every}")), expected
    unknown = [keras.callbacks.EarlyStopping("loss_of_nothing")]
    ending = outcome(lambda: fitted(two_layers(), callbacks=unknown).name)
    yield "a metric without a direction", ending


def fitted_with_averages(scaled: bool, *callbacks: Any) -> Any:
    """The model, and its weights at the end of each epoch."""
    sgd = keras.optimizers.SGD(0.25, use_ema=True, ema_momentum=0.75)
    model = two_layers(0, keras.optimizers.LossScaleOptimizer(sgd) if scaled else sgd)
    seen: List[Any] = []
    look = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: seen.append(model.get_weights()))
    return fitted(model, 2, epochs=2, validation_data=batch(9), callbacks=[*callbacks, look]), seen


def usage_swapping_during_validation() -> Observations:
    """`SwapEMAWeights`: validation and checkpoints see the averages, and training does not."""
    for scaled in (False, True):
        plain, seen = fitted_with_averages(scaled)
        yield f"the state without swapping, scaled={scaled}", [everything(plain), seen]
        losses = plain.history.history["loss"]
        plain.reset_metrics()
        of_averages = plain.test_on_batch(*batch(9))
        for on_epoch in (False, True):
            model, seen = fitted_with_averages(scaled, keras.callbacks.SwapEMAWeights(on_epoch))
            way, history = f"swap_on_epoch={on_epoch}, scaled={scaled}", model.history.history
            yield f"the state with {way}", [everything(model), seen, history]
            yield f"the training loss with {way}", history["loss"], losses, ROUNDING
            yield f"the last validation with {way}", history["val_loss"][-1], of_averages, ROUNDING
