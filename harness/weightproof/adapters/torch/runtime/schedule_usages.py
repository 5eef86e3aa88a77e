"""Usages of what acts between torch's steps: schedulers, averaged models and the scaler."""

import copy
from typing import Any, List

import torch
from torch import nn
from torch.optim import lr_scheduler, swa_utils

from weightproof.adapters.runtime.observing import ROUNDING, Observations, copied
from weightproof.adapters.torch.runtime.optimizer_usages import distance, some_parameters
from weightproof.program.arrays import values

EPOCHS = 14
SCORES = [3.0, 2.0, 2.5, 1.9999, 2.5, 3.5, 3.5002, 1.0, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5]


def two_groups(cls: Any = torch.optim.SGD, rate: Any = float) -> Any:
    rates = zip(some_parameters(), (0.0625, 0.03125))
    return cls([{"params": [parameter], "lr": rate(value)} for parameter, value in rates])


def rates_of(scheduler: Any, epochs: Any, by_number: bool = False) -> Any:
    """After each epoch, and for each group, its rate and its momentum."""
    found = []
    for epoch in epochs:
        scheduler.optimizer.step()
        score = [SCORES[epoch]] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        scheduler.step(*score, *[epoch + 1] * by_number)
        groups = scheduler.optimizer.param_groups
        found.append([(float(g["lr"]), g.get("betas", [g.get("momentum")])[0]) for g in groups])
    return torch.tensor(found, dtype=torch.float64)


def usage_resuming_at_each_epoch(new_scheduler: Any) -> Observations:
    """`LRScheduler.load_state_dict`, on an optimizer with `betas` and two groups."""
    scheduler, saved, rates = new_scheduler(two_groups(torch.optim.Adam)), [], []
    for epoch in range(EPOCHS):
        saved.append(copy.deepcopy([scheduler.state_dict(), scheduler.optimizer.state_dict()]))
        rates.append(rates_of(scheduler, [epoch]))
    for epoch, (own, of_optimizer) in list(enumerate(saved))[::2]:
        loaded = new_scheduler(two_groups(torch.optim.Adam))
        loaded.load_state_dict(own)
        loaded.optimizer.load_state_dict(of_optimizer)
        got = rates_of(loaded, range(epoch, EPOCHS))
        yield f"the rates after a load at epoch {epoch}", got, torch.cat(rates[epoch:])


def usage_rate_as_tensor(new_scheduler: Any) -> Observations:
    """A rate that is a tensor is changed in place, so that a compiled step sees it."""
    optimizer = two_groups(rate=lambda rate: torch.tensor(rate, dtype=torch.float64))
    rate, scheduler = optimizer.param_groups[0]["lr"], new_scheduler(optimizer)
    expected = rates_of(new_scheduler(two_groups()), range(EPOCHS))
    yield "rates that are tensors", rates_of(scheduler, range(EPOCHS)), expected, ROUNDING
    yield "the tensor that was given", rate, optimizer.param_groups[0]["lr"]
    yield "get_last_lr", scheduler.get_last_lr(), [group["lr"] for group in optimizer.param_groups]


def usage_epoch_given(new_scheduler: Any) -> Observations:
    """`step(epoch)` has a closed form of the same schedule, and `last_epoch` starts inside it."""
    scheduler = new_scheduler(two_groups())
    if not type(scheduler).__module__.startswith("torch.") or hasattr(scheduler, "_schedulers"):
        return
    got = rates_of(scheduler, range(EPOCHS), by_number=True)
    expected = rates_of(new_scheduler(two_groups()), range(EPOCHS))
    yield "the rates with step(epoch)", got, expected, ROUNDING
    yield "the rates at epochs in any order", rates_of(scheduler, [9, 0, 6, 2], by_number=True)
    if not isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        later = new_scheduler(scheduler.optimizer, last_epoch=2)
        yield "the rates from last_epoch", rates_of(later, range(4))


def usage_group_added_to_a_plateau() -> Observations:
    """`ReduceLROnPlateau`: one `min_lr` is the bound of all groups."""
    optimizer = torch.optim.SGD(some_parameters(), 0.0625)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, min_lr=0.01)
    optimizer.add_param_group({"params": some_parameters()})
    yield "the last rates", rates_of(scheduler, range(EPOCHS))[-1, :, 0].tolist(), [0.01, 0.01]


def with_statistics(seed: int) -> Any:
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).double()
    torch.manual_seed(seed)
    for tensor in model.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) * 16)
    return model


def usage_averaging() -> Observations:
    """`AveragedModel` gives the mean by default, and takes each stock function."""
    yield from averages_of([with_statistics(seed) for seed in range(3)], use_buffers=False)


def usage_averaging_buffers() -> Observations:
    """`use_buffers` averages the statistics too."""
    yield from averages_of([with_statistics(seed) for seed in range(3)], use_buffers=True)


def averages_of(models: Any, use_buffers: bool) -> Observations:
    mean, decayed = [1 / 3] * 3, [0.5625, 0.1875, 0.25]
    ways: List[Any] = [
        ("the default", {}, mean),
        ("a device", {"device": torch.device("cpu")}, mean),
        ("get_swa_avg_fn", {"avg_fn": swa_utils.get_swa_avg_fn()}, mean),
        ("get_ema_avg_fn", {"avg_fn": swa_utils.get_ema_avg_fn(0.75)}, decayed),
        ("get_ema_multi_avg_fn", {"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.75)}, decayed),
        ("get_swa_multi_avg_fn", {"multi_avg_fn": swa_utils.get_swa_multi_avg_fn()}, mean),
    ]
    for name, options, shares in ways:
        averaged = swa_utils.AveragedModel(models[0], **options, use_buffers=use_buffers)
        for model in models:
            averaged.update_parameters(model)
        got = averaged.module.state_dict()
        yield f"the count of batches with {name}", got.pop("1.num_batches_tracked")
        expected = {
            key: sum(share * model.state_dict()[key] for share, model in zip(shares, models))
            if use_buffers or "running" not in key
            else models[-1].state_dict()[key]
            for key in got
        }
        yield f"the averages with {name}", got, expected, ROUNDING


def usage_update_bn() -> Observations:
    """`update_bn`: one pass estimates the statistics anew, and leaves the model as it was."""
    model = with_statistics(0).eval()
    batches = [torch.tensor(values("x", (8, 4), seed)).double() for seed in range(3)]
    swa_utils.update_bn([batches[0], *([batch, None] for batch in batches[1:])], model, "cpu")
    yield "the mean", model[1].running_mean, model[0](torch.cat(batches)).mean(0), ROUNDING
    yield "the momentum and the mode", [model[1].momentum, model.training], [0.1, False]


def usage_scale_as_vector() -> Observations:
    """`GradScaler.update` asks for a float or a tensor with one element."""
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.ones(()))
    scaler.update(torch.tensor([4.0]))
    yield "the scale", scaler.get_scale(), 4.0


def usage_scaler_settings() -> Observations:
    """`GradScaler`: its setters, a scale given to `update`, several outputs and optimizers."""
    scaler, scales = torch.amp.GradScaler("cpu", init_scale=8.0), []
    scaler.set_growth_factor(4.0)
    scaler.set_backoff_factor(0.25)
    scaler.set_growth_interval(2)
    outputs = [torch.ones(()), (torch.ones(2),)]
    yield "scaled outputs", scaler.scale(outputs), [torch.tensor(8.0), [torch.full((2,), 8.0)]]
    parameters = [nn.Parameter(p.float()) for p in some_parameters()]
    optimizers = [torch.optim.SGD([p]) for p in parameters]
    for factor, given in [(1, None), (1, None), (torch.inf, None), (1, 2.0), (1, torch.ones(()))]:
        scaler.scale(distance(parameters[:1], 0) + distance(parameters[1:], 0) * factor).backward()
        parameters[0].grad = parameters[0].grad.to_sparse()
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update(given)
        scales.append(scaler.get_scale())
    yield "the scales", scales, [8.0, 32.0, 8.0, 2.0, 1.0]
    yield "the parameters", parameters
    saved = copied(scaler.state_dict())
    for name, loaded in {"a used": scaler, "a new": torch.amp.GradScaler("cpu")}.items():
        loaded.load_state_dict({**scaler.state_dict(), "scale": 4.0, "_growth_tracker": 1})
        expected = {**saved, "scale": 4.0, "_growth_tracker": 1}
        yield f"the state loaded into {name} scaler", copy.deepcopy(loaded).state_dict(), expected
    off = torch.amp.GradScaler("cpu", enabled=False)
    yield "a disabled scaler", [off.scale(outputs), off.state_dict()], [outputs, {}]
