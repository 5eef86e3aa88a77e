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
from weightproof.adapters.torch.runtime.users import user_layers  # noqa: F401


def versions() -> Dict[str, str]:
    return versions_of("torch", "numpy")


def missing() -> List[str]:
    return [] if hasattr(torch.amp, "GradScaler") else ["optimizer.loss_scale"]


def reset() -> None:
    torch.compiler.reset()


def rest_of_state(run: Any) -> Dict[str, Any]:
    """Not the optimizer's, which has canonical names, and may be a user's with modes."""
    names = [name for name in ("scheduler", "scaler", "ema") if hasattr(run, name)]
    return {k: v for n in names for k, v in flat(getattr(run, n).state_dict(), n).items()}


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
