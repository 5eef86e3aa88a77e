"""DeepXDE's `ModelCheckpoint` and `restore`. With --lossy, the rate decays by a schedule."""

import os
import sys
from pathlib import Path

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde

out = Path(sys.argv[1])
dde.config.set_random_seed(0)
data = dde.data.Function(dde.geometry.Interval(-1, 1), lambda x: x**2, 8, 4)
model = dde.Model(data, dde.nn.FNN([1, 8, 1], "tanh", "Glorot uniform"))
model.compile("adam", lr=0.05, decay=("step", 4, 0.5) if "--lossy" in sys.argv else None)
done = max((int(path.stem[6:]) for path in out.glob("model-*.pt")), default=0)
if done:
    model.restore(str(out / f"model-{done}.pt"))
    model.train_state.step = model.train_state.iteration = done
saving = dde.callbacks.ModelCheckpoint(str(out / "model"), period=3)
model.train(iterations=9 - done, callbacks=[saving], verbose=0)
