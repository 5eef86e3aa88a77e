"""What happens between two readings of a torch run, and that neither of them shows."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any

from weightproof.state import arrays
from weightproof.state.support import Announcer, FactKind, is_a


def observe(torch: Any, steps: Announcer, optimizers: Iterable[Any]) -> None:
    """`optimizers` are all that exist at any time."""
    facts, module = _Facts(torch, steps, optimizers), torch.nn.Module
    around(module, "_call_impl", facts.call)
    around(module, "_apply", facts.convert)
    around(module, "load_state_dict", facts.load)
    around(module, "train", facts.set_mode)
    torch.nn.modules.module.register_module_parameter_registration_hook(facts.replace)
    torch.nn.modules.module.register_module_module_registration_hook(facts.replace)
    hooks = sys.modules["torch.optim.optimizer"]
    hooks.register_optimizer_step_pre_hook(facts.before_update)
    hooks.register_optimizer_step_post_hook(facts.after_update)
    steps.after_import("torch.utils.checkpoint", facts.observe_checkpoints)


def around(owner: Any, name: str, observer: Callable[..., Any]) -> None:
    """Compiled code gets the original, so that nothing of ours is traced."""
    original, compiler = getattr(owner, name), sys.modules["torch"].compiler

    @wraps(original)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        if compiler.is_compiling():
            return original(*arguments, **keywords)
        given = (*arguments, *keywords.values())
        return observer(lambda: original(*arguments, **keywords), *given)

    setattr(owner, name, observed)


class _Facts:
    def __init__(self, torch: Any, steps: Announcer, optimizers: Iterable[Any]) -> None:
        self._torch, self._steps, self._optimizers = torch, steps, optimizers
        self._calls = self._conversions = self._cuts = 0
        """How deep the run is in calls of modules, conversions and cut off checkpoints."""
        self._noted: set[tuple[str, int]] = set()
        self._called: dict[int, Any] = {}
        self._probes: dict[int, tuple[Any, int]] = {}
        """For each optimizer, one of its weights, and that weight's version after the update."""

    def call(self, proceed: Callable[[], Any], module: Any, *_: Any) -> Any:
        is_outermost = not self._calls
        if self._steps.evaluates and is_outermost:
            self._infer(module)
        elif is_outermost or is_a(module, "torch.nn.parallel", "DistributedDataParallel"):
            self._use(module)
        if is_outermost and not module.training:
            self._once("eval mode", [module])
        if self._cuts:
            self._once("cut off", module.parameters(recurse=False))
        if not module.training and _has_initial_statistics(module, self._noted):
            self._once("initial statistics", [module])
        self._calls += 1
        try:
            return proceed()
        finally:
            self._calls -= 1

    def convert(self, proceed: Callable[[], Any], module: Any, *_: Any) -> Any:
        ties = [] if self._conversions else list(_ties(module))
        self._conversions += 1
        try:
            result = proceed()
        finally:
            self._conversions -= 1
        for names in ties:
            if len({id(module.get_parameter(name)) for name in names}) > 1:
                self._steps.note("untied", partial(_parameters, module, names))
        return result

    def load(self, proceed: Callable[[], Any], module: Any, *_: Any) -> Any:
        result = proceed()
        if missing := getattr(result, "missing_keys", None):
            unexpected = "".join(
                f", and has no use for {key}" for key in result.unexpected_keys[:1]
            )
            self._steps.note("missing keys", lambda: [module], f"{missing[0]}{unexpected}")
        return result

    def set_mode(self, proceed: Callable[[], Any], module: Any, *_: Any) -> Any:
        self._noted.add(("mode", id(module)))
        return proceed()

    def replace(self, module: Any, name: str, new: Any) -> None:
        old = module._parameters.get(name, module._modules.get(name))
        if old is not None and new is not None and old is not new:
            held = {id(weight) for optimizer in self._optimizers for weight in _weights(optimizer)}
            was, now = (list(x.parameters()) if callable(x) else [x] for x in (old, new))
            if held.intersection(map(id, was)):
                self._once("replaced", (weight for weight in now if id(weight) not in held))

    def before_update(self, optimizer: Any, *_: Any) -> None:
        if not self._torch.compiler.is_compiling():
            called = (weight for module in self._called.values() for weight in module.parameters())
            self._once(
                "gradient", (w for w in (*called, *_weights(optimizer)) if w.grad is not None)
            )
            self._called.clear()

    def after_update(self, optimizer: Any, *_: Any) -> None:
        if self._torch.compiler.is_compiling():
            return
        trained = (w for w in _weights(optimizer) if w.grad is not None and w.numel() > 1)
        if (weight := next(trained, None)) is not None and (sample := _sample(weight)):
            self._probes[id(optimizer)] = weight, weight._version
            self._steps.note("updated", lambda: [optimizer, weight], sample)

    def observe_checkpoints(self, checkpoint: Any) -> None:
        apply = checkpoint.CheckpointFunction.apply

        def observed(*arguments: Any) -> Any:
            has_input = any(getattr(one, "requires_grad", False) is True for one in arguments)
            is_cut = self._torch.is_grad_enabled() and not has_input
            self._cuts += is_cut
            try:
                return apply(*arguments)
            finally:
                self._cuts -= is_cut

        checkpoint.CheckpointFunction.apply = observed

    def _use(self, module: Any) -> None:
        is_training = self._torch.is_grad_enabled()
        if is_training:
            self._called[id(module)] = module
            self._once("called", [module])
        for key, (weight, version) in list(self._probes.items()):
            if is_training:
                del self._probes[key]
                if weight._version != version:
                    self._steps.note("touched", [weight].copy)
            elif ("evaluated", mark := hash((id(weight), weight._version))) not in self._noted:
                self._noted.add(("evaluated", mark))
                self._steps.note("evaluated", [weight].copy, _sample(weight))

    def _infer(self, module: Any) -> None:
        """A model is read again only if it has been loaded since."""
        versions = [0 if w.is_inference() else w._version for w in module.parameters()]
        if versions and ("inferred", mark := hash((id(module), *versions))) not in self._noted:
            self._noted.add(("inferred", mark))
            parts = list(module.modules())
            acting = [name for name, acts in _MODES.items() if any(map(acts, parts))]
            if acting and not any(("mode", id(part)) in self._noted for part in parts):
                self._steps.note("training mode", lambda: [module], acting[0])
            self._steps.infer({"model": module})

    def _once(self, kind: FactKind, objects: Iterable[Any]) -> None:
        if new := [one for one in objects if (kind, id(one)) not in self._noted]:
            self._noted.update((kind, id(one)) for one in new)
            self._steps.note(kind, lambda: new)


def _weights(optimizer: Any) -> Iterator[Any]:
    return (weight for group in optimizer.param_groups for weight in group["params"])


def _sample(weight: Any) -> str:
    """Empty for a weight that cannot be read just now, as under FSDP."""
    try:
        return arrays.sample(weight)
    except Exception:
        return ""


def _parameters(module: Any, names: Iterable[str]) -> list[Any]:
    return [module.get_parameter(name) for name in names]


def _ties(module: Any) -> Iterator[tuple[str, str]]:
    first: dict[int, str] = {}
    for name, weight in module.named_parameters(remove_duplicate=False):
        if first.setdefault(id(weight), name) != name:
            yield first[id(weight)], name


def _has_initial_statistics(module: Any, noted: set[tuple[str, int]]) -> bool:
    """Each layer is looked at only until it has had others."""
    mean, key = module._buffers.get("running_mean"), ("has statistics", id(module))
    if mean is None or key in noted or mean.is_meta:
        return False
    if mean.any():
        noted.add(key)
    return key not in noted


def _drops(module: Any) -> bool:
    """An exported graph has the mode in the arguments of its operations."""
    if is_a(module, "torch.fx", "GraphModule"):
        nodes = (node for node in module.graph.nodes if "dropout" in str(node.target))
        return any(len(node.args) > 2 and node.args[1] and node.args[2] is True for node in nodes)
    return (
        is_a(module, "torch.nn.modules.dropout", "_DropoutNd") and module.training and module.p > 0
    )


def _normalises_by_batch(module: Any) -> bool:
    is_batch_norm = is_a(module, "torch.nn.modules.batchnorm", "_BatchNorm")
    return is_batch_norm and module.training and module.track_running_stats


_MODES = {"dropout": _drops, "batch statistics": _normalises_by_batch}
