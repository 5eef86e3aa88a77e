"""torch, and so everything that is built on it."""

import sys
from typing import Any

from weightproof.state.libraries.torch import hooks, reading, tensors
from weightproof.state.randomness import GLOBAL
from weightproof.state.support import Lost, Support

_GLOBAL_STATES = {
    "cpu": ("torch.get_rng_state()", "torch.set_rng_state({}.cpu())"),
    "cuda": ("torch.cuda.get_rng_state()", "torch.cuda.set_rng_state({}.cpu())"),
    "xpu": ("torch.xpu.get_rng_state()", "torch.xpu.set_rng_state({}.cpu())"),
    "mps": ("torch.mps.get_rng_state()", "torch.mps.set_rng_state({}.cpu())"),
}


def _generators() -> dict[str, Any]:
    """A device's are left alone until the run has initialised it.

    Reading one would initialise it, and a seed that is set before then is applied late: after the
    state that the run's load restores.
    """
    torch = sys.modules["torch"]
    found = {"torch": torch.default_generator}
    for name in ("cuda", "xpu"):
        if (device := getattr(torch, name, None)) and device.is_initialized():
            found |= {f"{name}{n}": source for n, source in enumerate(device.default_generators)}
    if torch.backends.mps.is_available():
        found["mps"] = torch.mps._get_default_mps_generator()
    return found


def _seed(seed: int) -> None:
    for source in _generators().values():
        source.manual_seed(seed)


def _remedy(lost: Lost) -> str | None:
    leaf, owner = lost.leaves[0], lost.owner
    if owner is None:
        return None
    if owner.kind == "generator":
        if leaf.variable != GLOBAL:
            return lost.lines(
                f"{owner.access}.get_state()", f"{owner.access}.set_state(saved.cpu())"
            )
        get, put = _GLOBAL_STATES[owner.type]
        if leaf.rank is None:
            return lost.lines(get, put.format("saved"))
        return (
            f"gather every rank's {get} with dist.all_gather_object, put the list into the "
            f"checkpoint, and load it with {put.format('saved[rank]')}"
        )
    if leaf.kind == "trainable":
        return (
            "no state_dict holds requires_grad, so freeze or thaw the layers again after the load"
        )
    if owner.kind == "model" and leaf.role != "declared" and leaf.kind != "gradient":
        return "register it with register_buffer, or return it from the module's get_extra_state"
    if owner.kind == "optimizer" and all(leaf.kind == "counter" for leaf in lost.leaves):
        return f"keep {leaf.path} in the optimizer's `state` or `param_groups`, which are saved"
    return None


SUPPORT = Support(reading.read, tensors.ARRAYS, _generators, _seed, hooks.observe, remedy=_remedy)
