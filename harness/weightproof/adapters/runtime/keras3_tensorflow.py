"""Keras 3 on TensorFlow, whose checkpoints and SavedModels it can also use."""

import tensorflow as tf

from weightproof.adapters.runtime.keras3 import versions  # noqa: F401

tf.debugging.disable_traceback_filtering()
