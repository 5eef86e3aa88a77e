"""Keras `fit`, resumed by BackupAndRestore. KERAS_BACKEND chooses the backend, as always.

There is no Dropout: no Keras file holds its random state, and the check would say so.
"""

import keras
import numpy as np

import weightproof


def train(watch: weightproof.Watch) -> None:
    keras.utils.set_random_seed(watch.seed)
    inputs = np.random.normal(size=(16, 6)).astype("float32")
    model = keras.Sequential(
        [
            keras.Input((6,)),
            keras.layers.Dense(8, activation="relu"),
            keras.layers.BatchNormalization(),
            keras.layers.Dense(1),
        ]
    )
    rate = keras.optimizers.schedules.CosineDecay(0.05, decay_steps=6)
    model.compile(keras.optimizers.AdamW(rate), "mse", run_eagerly=True)
    model.optimizer.build(model.trainable_variables)  # Or the backup's slots have nowhere to go.
    callbacks = [keras.callbacks.BackupAndRestore(str(watch.folder)), watch.keras()]
    model.fit(inputs, inputs.sum(1), 8, epochs=3, shuffle=False, verbose=0, callbacks=callbacks)


job = weightproof.Loop(train)
