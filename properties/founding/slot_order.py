"""A refactoring declares two layers in another order, and each gets the other's Adam slots."""

import sys
from pathlib import Path

import torch

checkpoint, is_mended = Path(sys.argv[1], "last.pt"), "--mended" in sys.argv
torch.manual_seed(0)
inputs = torch.randn(12, 4)
names = ["value", "gate"] if "--refactored" in sys.argv else ["gate", "value"]
model = torch.nn.ModuleDict({name: torch.nn.Linear(4, 4) for name in names})
parameters = sorted(model.named_parameters()) if is_mended else model.named_parameters()
optimizer, done = torch.optim.Adam([weight for _, weight in parameters], lr=0.01), 0
if checkpoint.exists():
    weights, slots, done = torch.load(checkpoint)
    model.load_state_dict(weights)
    optimizer.load_state_dict(slots)

for step, batch in list(enumerate(inputs.split(2), 1))[done:]:
    optimizer.zero_grad()
    (model["gate"](batch).sigmoid() * model["value"](batch) - batch).square().mean().backward()
    optimizer.step()
    if step % 2 == 0:
        torch.save([model.state_dict(), optimizer.state_dict(), step], checkpoint)
