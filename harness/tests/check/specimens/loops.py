"""The regression as code that owns its loop, and writes a checkpoint after every second step."""

from functools import partial
from pathlib import Path

import numpy as np
from lossy import Forgetful
from regression import Regression

import weightproof

STEPS = 6


def train(watch, kind=Regression, *, counts_from_zero=False, every=2):
    run = kind(watch.seed)
    if (watch.folder / "last").exists():
        run.restore(watch.folder)
    for _ in range(0 if counts_from_zero else run.done, STEPS):
        watch.step(run)
        watch.output(loss=run.step())
        if run.done % every == 0:
            run.save(watch.folder)


def shuffling(watch):
    """Each batch is drawn before its step begins, from a random state that is not saved."""
    np.random.seed(watch.seed)
    run = Regression(watch.seed)
    if (watch.folder / "last").exists():
        run.restore(watch.folder)
    for _ in range(run.done, STEPS):
        batch = np.random.permutation(100)
        watch.step(run)
        watch.output(batch=batch, loss=run.step())
        run.save(watch.folder)


def elsewhere(watch, *, cleans_up=False):
    """Only its log goes into the watch's folder."""
    run = Regression(watch.seed)
    if Path("last").exists():
        run.restore(Path.cwd())
    for _ in range(run.done, STEPS):
        watch.step(run)
        watch.output(loss=run.step())
        run.save(Path.cwd())
        (watch.folder / f"log{run.done}").touch()
    if cleans_up:
        Path("last").unlink()


fixed_path = weightproof.Loop(elsewhere)
fixed_backup = weightproof.Loop(partial(elsewhere, cleans_up=True))
reshuffled = weightproof.Loop(shuffling)
correct = weightproof.Loop(train)
forgetful = weightproof.Loop(partial(train, kind=Forgetful))
overlong = weightproof.Loop(partial(train, counts_from_zero=True))
unsaved = weightproof.Loop(partial(train, every=100))
unwatched = weightproof.Loop(lambda watch: None)
