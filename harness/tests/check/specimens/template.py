"""A sound script. The `script` fixture puts a test's own lines in the places that are marked."""

import copy  # noqa: F401
import os
import sys
from pathlib import Path

import torch
from torch import nn

out = Path(sys.argv[1])
torch.manual_seed(0)
inputs = torch.randn(16, 4)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
# [model]
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
# [setup]
first = 0
if (out / "last.pt").exists():
    saved = torch.load(out / "last.pt")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first = saved["epoch"]
    # [load]
# [ready]
for epoch in range(first, 4):
    for batch in inputs.split(8):
        loss = (model(batch) - batch.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        # [step]
    # [epoch]
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch + 1}
    # [save]
    torch.save(state, out / "last.tmp")
    os.replace(out / "last.tmp", out / "last.pt")
# [end]
