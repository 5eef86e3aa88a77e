"""Keras `fit` with Dropout, whose random state BackupAndRestore leaves out."""

import keras
import numpy as np

import weightproof


def train(watch):
    keras.utils.set_random_seed(watch.seed)
    inputs = np.random.normal(size=(8, 6)).astype("float32")
    dropout = keras.layers.Dropout(0.5, seed=1)  # Unseeded, it would use torch's global state.
    model = keras.Sequential([keras.Input((6,)), dropout, keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    callbacks = [keras.callbacks.BackupAndRestore(str(watch.folder)), watch.keras()]
    model.fit(inputs, inputs.sum(1), epochs=3, shuffle=False, verbose=0, callbacks=callbacks)


job = weightproof.Loop(train)
