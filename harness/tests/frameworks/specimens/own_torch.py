"""Layers and optimizers as their authors write them, some with a mistake."""

from types import SimpleNamespace

import torch
from torch import nn


class Centering(nn.Module):
    def __init__(self, momentum=0.5):
        super().__init__()
        self.momentum = momentum
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.mean.lerp_(x.detach().mean(), self.momentum)
        return x - self.mean.clone()


class Annealing(nn.Module):
    """Its count is in no state dict."""

    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += self.training
        return x / (1 + self.calls)


class Demanding(nn.Module):
    def __init__(self, vocabulary):
        super().__init__()


class Warming(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr, "steps": 0})

    def count(self, group):
        group["steps"] += 1
        return group["steps"]

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            rate = group["lr"] * min(1, self.count(group) / 8)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter -= rate * parameter.grad


class Masking(Warming):
    """It draws from the global generator as it is made, and refuses an option only as it steps."""

    def __init__(self, params, lr=0.1, needs_a_gpu=False):
        super().__init__(params, lr)
        self.needs_a_gpu = needs_a_gpu
        for group in self.param_groups:
            group["share"] = float(torch.rand(()))

    def count(self, group):
        if self.needs_a_gpu:
            raise RuntimeError("There is no GPU.")
        return super().count(group) * group["share"]


class Forgetting(Warming):
    """Its count is in no state dict."""

    steps = 0

    def count(self, group):
        self.steps += 1
        return self.steps


class Late(nn.Linear):
    """Its count is in no state dict, and acts only after a hundred steps."""

    def __init__(self):
        super().__init__(4, 4)
        self.calls = 0

    def forward(self, x):
        self.calls += self.training
        return super().forward(x) * (2 if self.calls >= 100 else 1)


class Averaging(nn.Linear):
    """Its average is in an object that is no module."""

    def __init__(self):
        super().__init__(4, 4)
        self.average = SimpleNamespace(shadow=[torch.zeros(4, 4)])

    def forward(self, x):
        if self.training:
            self.average.shadow[0].lerp_(self.weight.detach().float(), 0.5)
        return super().forward(x)


class Remembering(nn.Linear):
    """It keeps its last output, which each step makes anew."""

    def __init__(self):
        super().__init__(4, 4)

    def forward(self, x):
        self.last = (y := super().forward(x)).detach()
        return y


def embedding():
    return nn.Embedding(16, 4)
