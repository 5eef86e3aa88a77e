"""Jobs that do not resume exactly."""

import copy
import os
from pathlib import Path

import numpy as np
from regression import Regression


class Forgetful(Regression):
    SAVED = ("weights", "noise", "done")


class Uncounted(Regression):
    SAVED = ("weights", "momentum", "noise")


class Plateau:
    def __init__(self):
        self.waited = 0

    def state_dict(self):
        return {"waited": self.waited}


class Patient(Regression):
    """Its patience is lost, and would only have run out long after the last step."""

    def __init__(self, seed):
        super().__init__(seed)
        self.plateau = Plateau()

    def step(self):
        self.plateau.waited += 1
        return super().step()


class Globally(Regression):
    """It loses NumPy's global state, which spoils every step, and late in the run its rate too."""

    def __init__(self, seed):
        super().__init__(seed)
        np.random.seed(seed)
        self.boost = 1.0

    def batch(self):
        return np.random.normal(size=(8, 4))

    def rate(self):
        if self.done == 1:
            self.boost = 0.5
        return super().rate() * (self.boost if self.done >= 4 else 1)


class Rounding(Regression):
    """Saving in half precision rounds the live weights too."""

    def save(self, folder):
        self.weights = self.weights.astype("float16").astype("float64")
        super().save(folder)


class Unordered(Regression):
    """Each input has a scale, and the scales are stored in the order of a set."""

    def __init__(self, seed):
        super().__init__(seed)
        self.scales = {name: (n + 1) / 4 for n, name in enumerate("abcd")}

    def batch(self):
        return super().batch() * [self.scales[name] for name in "abcd"]

    def save(self, folder):
        super().save(folder)
        np.save(folder / "scales", [self.scales[name] for name in set(self.scales)])

    def restore(self, folder):
        super().restore(folder)
        self.scales = dict(zip(set(self.scales), np.load(folder / "scales.npy"), strict=True))


class Annealed(Regression):
    """Only the action changes `factor`, which is not saved."""

    def __init__(self, seed):
        super().__init__(seed)
        self.factor = 1.0

    def anneal(self):
        self.factor /= 2

    def rate(self):
        return super().rate() * self.factor


class Overwriting(Regression):
    """It always saves to the same file, so only the newest can be gone back to."""

    def save(self, folder):
        super().save(Path.cwd())

    def restore(self, folder):
        super().restore(Path.cwd())


class HalfInFolder(Regression):
    """The momentum goes to a fixed path, and the rest into the folder."""

    SAVED = ("weights", "noise", "done")

    def save(self, folder):
        super().save(folder)
        np.save("momentum", self.momentum)

    def restore(self, folder):
        super().restore(folder)
        self.momentum = np.load("momentum.npy")


class InMemory(Regression):
    """Its checkpoint never leaves the process."""

    def save(self, folder):
        (folder / "note").touch()
        InMemory.kept = copy.deepcopy(vars(self))

    def restore(self, folder):
        vars(self).update(copy.deepcopy(getattr(InMemory, "kept", vars(self))))


class Late(Regression):
    """The rate drops in the last step but one, and only the cut after that step can lose it."""

    def __init__(self, seed):
        super().__init__(seed)
        self.factor = 1.0

    def rate(self):
        if self.done == 4:
            self.factor = 0.1
        return super().rate() * self.factor


class Unloadable(Regression):
    def restore(self, folder):
        (folder / "best").read_bytes()


class Fatal(Regression):
    def restore(self, folder):
        os._exit(7)


forgetful = Forgetful.job()
uncounted = Uncounted.job()
patient = Patient.job()
globally = Globally.job()
rounding = Rounding.job()
unordered = Unordered.job()
annealed = Annealed.job(actions={"anneal": Annealed.anneal})
overwriting = Overwriting.job()
half_in_folder = HalfInFolder.job()
in_memory = InMemory.job()
late = Late.job()
unloadable = Unloadable.job()
fatal = Fatal.job()
