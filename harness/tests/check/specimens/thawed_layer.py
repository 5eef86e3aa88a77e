"""A Keras layer is thawed after the first epoch: in a callback, or between two calls of `fit`."""

import os
import sys

import numpy as np

os.environ["KERAS_BACKEND"] = "tensorflow"
import keras

keras.utils.set_random_seed(0)
inputs = np.random.normal(size=(8, 4))
body = keras.layers.Dense(4, trainable=False)
model = keras.Sequential([keras.Input((4,)), body, keras.layers.Dense(1)])


def fit(epochs, *callbacks):
    model.compile("sgd", "mse")
    model.fit(inputs, inputs.sum(1), 4, epochs, verbose=0, callbacks=list(callbacks))


def thaw(*_):
    body.trainable = True


if sys.argv[1] == "callback":
    fit(3, keras.callbacks.LambdaCallback(on_epoch_end=thaw))
else:
    fit(1)
    thaw()
    fit(2)
