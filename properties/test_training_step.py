"""One training step, from the state that was observed, is the step that NumPy takes.

- Weights, slots, accumulators, statistics, counters, loss scale and loss each lie within a
  tolerance that is derived per element from float32 rounding.
- A closed accumulation window leaves nothing behind, whatever went into it.
- Under mixed precision, variables keep all their 32 bits.
"""


def test_a_step_is_the_references_step(target, holds):
    holds("training-step")
