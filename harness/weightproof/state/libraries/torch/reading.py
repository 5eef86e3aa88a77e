"""State in torch modules, optimizers, schedulers, generators and data loaders."""

import sys
from functools import cache, partial
from typing import Any

from weightproof.state import arrays, plain, randomness
from weightproof.state.arrays import Fingerprint
from weightproof.state.support import is_a, is_known
from weightproof.state.walk import Place, Turn, Walk


def read(walk: Walk, value: Any, place: Place) -> bool:
    if is_a(value, "torch.nn", "Module"):
        _model(walk, value, place)
    elif is_a(value, "torch", "Tensor") and value.requires_grad and value.is_leaf:
        walk.later(Turn.PARAMETERS, place, lambda: _bare_parameter(walk, value, place))
    elif is_a(value, "torch.optim", "Optimizer"):
        _optimizer(walk, value, place)
    elif is_a(value, "torch.optim.lr_scheduler", "LRScheduler", "ReduceLROnPlateau"):
        place = walk.own(place, "scheduler", value, "torch").owning("declared")
        _scheduler(walk, value, place)
        walk.later(Turn.SLOTS, place, lambda: _scheduled(walk, value, place))
    elif is_a(value, "torch.utils.data", "DataLoader", "Dataset"):
        # Not through state_dict(): on a stateful loader that starts an epoch, and draws a seed.
        if getattr(value, "persistent_workers", False):
            place = walk.own(place, "loader", value, "torch")
        plain.visit_attributes(walk, value, place.owning("incidental"), plain.attributes(value))
    elif is_a(value, "torch", "Generator"):
        _generator(walk, value, place)
    elif is_a(value, "torch", "device", "dtype", "layout", "memory_format"):
        walk.add(place.being("incidental"), Fingerprint(str(value)))
    else:  # What connects the ranks holds no state of the training.
        return is_a(value, "torch.distributed", "ProcessGroup", "Logger", "Reducer")
    return True


def _generator(walk: Walk, source: Any, place: Place) -> None:
    state, device = source.get_state().numpy(), source.device.type
    if device == "cpu":
        state = state[8:]  # It begins with the seed, on which no later draw depends.
    other = int(arrays.of_generator(state.tobytes()).value[:8], 16)
    randomness.add(walk, place, source, state, partial(source.manual_seed, other))
    if place.variable == randomness.GLOBAL:
        walk.owners[place.path] = walk.owners[place.path]._replace(type=device)


def _model(walk: Walk, model: Any, place: Place) -> None:
    if is_a(model, "torch.optim.swa_utils", "AveragedModel"):
        place = walk.own(place, "average", model, "torch")._replace(kind="average")
    else:
        place = walk.own(place, "model", model, "torch")._replace(kind="weight")
    for name, module in model.named_modules(remove_duplicate=False):
        # A compiled model is the same model, whichever of the two runs compiled it.
        path = ".".join(filter(None, [place.path, name])).replace("._orig_mod", "")
        walk.paths.setdefault(id(module), path)
        for key, parameter in module._parameters.items():
            if parameter is not None:
                _parameter(walk, parameter, place, f"{path}.{key}")
        if module is model or walk.claim(module):
            _layer(walk, module, place, path)


def _layer(walk: Walk, module: Any, owner: Place, path: str) -> None:
    """What one module holds besides parameters."""
    for key, buffer in module._buffers.items():
        place = owner.owning("declared", "buffers").at(f"{path}.{key}")
        if key in module._non_persistent_buffers_set:  # A cache, unless training updates it.
            place = place._replace(role="held", kind="array")
        if buffer is not None:
            walk.add_array(place, buffer)
    if hasattr(module, "_orig_mod"):
        return
    mode = owner.owning("incidental", "mode").at(f"{path}.training")
    walk.visit(module.training, mode, partial(setattr, module, "training"))
    if type(module).__module__.startswith("torch.ao.") and not module._modules:
        # A quantized layer packs its weights, and shows them only in its state dict.
        walk.visit(dict(module.state_dict()), owner.owning("declared").at(f"{path}.packed"))
    base = sys.modules["torch"].nn.Module
    if getattr(type(module), "get_extra_state", None) not in (None, base.get_extra_state):
        extra = owner.owning("declared", kind="array").at(f"{path}.extra_state")
        walk.visit(module.get_extra_state(), extra)
    known = is_known(type(module))
    members = {
        name: member
        for name, member in vars(module).items()
        if name not in _module_internals()
        and not (name.startswith("_") and (known or _is_machinery(member)))
    }
    place = owner.owning("incidental" if known else "held", "attributes", "array").at(path)
    plain.visit_attributes(walk, module, place, members)


def _is_machinery(member: object) -> bool:
    """Whether it is a library's object, such as the trainer that Lightning gives a model."""
    return is_known(type(member)) and bool(plain.attributes(member))


@cache
def _module_internals() -> frozenset[str]:
    return frozenset(vars(sys.modules["torch"].nn.Module()))


def _parameter(walk: Walk, parameter: Any, owner: Place, path: str) -> None:
    place = owner.owning("declared").at(path)
    first = walk.names.setdefault(id(parameter), path)
    if first != path:
        walk.add(place, Fingerprint(f"tied to {first}"), place.kind, aliases=(first,))
        return
    if is_a(parameter, "torch.nn.parameter", "UninitializedParameter"):
        walk.add(place, Fingerprint("uninitialised"))
        return
    walk.add_array(place, parameter)
    frozen = owner.owning("declared", "frozen").at(f"{path}.requires_grad")
    walk.add(frozen, Fingerprint(str(parameter.requires_grad)), "trainable", about=path)
    if parameter.is_leaf and parameter.grad is not None:
        # Only later steps can tell whether a gradient is left over or still to be applied.
        pending = owner.owning("incidental", "gradients", "gradient").at(f"{path}.grad")
        walk.add_array(pending, parameter.grad, lambda _: setattr(parameter, "grad", None))


def _bare_parameter(walk: Walk, parameter: Any, place: Place) -> None:
    if id(parameter) not in walk.names:
        _parameter(walk, parameter, place._replace(path=place.component, kind="weight"), place.path)


def _optimizer(walk: Walk, optimizer: Any, place: Place) -> None:
    members = vars(optimizer)
    inner = members.get("optimizer", members.get("_optimizer"))
    if "param_groups" not in members and inner is not None:  # A wrapper that only forwards.
        if walk.claim(inner):
            _optimizer(walk, inner, place)
        return
    place = walk.own(place, "optimizer", optimizer, "torch")._replace(kind="array")
    walk.paths[id(optimizer)] = place.path
    walk.claim(optimizer.param_groups)
    walk.claim(optimizer.state)
    walk.later(Turn.SLOTS, place, lambda: _slots(walk, optimizer, place))
    for index, group in enumerate(optimizer.param_groups):
        settings = place.owning("declared", "param_groups", "setting")
        settings = settings.at(f"{place.path}.param_groups.{index}")
        walk.names[id(group)] = settings.path
        for key in sorted(group.keys() - {"params", "param_names"}, key=str):
            walk.visit(group[key], settings.child(key), partial(group.__setitem__, key))
    extra = {name: member for name, member in plain.public(members).items() if name != "defaults"}
    # A count of its own may act only after more steps than a check takes.
    counts = {name: extra.pop(name) for name in list(extra) if type(extra[name]) is int}
    plain.visit_attributes(walk, optimizer, place.owning("declared"), counts)
    plain.visit_attributes(walk, optimizer, place.owning("held"), extra)


def _slots(walk: Walk, optimizer: Any, owner: Place) -> None:
    """Slots are named by their parameter and not by position, so that a permutation shows."""
    place = owner.owning("declared", kind="slot")
    for index, group in enumerate(optimizer.param_groups):
        for position, parameter in enumerate(group["params"]):
            name = walk.names.get(id(parameter))
            if name is None:  # A master copy, or a tensor that the model has since replaced.
                name = f"{owner.path}.params.{index}.{position}"
                walk.add_array(place._replace(path=name, kind="weight"), parameter)
            updates = place.at(f"{owner.path}.updates[{name}]")
            walk.add(updates, Fingerprint(f"in group {index}"), "updates", about=name)
            for key, slot in optimizer.state.get(parameter, {}).items():
                here = place._replace(path=f"{owner.path}.{key}[{name}]", about=name)
                if arrays.is_array(slot):
                    walk.add_array(here, slot)
                else:
                    walk.visit(slot, here)


def _scheduled(walk: Walk, scheduler: Any, place: Place) -> None:
    optimizer = walk.paths.get(id(getattr(scheduler, "optimizer", None)), "")
    here = place.at(f"{place.path}.schedules").being("incidental")
    walk.add(here, Fingerprint(optimizer), "schedules", about=optimizer)


def _scheduler(walk: Walk, scheduler: Any, place: Place) -> None:
    """Private numbers such as `_step_count` differ in a scheduler that was rebuilt correctly."""
    members = dict(vars(scheduler))
    for index, part in enumerate(members.pop("_schedulers", ())):
        walk.claim(part)
        _scheduler(walk, part, place.child(f"schedulers.{index}"))
    private = {name: members.pop(name) for name in list(members) if name.startswith("_")}
    plain.visit_attributes(walk, scheduler, place, members)
    plain.visit_attributes(walk, scheduler, place.being("incidental"), private)
