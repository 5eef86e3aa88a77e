"""A user's torch model, with every route that it has."""

import contextlib
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from weightproof.adapters.runtime.defaults import versions_of
from weightproof.models.runtime.leaves import attribute_leaves
from weightproof.models.runtime.modules import (
    PRETRAINED_ROUTES,
    TORCH_ASSERTION,
    TORCH_OPERATIONS,
    TORCH_ROUTES,
    evaluate,
    module_leaves,
    train,
)
from weightproof.models.runtime.own import model_and_batch, own_maker
from weightproof.models.runtime.pretrained import config_leaves, pretrained_operations

WHOLE_ROUTE = (
    'torch.save(model, folder + "/model.pt")',
    'model = torch.load(folder + "/model.pt", weights_only=False)',
)
ADAPTER_ROUTE = (
    "model.save_pretrained({place})",
    "model = build()\nmodel.load_adapter({place}, 'default', is_trainable=True)",
)


def versions() -> dict[str, str]:
    return versions_of("torch")


def recipe(name: str, place: list[str]) -> dict[str, Any]:
    model, batch = model_and_batch(own_maker(place), torch.nn.Module)
    stars = "**" if isinstance(batch, Mapping) else "*" * isinstance(batch, (tuple, list))
    forward = f"floats(model({stars}batch))"
    call = eval(f"lambda model: {forward}", {**globals(), "batch": batch})
    is_lazy = any(map(torch.nn.parameter.is_lazy, model.parameters()))
    routes = dict(own_routes(model))
    operations = dict(TORCH_OPERATIONS)
    if is_instance(model, "transformers", "PreTrainedModel"):
        operations |= pretrained_operations(model)
    if "adapter_alone" in routes:  # The file leaves out the base, so that has to stay as it is.
        operations = {"set_weights": "perturb(p for p in model.parameters() if p.requires_grad)"}
        operations["train"] = TORCH_OPERATIONS["train"]
    if not evaluate(model, call).isfinite().all():
        raise ValueError("its output for the batch is not finite")
    train(model, call)
    return {
        "definitions": f"seed_all(0)\nbatch = {name}()[1]",
        "build": f"seed_all(seed)\nmodel = {name}()[0]\n{'predict(model)' * is_lazy}\nreturn model",
        "forward": forward,
        "operations": operations,
        "routes": routes,
        "assertion": TORCH_ASSERTION,
    }


def is_instance(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def own_routes(model: Any) -> Iterator[tuple[str, Any]]:
    if is_instance(model, "peft", "PeftModel"):
        yield "adapter_alone", ADAPTER_ROUTE
    elif hasattr(model, "save_pretrained") and hasattr(model, "from_pretrained"):
        for name, route in PRETRAINED_ROUTES.items():
            if name == "pretrained" or is_instance(model, "transformers", "PreTrainedModel"):
                yield name, [source.replace("{cls}", "type(model)") for source in route]
    yield from TORCH_ROUTES.items()
    with contextlib.suppress(Exception):  # A class that is defined in a function has no such route.
        pickle.dumps(model)
        yield "whole", WHOLE_ROUTE


def floats(output: Any) -> Any:
    """All the floating-point tensors in an output, as one."""
    if torch.is_tensor(output):
        return output.flatten().float() if output.is_floating_point() else torch.zeros(0)
    parts = (
        output if isinstance(output, (Mapping, tuple, list)) else getattr(output, "__dict__", ())
    )
    parts = parts.values() if isinstance(parts, Mapping) else parts
    return torch.cat([torch.zeros(0), *map(floats, parts)])


def observe(model: Any, predict: Any) -> Any:
    """A prediction may count calls or update statistics, which is undone."""
    kept = [(module, dict(vars(module)), dict(module._buffers)) for module in model.modules()]
    values = [(buffer, buffer.detach().clone()) for buffer in model.buffers()]
    output = predict(model)
    for module, attributes, buffers in kept:
        for place, items in ((vars(module), attributes), (module._buffers, buffers)):
            place.clear()
            place.update(items)
    for buffer, value in values:
        buffer.data = value
    return output


def leaves(model: Any, shapes: Any = None) -> list[Any]:
    found = list(module_leaves(model, shapes))
    if is_instance(model, "transformers", "PreTrainedModel"):
        found += config_leaves(model)
    return [*found, *attribute_leaves({"model": model}, {leaf["path"] for leaf in found})]
