"""What torch users put together from several calls, which no survey of its classes finds.

Each takes 4 features, or stands where an optimizer or a scheduler does.
"""

import functools
from typing import Any, Dict, List

import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.optim import lr_scheduler, swa_utils

from weightproof.adapters.runtime.signatures import listings_of


def WithWeightNorm() -> Any:
    return parametrizations.weight_norm(nn.Linear(4, 3))


def WithSpectralNorm() -> Any:
    return parametrizations.spectral_norm(nn.Linear(4, 3))


def WithOrthogonalWeight() -> Any:
    return parametrizations.orthogonal(nn.Linear(4, 3))


def WithOwnParametrization() -> Any:
    return parametrize.register_parametrization(nn.Linear(4, 3), "weight", nn.PReLU())


def WithWeightNormHook() -> Any:
    return nn.utils.weight_norm(nn.Linear(4, 3))


def WithSpectralNormHook() -> Any:
    return nn.utils.spectral_norm(nn.Linear(4, 3))


def WithPruning() -> Any:
    return prune.l1_unstructured(nn.Linear(4, 3), "weight", 0.5)


def WithCumulativeStatistics() -> Any:
    return nn.BatchNorm1d(4, momentum=None)


def WithOneModuleTwice() -> Any:
    layer = nn.Linear(4, 4)
    return nn.Sequential(layer, nn.Tanh(), layer)


class WithOneParameterTwice(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = self.decoder = nn.Parameter(torch.ones(4, 3))

    def forward(self, x: Any) -> Any:
        return torch.tanh(x @ self.encoder) @ self.decoder.T


class WithEveryBuffer(nn.Module):
    """The output depends on each, and on state that is no tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mask", torch.zeros(4, dtype=torch.bool))
        self.register_buffer("table", torch.arange(4.0), persistent=False)
        self.register_buffer("absent", None)
        self.calls = 0

    def get_extra_state(self) -> Any:
        return {"calls": self.calls}

    def set_extra_state(self, state: Any) -> None:
        self.calls = state["calls"]

    def forward(self, x: Any) -> Any:
        if self.training:
            self.mean.lerp_(x.detach().mean(0), 0.5)
            self.mask.copy_(x[0] > 0)
            self.count += 1
            self.calls += 1
        return x - self.mean + (self.mask + self.table + self.count + self.calls) / 16


class WithLargeContainers(nn.Module):
    """As text, item 10 sorts before item 2, and these keys are in no order."""

    def __init__(self) -> None:
        super().__init__()
        self.items = nn.ModuleList(nn.Linear(4, 4) for _ in range(12))
        self.keyed = nn.ModuleDict([(key, nn.Linear(4, 4)) for key in ("b", "a", "10", "9")])
        self.shifts = nn.ParameterList(torch.zeros(4) for _ in range(12))

    def forward(self, x: Any) -> Any:
        for layer in (*self.items, *self.keyed.values()):
            x = torch.tanh(x + layer(x))
        return x + sum(shift / (1 + i) for i, shift in enumerate(self.shifts))


def WithMuon(parameters: Any, lr: float, momentum: float = 0.95, nesterov: bool = True) -> Any:
    matrices = [p for p in parameters if p.ndim == 2]
    return torch.optim.Muon(matrices, lr, momentum=momentum, nesterov=nesterov)


class WithLBFGS(torch.optim.LBFGS):
    """One iteration for each step, on the gradients that the training loop has left."""

    def __init__(self, parameters: Any, lr: float, history_size: int = 2) -> None:
        super().__init__(parameters, lr, max_iter=1, history_size=history_size)

    def step(self) -> Any:
        return super().step(lambda: 0.0)


class WithSparseAdam(torch.optim.SparseAdam):
    def step(self) -> Any:
        for parameter in self.param_groups[0]["params"]:
            parameter.grad = parameter.grad.to_sparse()
        return super().step()


def WithLambdaLR(optimizer: Any, last_epoch: int = -1) -> Any:
    return lr_scheduler.LambdaLR(optimizer, functools.partial(pow, 0.75), last_epoch)


def WithMultiplicativeLR(optimizer: Any, last_epoch: int = -1) -> Any:
    return lr_scheduler.MultiplicativeLR(optimizer, lambda step: 0.75, last_epoch)


def two_phases(optimizer: Any) -> Any:
    return [lr_scheduler.ConstantLR(optimizer, 0.5, 3), lr_scheduler.ExponentialLR(optimizer, 0.75)]


def WithSequentialLR(optimizer: Any) -> Any:
    return lr_scheduler.SequentialLR(optimizer, two_phases(optimizer), [3])


def WithChainedScheduler(optimizer: Any) -> Any:
    return lr_scheduler.ChainedScheduler(two_phases(optimizer))


def WithSWALR(optimizer: Any, anneal_epochs: int = 10, last_epoch: int = -1) -> Any:
    return swa_utils.SWALR(optimizer, 0.01, anneal_epochs, last_epoch=last_epoch)


class WithReduceLROnPlateau(lr_scheduler.ReduceLROnPlateau):
    """It is given made-up scores, which stay bad from before a checkpoint until after it."""

    def __init__(self, optimizer: Any, patience: int = 2, cooldown: int = 0) -> None:
        super().__init__(optimizer, factor=0.5, patience=patience, cooldown=cooldown)

    def step(self, loss: float) -> None:
        super().step([3.0, 2.0, 2.5, 2.5, 2.5, 1.0, 1.5, 1.5, 1.5][self.last_epoch % 9])


class Decay:
    """A function with state, which a scheduler's state dict holds."""

    def __init__(self) -> None:
        self.calls = 0

    def __call__(self, step: float) -> float:
        self.calls += 1
        return 0.875**self.calls


def WithStatefulLambdaLR(optimizer: Any, last_epoch: int = -1) -> Any:
    return lr_scheduler.LambdaLR(optimizer, Decay(), last_epoch)


def WithStatefulMultiplicativeLR(optimizer: Any, last_epoch: int = -1) -> Any:
    return lr_scheduler.MultiplicativeLR(optimizer, Decay(), last_epoch)


def WithStatefulCyclicLR(optimizer: Any, last_epoch: int = -1) -> Any:
    options = {"scale_fn": Decay(), "cycle_momentum": False, "last_epoch": last_epoch}
    return lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, 2, **options)


def WithOneCycleOfEpochs(optimizer: Any, last_epoch: int = -1) -> Any:
    return lr_scheduler.OneCycleLR(
        optimizer, 0.1, epochs=4, steps_per_epoch=4, last_epoch=last_epoch
    )


def assemblies() -> Any:
    by_role: Dict[str, List[Any]] = {
        "layers": [
            *(WithWeightNorm, WithSpectralNorm, WithOrthogonalWeight, WithOwnParametrization),
            *(WithWeightNormHook, WithSpectralNormHook, WithPruning, WithCumulativeStatistics),
            *(WithOneModuleTwice, WithOneParameterTwice, WithEveryBuffer, WithLargeContainers),
        ],
        "algorithms": [WithMuon, WithLBFGS, WithSparseAdam],
        "schedules": [
            *(WithLambdaLR, WithMultiplicativeLR, WithSequentialLR, WithChainedScheduler),
            *(WithSWALR, WithReduceLROnPlateau, WithOneCycleOfEpochs),
            *(WithStatefulLambdaLR, WithStatefulMultiplicativeLR, WithStatefulCyclicLR),
        ],
    }
    return listings_of(by_role)
