"""The parts that torch models are built from, and reading the state of a run."""

import re
from typing import Any, Dict

import numpy as np
import torch
from torch import nn

from weightproof.program.arrays import values

ROLES = {
    "momentum_buffer": "momentum",
    "exp_avg": "momentum",
    "exp_avg_sq": "velocity",
    "square_avg": "velocity",
    "max_exp_avg_sq": "velocity_hat",
    "grad_avg": "average_gradient",
    "sum": "squares",
    "mu_product": "product",
}
NORM_NAMES = {
    "weight": "gamma",
    "bias": "beta",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
}


def read(tensor: Any) -> Any:
    """A copy in NumPy, which has no bfloat16. float32 holds every one of those exactly."""
    if not torch.is_tensor(tensor):
        return np.array(tensor)
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy().copy()


def weights_of(model: Any) -> Dict[str, Any]:
    """Parameters and buffers, each named after the program's layer that it is part of."""
    found: Dict[str, Any] = {}
    for path, module in model.named_modules():
        owner = re.match(r"l\d(_tied)?|embed|head|$", path)[0] or "model"  # type: ignore[index]
        owner += "_mix" if path.endswith(".mix") else ""
        names = NORM_NAMES if "Norm" in type(module).__name__ else {"weight": "kernel"}
        names = {"weight": "embeddings"} if isinstance(module, nn.Embedding) else names
        # In a user's module such a buffer may be a cache. If it is more, training will show that.
        stock = type(module).__module__.startswith("torch.")
        unsaved = () if stock else module._non_persistent_buffers_set
        buffers = [item for item in module.named_buffers("", False) if item[0] not in unsaved]
        for key, tensor in [*module.named_parameters("", False), *buffers]:
            if all(tensor is not other for other in found.values()):
                name = f"{owner}.{names.get(key, key)}"
                while name in found:
                    name += "'"
                found[name] = tensor
    return found


def slots_of(optimizer: Any, weights: Dict[str, Any]) -> Dict[str, Any]:
    return {
        f"slot/{name}/{ROLES.get(role, role)}": slot
        for name, weight in weights.items()
        for role, slot in optimizer.state.get(weight, {}).items()
        if torch.is_tensor(slot) or isinstance(slot, (int, float))
    }


def state(run: Any) -> Dict[str, Any]:
    weights = weights_of(run.model)
    found = {**variables_of(run, weights), **slots_of(run.optimizer, weights)}
    return {name: read(value) for name, value in found.items()}


def variables_of(run: Any, weights: Dict[str, Any]) -> Dict[str, Any]:
    """All of the state but the slots, as torch holds it."""
    found = {f"weight/{name}": weight for name, weight in weights.items()}
    found.update({f"trainable/{name}": w.requires_grad for name, w in weights.items()})
    found.update({"structure/variables": len(weights), "counter/steps": run.steps})
    rates = [group.get("lr") for group in run.optimizer.param_groups]
    found.update({f"rate/{i}": rate for i, rate in enumerate(rates) if rate is not None})
    # Waiting gradients are still scaled, by a power of two.
    scale = run.scaler.get_scale() if hasattr(run, "scaler") else 1
    for name, w in weights.items() if hasattr(run, "window") else ():
        if w.requires_grad:
            found[f"accumulator/{name}"] = torch.zeros_like(w) if w.grad is None else w.grad / scale
    if hasattr(run, "ema"):
        averages = weights_of(run.ema.module).items()
        found.update({f"ema/{n}": a for n, a in averages if isinstance(a, nn.Parameter)})
        found["counter/averaged"] = run.ema.n_averaged
    if hasattr(run, "scaler"):
        scaler = run.scaler.state_dict()
        found.update(
            {"scale/value": scaler["scale"], "scale/good_steps": scaler["_growth_tracker"]}
        )
    for key, value in vars(run.scheduler).items() if hasattr(run, "scheduler") else ():
        if isinstance(value, (int, float)):
            found[f"counter/{key}"] = value
    return found


def infer(run: Any, x: Any) -> Any:
    return predict(run.model, x)


def predict(model: Any, x: Any) -> Any:
    model.eval()
    with torch.no_grad():
        return read(model(inputs(model, x)).float())


def inputs(model: Any, x: Any) -> Any:
    x = torch.from_numpy(x)
    return x.to(next(model.parameters()).dtype) if x.is_floating_point() else x


def new_value(name: str, old: Any, seed: int, awkward: bool = False) -> Any:
    if not old.is_floating_point():
        return old.clone()
    return torch.from_numpy(values(name, old.shape, seed, awkward)).to(old.dtype)


def new_values(model: Any, part: Any, seed: int, awkward: bool = False) -> Dict[str, Any]:
    """A state dict with new values for a part of the model."""
    names = {id(weight): f"weight/{name}" for name, weight in weights_of(model).items()}
    return {
        key: new_value(names[id(old)], old, seed, awkward) if id(old) in names else old
        for key, old in part.state_dict(keep_vars=True).items()
    }


def new_slots(run: Any, seed: int, awkward: bool = False) -> Any:
    """The optimizer's state dict, with new values for whichever slots exist by now."""
    names = {
        id(slot): name for name, slot in slots_of(run.optimizer, weights_of(run.model)).items()
    }
    saved = run.optimizer.state_dict()
    for index, slots in saved["state"].items():
        saved["state"][index] = {
            role: new_value(names[id(old)], old, seed, awkward)
            if id(old) in names and old.ndim
            else old
            for role, old in slots.items()
        }
    return saved


def assign_all(model: Any, part: Any, seed: int) -> None:
    with torch.no_grad():
        for key, value in new_values(model, part, seed).items():
            if not key.endswith("_extra_state"):
                part.state_dict(keep_vars=True)[key].copy_(value)


def layer_of(model: Any, name: str) -> Any:
    """The program's layer, from inside whatever holds it."""
    layer = getattr(model, name)
    while type(layer) in (nn.Sequential, Holder, Reshaped, Tokenized):
        layer = layer[0] if isinstance(layer, nn.Sequential) else layer.inner()
    return layer


def tied(layer: Any) -> Any:
    """Another linear layer over the same parameters."""
    other = nn.Linear(4, 4, bias=layer.bias is not None)
    other.weight, other.bias = layer.weight, layer.bias
    return other


def checkpoint(run: Any) -> Dict[str, Any]:
    parts = {name: part for name, part in vars(run).items() if hasattr(part, "state_dict")}
    return {"steps": run.steps, **{name: part.state_dict() for name, part in parts.items()}}


def restore(run: Any, saved: Dict[str, Any]) -> None:
    run.steps = saved["steps"]
    for name, part in vars(run).items():
        if name in saved and name != "steps":
            part.load_state_dict(saved[name])


class Reshaped(nn.Module):
    """From 4 features to 4, around a layer that takes another shape."""

    def __init__(self, layer: Any, shape: Any, inputs: int = 1, mix: bool = False) -> None:
        super().__init__()
        self.layer, self.shape, self.inputs, self.mix = layer, shape, inputs, None
        self.mix = nn.Linear(self.eval()(torch.ones(8, 4)).shape[1], 4) if mix else None

    def inner(self) -> Any:
        return self.layer

    def forward(self, x: Any) -> Any:
        h = x.reshape(len(x), *self.shape).movedim(-1, 1 if len(self.shape) == 2 else -1)
        h = self.layer(*[h] * self.inputs)
        h = h[0] if isinstance(h, tuple) else h
        h = h.movedim(1 if len(self.shape) == 2 else -1, -1).reshape(len(x), -1)
        return h if self.mix is None else self.mix(h)


class Tokenized(Reshaped):
    """Around a layer that takes tokens. Adding the input lets the layers before it train."""

    def forward(self, x: Any) -> Any:
        h = super().forward((x > 0).long())
        return h if self.mix is None else h + x


class Holder(nn.Module):
    """A custom module that keeps another in a container."""

    def __init__(self, layer: Any, container: str) -> None:
        super().__init__()
        held = nn.ModuleList([layer]) if container in ("nested_list", "list_in_dict") else layer
        self.held = nn.ModuleDict({"only": held}) if "dict" in container else nn.ModuleList([held])

    def inner(self) -> Any:
        held = next(self.held.children())
        return held[0] if isinstance(held, nn.ModuleList) else held

    def forward(self, x: Any) -> Any:
        return self.inner()(x)


class Net(nn.Module):
    """Each node of `graph` is a block's name or "-", then its inputs."""

    def __init__(self, blocks: Dict[str, Any], graph: str) -> None:
        super().__init__()
        self.graph = [node.split() for node in graph.split(";")]
        for name, block in blocks.items():
            self.add_module(name, block)

    def forward(self, x: Any) -> Any:
        h = [x]
        for name, *inputs in self.graph:
            a, *b = (h[int(i)] for i in inputs)
            h.append(a - b[0] if name == "-" else getattr(self, name)(a))
        return h[-1]
