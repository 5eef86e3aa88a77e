"""Linear regression in NumPy, which resumes exactly. The other specimens each spoil it one way."""

import pickle
from pathlib import Path

import numpy as np

import weightproof


class Regression:
    SAVED: tuple[str, ...] = ("weights", "momentum", "noise", "done")

    def __init__(self, seed: int) -> None:
        self.noise = np.random.default_rng(seed)
        self.weights = self.noise.normal(size=4)
        self.momentum = np.zeros(4)
        self.done = 0

    def batch(self) -> np.ndarray:
        return self.noise.normal(size=(8, 4))

    def rate(self) -> float:
        return 0.1 / (1 + self.done)

    def step(self) -> object:
        inputs = self.batch()
        error = inputs @ self.weights - inputs.sum(1)
        self.momentum = 0.9 * self.momentum + error @ inputs / len(inputs)
        self.weights = self.weights - self.rate() * self.momentum
        self.done += 1
        return np.mean(error**2)

    def save(self, folder: Path) -> None:
        kept = {name: getattr(self, name) for name in self.SAVED}
        (folder / "last").write_bytes(pickle.dumps(kept))

    def restore(self, folder: Path) -> None:
        vars(self).update(pickle.loads((folder / "last").read_bytes()))

    @classmethod
    def job(cls, **options: object) -> weightproof.Job:
        def load(folder: Path, seed: int) -> Regression:
            run = cls(seed)
            run.restore(folder)
            return run

        return weightproof.Job(cls, cls.step, cls.save, load, steps=6, **options)


job = Regression.job()
