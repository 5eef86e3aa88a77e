"""Laying a model out on the ranks, and giving each its part of a batch."""

from datetime import timedelta
from typing import Any, Dict, List, Tuple

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from weightproof.adapters.torch.runtime.models import Holder, Reshaped, weights_of
from weightproof.adapters.torch_distributed.runtime.ranks import OF_THIS_GROUP, PATIENCE


def further_groups() -> Dict[str, Any]:
    """They are always made in one order, since torch's caches know a group by its number."""
    if "grid" not in OF_THIS_GROUP:
        size = dist.get_world_size()
        shape = (1, size) if size % 2 else (2, size // 2)
        OF_THIS_GROUP["grid"] = init_device_mesh("cpu", shape, mesh_dim_names=("rows", "columns"))
        OF_THIS_GROUP["writers"] = dist.new_group(timeout=timedelta(seconds=PATIENCE))
    return OF_THIS_GROUP


def lay_out(model: Any, layout: str) -> None:
    """Shard the weights in place, if this layout does."""
    if layout in ("fsdp", "tp"):
        line = init_device_mesh("cpu", (dist.get_world_size(),))
        (shard_weights if layout == "fsdp" else split_layers)(model, line)
    elif layout == "hsdp":
        shard_weights(model, further_groups()["grid"])
    elif layout == "fsdp_tp":
        split_layers(model, further_groups()["grid"]["columns"])
        shard_weights(model, further_groups()["grid"]["rows"])


def is_tied(module: Any, model: Any) -> bool:
    uses = [id(p) for _, p in model.named_parameters(remove_duplicate=False)]
    return any(uses.count(id(p)) > 1 for p in module.parameters())


def shard_weights(model: Any, mesh: Any) -> None:
    """Each block of layers is a group of its own. Single and tied layers stay with the root."""
    for child in model.children():
        if isinstance(child, (nn.Sequential, Holder, Reshaped)) and not is_tied(child, model):
            fsdp.fully_shard(child, mesh=mesh)
    fsdp.fully_shard(model, mesh=mesh)


def own_linears(module: Any) -> List[Any]:
    """Not those inside torch's other layers, which may use their weights without calling them."""
    if type(module) is nn.Linear:
        return [module]
    children = [module.mix] if isinstance(module, Reshaped) else module.children()
    return [linear for child in children if child is not None for linear in own_linears(child)]


def split_layers(model: Any, mesh: Any) -> None:
    """Linear layers are split by columns and by rows in turn."""
    styles = ColwiseParallel(output_layouts=Replicate()), RowwiseParallel(input_layouts=Replicate())
    for i, linear in enumerate([m for m in own_linears(model) if not is_tied(m, model)]):
        parallelize_module(linear, mesh, styles[i % 2])


def layer_of(model: Any, name: str) -> Any:
    """The program's layer, from inside whatever holds it. FSDP gives a holder a subclass."""
    layer = getattr(model, name)
    while hasattr(layer, "reshard") or type(layer) in (nn.Sequential, Holder, Reshaped):
        layer = layer[0] if isinstance(layer, nn.Sequential) else layer.inner()
    return layer


def shards_of(model: Any) -> Dict[str, Any]:
    return {name: w for name, w in weights_of(model).items() if isinstance(w, DTensor)}


def reshard(model: Any) -> None:
    """`fully_shard` asks for this before parameters are handled after a forward pass."""
    for module in model.modules():
        if hasattr(module, "reshard"):
            module.reshard()


def own_part(parts: int, x: Any, y: Any) -> Tuple[Any, Any, float]:
    """This rank's rows, and the factor that makes the mean over the ranks that of the batch."""
    rows = np.array_split(np.arange(len(x)), parts)[
        dist.get_rank() * parts // dist.get_world_size()
    ]
    return x[rows], y[rows], len(rows) * parts / len(x)


def mean_over_ranks(value: Any) -> Any:
    total = value.detach().double()
    dist.all_reduce(total)
    return (total / dist.get_world_size()).to(value.dtype)


def add_buffers(model: Any, kinds: List[str], seed: int) -> None:
    numbers = torch.from_numpy(np.random.RandomState(seed).randint(0, 99, 16))
    buffers = {
        "scalar": torch.tensor(0.0),
        "integer": numbers,
        "boolean": numbers % 2 == 0,
        "double": torch.zeros(3, dtype=torch.float64),
        "empty": torch.zeros(0, 2),
    }
    for kind in kinds:
        model.register_buffer(f"{kind}_buffer", buffers[kind])
