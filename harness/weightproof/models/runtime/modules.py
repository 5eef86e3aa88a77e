"""Changing and reading any torch module."""

import copy  # noqa: F401
import random
import sys  # noqa: F401
import tempfile  # noqa: F401
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from weightproof.models.runtime.leaves import leaf_of

TORCH_OPERATIONS = {
    "set_weights": "perturb(model.state_dict().values())",
    "train": "train(model, forward)",
    "freeze": "next(model.parameters()).requires_grad_(False)",
    "cast": "model.to(torch.bfloat16)",
}
TORCH_ROUTES = {
    "state_dict": (
        'torch.save(model.state_dict(), folder + "/state.pt")',
        "model = build(seed=1).to({dtype})\n"
        'model.load_state_dict(torch.load(folder + "/state.pt"))',
    ),
    "deepcopy": ("", "model = copy.deepcopy(model)"),
}
PRETRAINED_ROUTES = {
    "pretrained": ("model.save_pretrained({place})", "model = {cls}.from_pretrained({place})"),
    "sharded": (
        'model.save_pretrained({place}, max_shard_size="100KB")',
        "model = {cls}.from_pretrained({place})",
    ),
}
TORCH_ASSERTION = "torch.testing.assert_close(got, expected, rtol=0, atol={}, check_dtype=False)"


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def perturb(tensors: Any) -> None:
    """Unless each value has moved, a load that initialises it again would not show."""
    for tensor in tensors:
        if torch.is_tensor(tensor) and tensor.is_floating_point():
            tensor.data += 0.02 * torch.rand_like(tensor)


def train(model: Any, forward: Any) -> None:
    seed_all(0)
    loss = forward(model.train()).sin().mean()
    if loss.requires_grad:
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        model.zero_grad()


def evaluate(model: Any, forward: Any) -> Any:
    seed_all(0)
    with torch.no_grad():
        return forward(model.eval())


def module_leaves(model: Any, shapes: Any = None) -> Iterator[Any]:
    """With the `shapes` of an earlier reading, a tensor that has grown is cut back to them."""
    first: dict[int, str] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        for key, tensor in {**module._parameters, **module._buffers}.items():
            if tensor is None or torch.nn.parameter.is_lazy(tensor):
                continue
            name, is_parameter = f"{path}.{key}".lstrip("."), key in module._parameters
            access = f"model.get_{'parameter' if is_parameter else 'buffer'}({name!r})"
            if is_parameter:
                other = first.setdefault(id(tensor), name)
                tie = f"{access} is model.get_parameter({other!r})"
                flag = tensor.requires_grad, f"{access}.requires_grad"
                yield leaf_of(f"{name}.requires_grad", "trainable", "trainable", *flag, about=name)
                if other != name:
                    yield leaf_of(f"tie({name})", "tie", "memory", other, tie, about=name)
            if shapes and tuple(shapes.get(name, tensor.shape)) != tensor.shape and tensor.ndim:
                access += f"[{', '.join(f':{size}' for size in shapes[name])}]"
                tensor = tensor[tuple(slice(size) for size in shapes[name])]
            value = "on the meta device" if tensor.is_meta else tensor
            if key in module._non_persistent_buffers_set:
                yield leaf_of(name, "unsaved buffer", "array", value, access, role="held")
            else:
                yield leaf_of(name, "weight" if is_parameter else "buffer", "weight", value, access)
