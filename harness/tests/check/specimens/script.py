"""A training command that knows nothing of weightproof. Its first argument adds one habit."""

import os
import random
import subprocess
import sys
import time

import torch

habit, *rest = sys.argv[1:]
torch.manual_seed(0)
weights = torch.nn.Linear(3, 1)
sgd = torch.optim.SGD(weights.parameters(), lr=0.1, momentum=0.9)
data, done = torch.randn(6, 3), 0
if habit == "unseeded-order":
    data = data[random.sample(range(6), 6)]
if habit == "daemon":
    sleeper = subprocess.Popen(["sleep", rest[0]], start_new_session=True)
path = rest[0] if habit == "elsewhere" else "last.pt"
if os.path.exists(path) and habit != "elsewhere":
    model, slots, done = torch.load(path)
    weights.load_state_dict(model)
    sgd.load_state_dict(slots)

for step in range(done, 10**6 if habit == "endless" else 0 if habit == "idle" else 6):
    sgd.zero_grad()
    (weights(data[step % 6]) - 1).square().sum().backward()
    if habit == "noisy":
        weights.bias.grad += 1e-5 * (time.time_ns() % 1000) / 1000
    sgd.step()
    if step % 2:
        torch.save([weights.state_dict(), sgd.state_dict(), step + 1], path)
print("Trained.")
