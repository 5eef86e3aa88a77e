"""The model is converted after its average was set up, which goes on following the old one."""

import copy
import sys

import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

torch.manual_seed(0)
inputs, original = torch.randn(12, 4), torch.nn.Linear(4, 4)
average = AveragedModel(original, multi_avg_fn=get_ema_multi_avg_fn(0.9))
model = torch.fx.symbolic_trace(copy.deepcopy(original))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch in inputs.split(2):
    optimizer.zero_grad()
    (model(batch) - batch).square().mean().backward()
    optimizer.step()
    average.update_parameters(model if "--mended" in sys.argv else original)
