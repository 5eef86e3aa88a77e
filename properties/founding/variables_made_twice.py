"""A Keras layer makes its variable both when it is made and when it is built."""

import sys

import keras
import numpy as np


class Scale(keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        if "--mended" not in sys.argv:
            self.factor = self.add_weight(name="factor", shape=(4,))

    def build(self, shape: object) -> None:
        self.factor = self.add_weight(name="factor", shape=(4,))

    def call(self, inputs):
        return inputs * self.factor


keras.utils.set_random_seed(0)
inputs = np.random.normal(size=(8, 4))
model = keras.Sequential([keras.Input((4,)), Scale()])
model.compile("sgd", "mse")
model.fit(inputs, inputs, batch_size=2, verbose=0)
