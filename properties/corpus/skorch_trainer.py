"""skorch's `Checkpoint` and `load_params`. With --lossy, the optimizer is left out."""

import sys
from pathlib import Path

import torch
from skorch import NeuralNetRegressor
from skorch.callbacks import Checkpoint

torch.manual_seed(0)
inputs = torch.randn(12, 4)
files = {"f_optimizer": None} if "--lossy" in sys.argv else {}
checkpoint = Checkpoint(monitor=None, dirname=sys.argv[1], **files)
net = NeuralNetRegressor(
    torch.nn.Linear(4, 1),
    optimizer=torch.optim.Adam,
    batch_size=4,
    train_split=None,
    callbacks=[checkpoint],
).initialize()
if Path(sys.argv[1], "history.json").exists():
    net.load_params(checkpoint=checkpoint)
net.partial_fit(inputs, inputs[:, :1], epochs=3 - len(net.history))
