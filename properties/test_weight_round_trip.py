"""What was set is what is read, and what was saved is what is loaded.

- After `set_weights`, every weight has the given bits and dtype, signed zeros and denormals too.
- After a load or a copy, so have the weights, counters, rate, loss scale and random state that
  the route promises, and the model computes the same function.
- Predictions come from the weights that are reported. A stale copy can agree with its own file.
- A truncated checkpoint, or one of another model, is refused.
"""


def test_what_goes_in_comes_out(target, holds):
    holds("weight-round-trip")
