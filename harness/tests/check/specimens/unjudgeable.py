"""Jobs about which nothing can be said."""

import numpy as np
from regression import Regression


class Unseeded(Regression):
    def batch(self):
        return np.random.normal(size=(8, 4))


class UnseededAndForgetful(Unseeded):
    SAVED = ("weights", "noise", "done")


class Idle(Regression):
    def step(self):
        return self.weights.sum()


class Diverging(Regression):
    def rate(self):
        return np.nan


class Broken(Regression):
    def rate(self):
        return 0.1 / (3 - self.done)


unseeded = Unseeded.job()
unseeded_and_forgetful = UnseededAndForgetful.job()
idle = Idle.job()
diverging = Diverging.job()
broken = Broken.job()
