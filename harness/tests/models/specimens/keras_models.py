"""Keras models with token inputs, of which one drops a setting from its config."""

import keras
import numpy as np


class Scaling(keras.layers.Layer):
    def __init__(self, factor=1.0, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, x):
        return x * self.factor


class Forgetting(Scaling):
    def get_config(self):
        return {**super().get_config(), "factor": 1.0}


def _model(layer):
    layers = [keras.layers.Embedding(8, 4), keras.layers.Dropout(0.5), layer]
    return keras.Sequential([keras.Input((3,), dtype="int32"), *layers]), np.array([[1, 2, 3]])


def sound():
    return _model(Scaling(3.0))


def forgetful():
    return _model(Forgetting(3.0))
