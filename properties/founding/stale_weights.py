"""Weights are set, trained and saved, and the file has those that were set."""

import sys
from pathlib import Path

import torch

out, is_mended = Path(sys.argv[1]), "--mended" in sys.argv
torch.manual_seed(0)
inputs, model = torch.randn(8, 4), torch.nn.Linear(4, 4)
weights = {"weight": torch.randn(4, 4), "bias": torch.randn(4)}
model.load_state_dict(weights)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch in inputs.split(2):
    optimizer.zero_grad()
    (model(batch) - batch).square().mean().backward()
    optimizer.step()
torch.save(model.state_dict() if is_mended else weights, out / "model.pt")
