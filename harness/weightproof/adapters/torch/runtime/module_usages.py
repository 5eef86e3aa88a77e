"""Usages that change what a torch module holds. See `weightproof.adapters.runtime.observing`."""

import copy
from typing import Any, Dict

import torch
from torch import nn
from torch.nn.modules import module as modules
from torch.nn.utils import parametrizations, parametrize

from weightproof.adapters.runtime.observing import ROUNDING, Observations, copied
from weightproof.adapters.torch.runtime.saving_usages import seeded_model


def members(module: Any) -> Any:
    kinds = module.named_parameters, module.named_buffers, module.named_children
    return [" ".join(name for name, _ in kind()) for kind in kinds] + [
        " ".join(module.state_dict())
    ]


def usage_attributes() -> Observations:
    """Assigning registers a parameter, a buffer or a module, in the place of what had the name."""
    holder = nn.Module()
    holder.a = holder.c = 1
    holder.a, holder.b, holder.c = nn.Parameter(torch.ones(1)), nn.Buffer(torch.ones(1)), nn.Tanh()
    yield "the members", members(holder), ["a", "b", "c", "a b"]
    holder.register_buffer("b", torch.ones(1), persistent=False)
    holder.b = torch.zeros(1)
    yield "a buffer that is not persistent", [holder.b, members(holder)[3]], [torch.zeros(1), "a"]
    holder.register_buffer("b", torch.ones(1))
    yield "a buffer that is persistent again", members(holder)[3], "a b"
    holder.a = holder.b = holder.c = None
    yield "members that are None", members(holder), [""] * 4
    del holder.a
    holder.a, holder.b = nn.Tanh(), nn.Parameter(torch.ones(1))
    holder.c = nn.Parameter(torch.ones(1))
    holder.register_buffer("d", torch.ones(1), persistent=False)
    yield "members of another kind", members(holder), ["b c", "d", "a", "b c"]
    del holder.a, holder.b, holder.d
    holder.d = nn.Buffer(torch.ones(1))
    yield "members after some were deleted", members(holder), ["c", "d", "", "c d"]


def usage_registration_hooks() -> Observations:
    """What a global registration hook returns is registered instead."""
    parameter, buffer, child, holder = (
        nn.Parameter(torch.ones(1)),
        torch.ones(1),
        nn.Tanh(),
        nn.Module(),
    )
    holder.old = nn.ReLU()
    with modules.register_module_parameter_registration_hook(lambda *_: parameter):
        holder.a = nn.Parameter(torch.zeros(1))
    with modules.register_module_buffer_registration_hook(lambda *_: buffer):
        holder.register_buffer("b", torch.zeros(1))
    with modules.register_module_module_registration_hook(lambda *_: child):
        holder.c, holder.old = nn.ReLU(), None
    got = [holder.a is parameter, holder.b is buffer, holder.c is child, holder.old is child]
    yield "whether each hook's result is used", got, [True] * 4


def usage_shared_members() -> Observations:
    """`named_parameters` and `named_modules` give what is shared once, unless told otherwise."""
    layer = nn.Linear(1, 1, bias=False)
    model = nn.Sequential(layer, nn.Sequential(layer))
    for once, expected in {True: "0.weight", False: "0.weight 1.0.weight"}.items():
        names = " ".join(name for name, _ in model.named_parameters(remove_duplicate=once))
        yield f"the parameters, remove_duplicate={once}", names, expected
        found = model.named_modules(prefix="net", remove_duplicate=once)
        yield f"the modules, remove_duplicate={once}", [name for name, _ in found]
    layer.twin = layer.weight
    yield "a parameter under two names", len(list(model.parameters())), 1
    yield "the model's own parameters", list(model.parameters(recurse=False)), []


def usage_conversion() -> Observations:
    """`Module.to` converts parameters, gradients and buffers, in each of torch's three ways."""
    switches: Dict[str, Any] = {
        "in place": lambda on: None,
        "by swapping": torch.__future__.set_swap_module_params_on_conversion,
        "by overwriting": torch.__future__.set_overwrite_module_params_on_conversion,
    }
    for way, switch in switches.items():
        model = nn.Sequential(seeded_model(0), nn.GRU(4, 4))
        model(torch.ones(8, 4).cumsum(0))[0].sum().backward()
        weight, model[0][0].bias.requires_grad = model[0][0].weight, False
        model[0][2].mean.detach_()
        expected = copied(
            [(p.double(), p.grad.double(), p.requires_grad) for p in model.parameters()]
        )
        switch(True)
        try:
            model.double()
        finally:
            switch(False)
        got = [(p, p.grad, p.requires_grad) for p in model.parameters()]
        yield f"parameters converted {way}", got, expected
        yield (
            f"whether it is the old weight {way}",
            model[0][0].weight is weight,
            way != "by overwriting",
        )
        yield f"the output after converting {way}", model(torch.ones(8, 4).double().cumsum(0))


def usage_recurrent_weights() -> Observations:
    """A recurrent layer computes with a weight that was replaced, by whichever means."""
    torch.manual_seed(0)
    layer, other, x = nn.LSTM(2, 2), nn.LSTM(2, 2), torch.ones(3, 2)
    swapped = torch.func.functional_call(layer, dict(other.named_parameters()), x)
    yield "the output of functional_call", swapped, other(x)
    for name, parameter in other.named_parameters():
        setattr(layer, name, parameter)
    yield "the output with assigned weights", layer(x), other(x)
    yield "the output of a copy", copy.deepcopy(layer)(x), other(x)
    parametrizations.weight_norm(layer, "weight_hh_l0")
    yield "the output with a parametrized weight", layer(x), other(x), ROUNDING


class Doubled(nn.Module):
    def forward(self, weight: Any) -> Any:
        return 2 * weight

    def right_inverse(self, weight: Any) -> Any:
        return weight / 2


def parametrized(way: str) -> Any:
    torch.manual_seed(0)
    layer = nn.Linear(4, 3)
    if way == "two originals":
        return parametrizations.weight_norm(layer)
    if way == "a buffer":
        weight = layer.weight.detach()
        del layer.weight
        layer.register_buffer("weight", weight)
    return parametrize.register_parametrization(layer, "weight", Doubled())


def usage_parametrizations() -> Observations:
    """`torch.nn.utils.parametrize`: assigning, chaining, caching, transferring and removing."""
    value = torch.arange(1.0, 13).reshape(3, 4)
    for way, count in {"one original": 2, "two originals": 3, "a buffer": 1}.items():
        layer = parametrized(way)
        layer.weight = value.clone()
        yield f"an assigned weight, {way}", layer.weight, value, ROUNDING
        parametrize.register_parametrization(layer, "weight", Doubled())
        yield f"a weight with a second parametrization, {way}", layer.weight, 2 * value, ROUNDING
        layer.weight = value.clone()
        with parametrize.cached():
            first = layer.weight
            with parametrize.cached():
                yield (
                    f"the cached weight, {way}",
                    [layer.weight is first, first],
                    [True, layer.weight],
                )
            yield f"whether the outer cache stays, {way}", layer.weight is first, True
        with parametrize.cached():
            yield f"whether the cache is used again, {way}", layer.weight is first, False
        yield f"whether it is cached afterwards, {way}", layer.weight is layer.weight, False
        if way != "a buffer":
            other = parametrize.transfer_parametrizations_and_params(layer, nn.Linear(4, 3))
            named = parametrize.transfer_parametrizations_and_params(layer, nn.Module(), "weight")
            yield f"a weight transferred by name, {way}", named.weight, layer.weight
            yield f"a transferred weight, {way}", other.weight, layer.weight
        yield f"a copied weight, {way}", copy.deepcopy(layer).weight, layer.weight
        yield f"the members, {way}", members(layer)
        yield f"how many parameters there are, {way}", len(list(layer.parameters())), count
        facts = [parametrize.is_parametrized(layer, name) for name in (None, "weight", "bias")]
        yield f"what is parametrized, {way}", facts, [True, True, False]
        yield (
            f"the class before, {way}",
            parametrize.type_before_parametrizations(layer) is nn.Linear,
            True,
        )
        parametrize.remove_parametrizations(layer, "weight")
        yield f"the weight after removing, {way}", layer.weight, value, ROUNDING
        yield f"what is left after removing, {way}", [type(layer).__name__, members(layer)]
    layer = parametrized("one original")
    original = layer.parametrizations.weight.original
    expected = copied(original)
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    yield "the original", [layer.weight, layer.weight is original], [expected, True]


def usage_norm_hooks() -> Observations:
    """`weight_norm` and `spectral_norm` along each axis. Removing one keeps the output."""
    utils, x = nn.utils, torch.ones(1, 2, 3)
    for name, add, remove in [
        ("weight_norm", utils.weight_norm, utils.remove_weight_norm),
        ("spectral_norm", utils.spectral_norm, utils.remove_spectral_norm),
    ]:
        for cls, dim in [
            (nn.Conv1d, 0),
            (nn.Conv1d, 1),
            (nn.Conv1d, None),
            (nn.ConvTranspose1d, None),
        ]:
            torch.manual_seed(0)
            layer, way = add(cls(2, 3, 2), dim=dim), f"{name} of {cls.__name__}, dim={dim}"
            (layer(x).sum() + layer(x).sum()).backward()
            yield (
                f"the state with {way}",
                [layer.state_dict(), [p.grad for p in layer.parameters()]],
            )
            expected = layer.eval()(x)
            yield f"the output after removing {way}", remove(layer)(x), expected
            loaded = cls(2, 3, 2)
            loaded.load_state_dict(layer.state_dict())
            yield f"a plain layer's output after {way}", loaded(x), expected
            yield (
                f"the versions after {way}",
                layer.state_dict()._metadata,
                loaded.state_dict()._metadata,
            )


def usage_loading_after_removing_a_norm() -> Observations:
    """A layer whose `weight_norm` or `spectral_norm` was removed is a plain one again."""
    utils, saved = nn.utils, seeded_model(0)[0].state_dict()
    for name in ("weight_norm", "spectral_norm"):
        layer = getattr(utils, f"remove_{name}")(getattr(utils, name)(nn.Linear(4, 4)))
        layer.load_state_dict(saved)
        yield f"the state loaded after {name}", layer.state_dict(), saved


def usage_resetting_norms() -> Observations:
    """`reset_parameters` gives a new layer's state, and an untracked layer keeps its statistics."""
    torch.manual_seed(0)
    for cls in (nn.BatchNorm1d, nn.InstanceNorm1d):
        layer, new = (cls(2, affine=True, track_running_stats=True) for _ in range(2))
        layer(torch.rand(4, 2, 3))
        layer.weight.data.add_(1)
        layer.bias.data.add_(1)
        expected, layer.track_running_stats = copied(layer.state_dict()), False
        if cls is nn.BatchNorm1d:
            layer(torch.rand(4, 2, 3))
            yield "statistics that are no longer tracked", layer.state_dict(), expected
        layer.track_running_stats = True
        layer.reset_parameters()
        yield f"a {cls.__name__} that was reset", layer.state_dict(), new.state_dict()
