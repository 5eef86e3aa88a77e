"""Usages of torch's optimizers. See `weightproof.adapters.runtime.observing`."""

import copy
import functools
from typing import Any, List

import torch
from torch import nn

from weightproof.adapters.runtime.observing import (
    ROUNDING,
    Observations,
    copied,
    outcome,
    unless_refused,
)
from weightproof.program.arrays import values


def some_parameters(*shapes: Any) -> List[Any]:
    shapes = shapes or ((4, 2), (2,))
    return [nn.Parameter(torch.tensor(values("start", shape, 0)).double()) for shape in shapes]


def distance(parameters: Any, step: int) -> Any:
    """A loss, whose target is another in each step."""
    reals = [torch.view_as_real(p) if p.is_complex() else p for p in parameters]
    return sum(((p - torch.tensor(values("target", p.shape, step))) ** 2).sum() for p in reals)


def descend(optimizer: Any, steps: Any = (0, 1, 2), sparse: bool = False) -> List[Any]:
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    for step in steps:
        gradients = torch.autograd.grad(distance(parameters, step), parameters)
        for parameter, gradient in zip(parameters, gradients):
            parameter.grad = gradient.to_sparse() if sparse else gradient
        optimizer.step()
    return [torch.view_as_real(p) if p.is_complex() else p for p in parameters]


def step_with_closure(optimizer: Any, step: int, sparse: bool = False) -> Any:
    def closure() -> Any:
        optimizer.zero_grad()
        loss = distance(optimizer.param_groups[0]["params"], step)
        loss.backward()
        for parameter in optimizer.param_groups[0]["params"] if sparse else ():
            parameter.grad = parameter.grad.to_sparse()
        return loss

    return optimizer.step(closure)


def usage_closure(new_optimizer: Any) -> Observations:
    """`Optimizer.step`: a closure computes the gradients, and its loss is returned."""
    parameters = some_parameters()
    optimizer, loss = new_optimizer(parameters), distance(parameters, 0)
    yield "the loss that step(closure) returns", step_with_closure(optimizer, 0), loss
    expected = descend(new_optimizer(some_parameters()), [0])
    yield "the parameters after step(closure)", parameters, expected


def usage_implementations(new_optimizer: Any) -> Observations:
    """`torch.optim`, "Algorithms": `foreach` and `fused` compute what the plain loop does."""
    optimizer = new_optimizer(some_parameters())
    plain = {key: False for key in ("foreach", "fused") if optimizer.param_groups[0].get(key)}
    got, expected = (
        descend(one, range(6)) for one in (optimizer, new_optimizer(some_parameters(), **plain))
    )
    yield (
        f"the parameters with {' and '.join(plain) or 'a second optimizer'}",
        got,
        expected,
        ROUNDING,
    )


def usage_complex_parameters(new_optimizer: Any) -> Observations:
    """Complex numbers, "Optimizers": a step is that on `view_as_real` of the parameter."""
    pairs = [nn.Parameter(torch.view_as_complex(p.detach())) for p in some_parameters()]
    expected = descend(new_optimizer(some_parameters()))
    yield unless_refused(
        "complex parameters", lambda: descend(new_optimizer(pairs)), expected, ROUNDING
    )


def usage_sparse_gradients(new_optimizer: Any) -> Observations:
    """A sparse gradient that has every element is the dense one."""
    optimizer = new_optimizer(some_parameters())
    expected = descend(new_optimizer(some_parameters()))
    yield unless_refused(
        "parameters with sparse gradients",
        lambda: descend(optimizer, sparse=True),
        expected,
        ROUNDING,
    )


def usage_options_as_tensors(new_optimizer: Any) -> Observations:
    """The optimizers' signatures: `lr` and `betas` may be tensors."""
    usual = new_optimizer(some_parameters())
    expected, group = descend(usual), usual.param_groups[0]
    tensors = {"lr": torch.tensor(group["lr"], dtype=torch.float64)}
    if isinstance(usual, torch.optim.Adam):
        tensors["betas"] = tuple(torch.tensor(group["betas"], dtype=torch.float64))
    yield unless_refused(
        "parameters under options that are tensors",
        lambda: descend(new_optimizer(some_parameters(), **tensors)),
        expected,
        ROUNDING,
    )


def usage_differentiable_step(new_optimizer: Any) -> Observations:
    """`differentiable`: autograd goes through the step, which is otherwise the same."""
    usual = new_optimizer(some_parameters())
    group = usual.param_groups[0]
    if "differentiable" not in group or group.get("foreach") or group.get("fused"):
        return  # These two do not support it.
    learned = isinstance(usual, (torch.optim.SGD, torch.optim.Adam))

    def descended() -> Any:
        parameters = [p.clone() for p in some_parameters()]
        for parameter in parameters:
            parameter.retain_grad()
        optimizer = new_optimizer(parameters, differentiable=True)
        for key in ("lr", "weight_decay", "betas") if learned else ():
            if group.get(key):
                tensor = torch.tensor(group[key], dtype=torch.float64, requires_grad=True)
                optimizer.param_groups[0][key] = tuple(tensor) if tensor.ndim else tensor
        return descend(optimizer)

    yield unless_refused("differentiable steps", descended, descend(usual), ROUNDING)


def usage_added_group(new_optimizer: Any) -> Observations:
    """`Optimizer.add_param_group`: the group gets the defaults, and is trained from then on."""
    first, second = some_parameters()
    optimizer = new_optimizer([first])
    optimizer.add_param_group({"params": second})
    expected = descend(new_optimizer(some_parameters()))
    yield "parameters of which one was added", descend(optimizer), expected
    twice = outcome(lambda: optimizer.add_param_group({"params": [first]}))
    yield "adding a parameter twice", twice, "refused"


def usage_steps_saved_as_numbers(new_optimizer: Any) -> Observations:
    """Earlier releases saved numbers where there are tensors now, and fewer options."""
    optimizer = new_optimizer(some_parameters())
    parameters = [nn.Parameter(p.detach().clone()) for p in descend(optimizer)]
    saved = copy.deepcopy(optimizer.state_dict())
    for key in ("maximize", "foreach", "fused", "capturable", "differentiable"):
        is_older = not isinstance(optimizer, torch.optim.Adafactor)  # It is newer than these.
        if is_older and not saved["param_groups"][0].get(key, True):
            del saved["param_groups"][0][key]
    for slots in saved["state"].values():
        slots.update({k: v.item() for k, v in slots.items() if torch.is_tensor(v) and not v.ndim})
    loaded = new_optimizer(parameters)
    loaded.load_state_dict(saved)
    yield "the state from numbers", loaded.state_dict()["state"]
    yield "training on from numbers", descend(loaded), descend(optimizer), ROUNDING
    saved = optimizer.state_dict()
    saved["param_groups"] = [{key: saved["param_groups"][0][key] for key in ("params", "lr")}]
    loaded.load_state_dict(saved)
    yield "the options that a load fills in", loaded.state_dict()["param_groups"]


def usage_scaled_step(new_optimizer: Any) -> Observations:
    """`GradScaler.step` unscales by itself, and skips a step whose gradients are not finite."""
    parameters, usual = ([nn.Parameter(p.float()) for p in some_parameters()] for _ in range(2))
    optimizer, scaler = new_optimizer(parameters), torch.amp.GradScaler("cpu", init_scale=8.0)
    for step, factor in [(0, 1), (1, float("inf")), (1, 1), (2, 1)]:
        optimizer.zero_grad()
        scaler.scale(distance(parameters, step) * factor).backward()
        if step == 2:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
    yield "parameters after scaled steps", parameters, descend(new_optimizer(usual)), ROUNDING


def usage_named_parameters() -> Observations:
    """`Optimizer.state_dict`: names are saved, and a load that has none keeps them."""
    optimizer = torch.optim.Adam(zip(["weight", "bias"], some_parameters()))
    optimizer.load_state_dict(torch.optim.Adam(some_parameters()).state_dict())
    group = optimizer.state_dict()["param_groups"][0]
    yield "the names of the parameters", group["param_names"], ["weight", "bias"]
    nameless = outcome(lambda: optimizer.add_param_group({"params": some_parameters()}))
    yield "adding parameters without names", nameless, "refused"


def usage_optimizer_hooks() -> Observations:
    """A hook that returns a state dict replaces it. State under other keys is kept as it is."""
    optimizer, loaded = (torch.optim.Adam(some_parameters()) for _ in range(2))
    optimizer.state["calls"] = {"count": 3}
    optimizer.register_state_dict_post_hook(lambda _, saved: {"wrapped": saved})
    loaded.register_load_state_dict_pre_hook(lambda _, saved: saved["wrapped"])
    descend(optimizer)
    loaded.load_state_dict(optimizer.state_dict())
    yield "the state through hooks", loaded.state_dict(), optimizer.state_dict()["wrapped"]
    yield "state of no parameter", loaded.state["calls"], {"count": 3}


def usage_zero_grad() -> Observations:
    """Gradients become `None`, or zeros that are part of no graph."""
    for name, holder_of in {
        "Module": nn.ParameterList,
        "Optimizer": torch.optim.SGD,
        "foreach": lambda parameters: torch.optim.SGD(parameters, foreach=True),
    }.items():
        parameters = some_parameters()
        holder = holder_of([*parameters, *some_parameters()])
        for create_graph in (False, True):
            distance(parameters, 0).backward(create_graph=create_graph)
            holder.zero_grad(set_to_none=False)
            got = [(p.grad.abs(), p.grad.requires_grad) for p in parameters]
            zeros = [(torch.zeros_like(p), False) for p in parameters]
            yield f"{name}: zeroed gradients, create_graph={create_graph}", got, zeros
        holder.zero_grad()
        yield f"{name}: dropped gradients", [p.grad for p in parameters], [None, None]


def usage_line_search() -> Observations:
    """LBFGS with a closure, on functions that make its line search bracket, zoom and give up."""
    losses: Any = {
        "a valley": lambda p: ((1 - p[:-1]) ** 2 + 100 * (p[1:] - p[:-1] ** 2) ** 2).sum(),
        "waves": lambda p: (torch.sin(5 * p) + p**2 / 8).sum(),
        "a kink": lambda p: ((p - 3).abs() + torch.exp(p) / 64).sum(),
    }
    searches = [(None, 0.0625), ("strong_wolfe", 0.01), ("strong_wolfe", 1), ("strong_wolfe", 32)]
    for name, loss_of in losses.items():
        for search, rate in searches:
            (point,) = some_parameters((4,))
            optimizer = torch.optim.LBFGS([point], rate, 8, history_size=3, line_search_fn=search)
            tried: List[Any] = []

            def closure(point: Any = point, loss_of: Any = loss_of, tried: Any = tried) -> Any:
                point.grad, loss = None, loss_of(point)
                loss.backward()
                tried.append(point.tolist())
                return loss

            first = copied(loss_of(point))
            returned = [optimizer.step(closure) for _ in range(3)]
            yield f"the first loss on {name}, {search} at {rate}", returned[0], first
            yield f"the points tried on {name}, {search} at {rate}", torch.tensor(tried)
            yield f"the state on {name}, {search} at {rate}", [point, optimizer.state[point]]


def usage_optimizers_for_special_parameters() -> Observations:
    """Muon takes only matrices, and SparseAdam only sparse gradients."""
    makers = {
        "SparseAdam": torch.optim.SparseAdam,
        "Muon": torch.optim.Muon,
        "Muon like AdamW": lambda some: torch.optim.Muon(some, adjust_lr_fn="match_rms_adamw"),
    }
    for name, make in makers.items():
        parameters, usual = (some_parameters((4, 2), (2, 4)) for _ in range(2))
        loss, sparse = distance(parameters, 0), name == "SparseAdam"
        yield f"the loss of {name}", step_with_closure(make(parameters), 0, sparse), loss
        yield f"the parameters of {name}", parameters, descend(make(usual), [0], sparse)
    for name, tensor in {"sparse": torch.eye(2).to_sparse(), "complex": torch.eye(2) * 1j}.items():
        made = outcome(functools.partial(torch.optim.SparseAdam, [tensor]))
        yield f"SparseAdam on a {name} parameter", made, "refused"
