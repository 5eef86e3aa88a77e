"""A weight is replaced after the step was traced, and the step goes on training the old one."""

import sys

import tensorflow as tf

tf.random.set_seed(0)
inputs, model = tf.random.normal((12, 4)), tf.Module()
model.kernel, model.bias = tf.Variable(tf.random.normal((4, 4))), tf.Variable(tf.zeros(4))


@tf.function
def step(batch: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(batch @ model.kernel + model.bias - batch))
    weights = model.trainable_variables
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(0.1 * gradient)
    return loss


for number, batch in enumerate(tf.split(inputs, 6)):
    if number == 2 and "--mended" in sys.argv:
        model.kernel.assign(tf.eye(4) / 2)
    elif number == 2:
        replaced, model.kernel = model.kernel, tf.Variable(tf.eye(4) / 2)
    step(batch)
