"""torch, with its catalogue and with the classes of its users."""

import copy  # noqa: F401
from collections import OrderedDict  # noqa: F401
from types import SimpleNamespace  # noqa: F401
from typing import Any, Dict, List

import torch
from torch.optim import lr_scheduler, swa_utils  # noqa: F401

from weightproof.adapters.runtime.defaults import flat, versions_of
from weightproof.adapters.runtime.settings import attribute_settings, flattened
from weightproof.adapters.torch.runtime.assemblies import assemblies  # noqa: F401
from weightproof.adapters.torch.runtime.models import read, weights_of
from weightproof.adapters.torch.runtime.module_usages import usage_attributes  # noqa: F401
from weightproof.adapters.torch.runtime.schedule_usages import usage_averaging  # noqa: F401
from weightproof.adapters.torch.runtime.users import user_layers  # noqa: F401


def versions() -> Dict[str, str]:
    return versions_of("torch", "numpy")


def missing() -> List[str]:
    return [] if hasattr(torch.amp, "GradScaler") else ["optimizer.loss_scale"]


def reset() -> None:
    torch.compiler.reset()


def rest_of_state(run: Any) -> Dict[str, Any]:
    """The states of all parts but the optimizer, and what modules of other classes hold."""
    names = [name for name in ("scheduler", "scaler", "ema") if hasattr(run, name)]
    found = {k: v for n in names for k, v in flat(getattr(run, n).state_dict(), n).items()}
    if hasattr(run, "ema"):  # `AveragedModel` copies the buffers that it does not average.
        held = weights_of(run.ema.module).items()
        buffers = {name: b for name, b in held if not isinstance(b, torch.nn.Parameter)}
        found.update({f"copied/{name}": read(buffer) for name, buffer in buffers.items()})
    for path, module in run.model.named_modules():
        if not type(module).__module__.startswith("torch."):
            own = {k: v for k, v in vars(module).items() if k not in MODULE_ATTRIBUTES}
            own.update({key: module._buffers[key] for key in module._non_persistent_buffers_set})
            found.update(flat(opened(own), f"attribute/{path}"))
    return found


MODULE_ATTRIBUTES = set(vars(torch.nn.Module()))


def opened(value: Any, depth: int = 4) -> Any:
    """Plain objects as dicts. Parameters and modules are read elsewhere."""
    if not depth or callable(value) or isinstance(value, torch.nn.Parameter):
        return None
    if torch.is_tensor(value):
        return None if value.is_sparse or value.is_complex() else value
    if isinstance(value, (list, tuple)):
        return [opened(item, depth - 1) for item in value]
    members = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return value if members is None else {k: opened(v, depth - 1) for k, v in members.items()}


def settings(run: Any) -> Dict[str, str]:
    found = attribute_settings(run.optimizer, "run.optimizer")
    for i, group in enumerate(run.optimizer.param_groups):
        for key in (key for key in group if key != "params"):
            label = f"{type(run.optimizer).__name__}.{key}"
            found.update(flattened(group[key], label, f"run.optimizer.param_groups[{i}][{key!r}]"))
    for name in (name for name in ("scheduler", "scaler") if hasattr(run, name)):
        found.update(attribute_settings(getattr(run, name), f"run.{name}", public=True))
    for path, module in run.model.named_modules():
        found.update(attribute_settings(module, f"run.model.get_submodule({path!r})"))
    return found
