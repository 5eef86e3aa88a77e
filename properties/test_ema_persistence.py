"""Moving averages exist, follow the weights, survive, and keep following afterwards.

- After every step, each average is `momentum * average + (1 - momentum) * weight`.
- A step that the loss scale skips leaves them alone.
- Every route that promises them brings them back bit for bit.
- Swapping them in predicts from them, and swapping them out leaves everything as it was.
- Finalizing puts exactly them in place, but never an average that was not yet taken.
"""


def test_averages_survive_and_keep_moving(target, holds):
    holds("ema-persistence")
