"""A GradientTape loop with momentum of its own, which is left out of the save if it "forgets"."""

import sys

import tensorflow as tf

tf.random.set_seed(0)
inputs, kernel = tf.random.normal((4, 4)), tf.Variable(tf.random.normal((4, 2)))
velocity, done = tf.Variable(tf.zeros((4, 2))), tf.Variable(0)
more = {} if sys.argv[1] == "forgets" else {"velocity": velocity}
manager = tf.train.CheckpointManager(tf.train.Checkpoint(kernel=kernel, done=done, **more), ".", 1)
manager.restore_or_initialize()

while done < 6:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(inputs @ kernel - 1))
    velocity.assign(0.9 * velocity + tape.gradient(loss, kernel))
    kernel.assign_sub(0.05 * velocity)
    if done.assign_add(1) % 2 == 0:
        manager.save()
