"""Steps in torch and all that is built on it: from a forward pass to the optimizer's update."""

import os
import sys
import weakref
from collections.abc import Callable
from functools import partial, wraps
from types import FunctionType
from typing import Any

from weightproof.state import variables
from weightproof.state.libraries.torch import facts, snapshots, tensors
from weightproof.state.support import Announcer, frames

_IDLE_CALLS = 64
"""A compiled function that changes no weight in so many calls in a row is no step."""


def observe(torch: Any, steps: Announcer) -> None:
    hooks = _Hooks(torch, steps)
    call, backward = torch.nn.Module._call_impl, torch.autograd.backward
    scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)  # It moved in torch 2.3.
    compile_, make_optimizer = torch.compile, torch.optim.Optimizer.__init__
    update_scale, save = scaler.update, torch.save

    # The call itself is wrapped, since torch's global hooks are given no keyword arguments.
    @wraps(call)
    def call_module(module: Any, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling() or hooks.is_inside or _is_capturing(torch):
            return call(module, *arguments, **keywords)
        hooks.is_inside = True
        try:
            trains = torch.is_grad_enabled() and hooks.forward(module)
            if trains:
                steps.output(batch={**dict(enumerate(arguments)), **keywords})
            result = call(module, *arguments, **keywords)
        finally:
            hooks.is_inside = False
        if trains:
            hooks.follow(result)
        return result

    @wraps(backward)
    def run_backward(losses: Any, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling() or hooks.is_inside or _is_capturing(torch):
            return backward(losses, *arguments, **keywords)
        hooks.begin()
        if isinstance(losses, torch.Tensor):
            steps.output(loss=losses.detach())
        hooks.is_inside = True  # Activation checkpointing calls modules again.
        try:
            return backward(losses, *arguments, **keywords)
        finally:
            hooks.is_inside = False

    @wraps(update_scale)
    def end_scaled_step(*arguments: Any, **keywords: Any) -> Any:
        hooks.end()  # The scaler may have skipped the update.
        return update_scale(*arguments, **keywords)

    @wraps(save)
    def save_file(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(f, str | os.PathLike):  # It is opened in C++, of which Python hears nothing.
            sys.audit("open", os.fspath(f), "wb", os.O_WRONLY)
        return save(obj, f, *arguments, **keywords)

    @wraps(compile_)
    def compile_function(function: Any = None, **options: Any) -> Any:
        if function is None:
            return partial(compile_function, **options)
        compiled = compile_(function, **options)
        return hooks.around(compiled) if isinstance(compiled, FunctionType) else compiled

    @wraps(make_optimizer)
    def note_optimizer(optimizer: Any, *arguments: Any, **keywords: Any) -> None:
        make_optimizer(optimizer, *arguments, **keywords)
        hooks.optimizers.add(optimizer)

    torch.save, torch.compile = save_file, compile_function
    torch.optim.Optimizer.__init__ = note_optimizer
    torch.nn.Module._call_impl = call_module
    torch.autograd.backward = run_backward
    scaler.update = end_scaled_step
    optimizers = sys.modules["torch.optim.optimizer"]
    optimizers.register_optimizer_step_pre_hook(hooks.before_update)
    optimizers.register_optimizer_step_post_hook(lambda *_: hooks.end())
    if steps.takes_notes:
        facts.observe(torch, steps, hooks.optimizers)
        snapshots.observe(torch, steps)


class _Token:
    """Lives as long as the graph of a forward pass."""


class _Hooks:
    """A forward pass may begin a step, and the backward pass shows that it did."""

    def __init__(self, torch: Any, steps: Announcer) -> None:
        self.is_inside = False
        self._torch, self._steps = torch, steps
        self._model: Any = None
        self._versions: dict[int, int] = {}
        self._callers: list[object] = []
        self._trained: tuple[Any, dict[int, int]] | None = None
        self._graph: weakref.ref[_Token] | None = None
        self._updated: set[int] = set()
        self.optimizers = weakref.WeakSet[Any]()

    def forward(self, module: Any) -> bool:
        """Whether this call of a module is part of training."""
        if not any(parameter.requires_grad for parameter in module.parameters()):
            return False
        if self._trained and _has_changed(*self._trained):
            self.end()  # The script has updated its weights without an optimizer.
        if self._steps.is_open:
            return True
        # A validation may hold on to its graph, but it calls the model from another line.
        callers: list[object] = [(frame.f_code, frame.f_lasti) for frame in frames()]
        if not self._is_under_way() or (module is self._model and callers != self._callers):
            self._model, self._versions, self._graph = module, _versions(module), None
            self._callers, outer = callers, variables.running_model()
            self._steps.may_begin({"model": module if outer is None else outer})
        return True

    def around(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        """No hook runs inside compiled code. A call of it is a step if it has changed weights."""
        steps, idle_calls = self._steps, 0

        def versions() -> list[int]:
            groups = (group for optimizer in self.optimizers for group in optimizer.param_groups)
            return [parameter._version for group in groups for parameter in group["params"]]

        @wraps(compiled)
        def call(*arguments: Any, **keywords: Any) -> Any:
            nonlocal idle_calls
            if self._torch.compiler.is_compiling():
                return compiled(*arguments, **keywords)
            if self.is_inside or steps.is_open or self._is_under_way() or idle_calls > _IDLE_CALLS:
                return compiled(*arguments, **keywords)
            before, self.is_inside = versions(), True
            steps.may_begin()
            steps.output(batch=[one for one in arguments if isinstance(one, self._torch.Tensor)])
            try:
                result = compiled(*arguments, **keywords)
            finally:
                self.is_inside = False
            idle_calls = idle_calls + 1 if versions() == before else 0
            if idle_calls:
                steps.never_began()
            else:
                steps.has_begun()
                steps.is_open = False
            return result

        return call

    def follow(self, result: Any) -> None:
        if self._model is not None and self._graph is None:
            results = self._torch.utils._pytree.tree_leaves(result)
            if node := next(filter(None, (getattr(r, "grad_fn", None) for r in results)), None):
                node.metadata["weightproof"] = token = _Token()
                self._graph = weakref.ref(token)

    def begin(self, optimizer: Any = None) -> None:
        if not self._steps.is_open:
            if not self._is_under_way():
                self._steps.may_begin({"optimizer": optimizer})
            model, self._model = self._model, None
            self._trained = None if model is None else (model, _versions(model))
            self._updated.clear()
            self._steps.has_begun()

    def before_update(self, optimizer: Any, arguments: Any, keywords: Any) -> None:
        """Gradients can be had without a backward pass, and then the update begins the step."""
        if self._torch.compiler.is_compiling() or self.is_inside:
            return
        has_closure = any(map(callable, (*arguments[1:], *keywords.values())))
        is_another_of_the_step = self._updated and id(optimizer) not in self._updated
        if not (
            self._steps.is_open or has_closure or is_another_of_the_step or _is_idle(optimizer)
        ):
            self.begin(optimizer)
        self._updated.add(id(optimizer))

    def end(self) -> None:
        if not self._torch.compiler.is_compiling():
            self._steps.is_open, self._trained = False, None

    def _is_under_way(self) -> bool:
        """Whether the last forward pass can still be that of a step.

        It was a trial if its graph is gone, or if weights have been loaded since.
        """
        if self._model is None or (self._graph is not None and self._graph() is None):
            return False
        return not _has_changed(self._model, self._versions)


def _is_capturing(torch: Any) -> bool:
    """Reading a tensor would spoil the capture of a CUDA graph."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def _versions(module: Any) -> dict[int, int]:
    return {id(parameter): parameter._version for parameter in module.parameters()}


def _has_changed(module: Any, before: dict[int, int]) -> bool:
    """Other parameters are no change: FSDP registers whole ones for a pass, and shards after it."""
    return any(before.get(key, version) != version for key, version in _versions(module).items())


def _is_idle(optimizer: Any) -> bool:
    """Before a load, libraries make an optimizer's slots by an update with gradients of zero."""
    weights = (weight for group in optimizer.param_groups for weight in group["params"])
    gradients = [tensors.local(weight.grad) for weight in weights if weight.grad is not None]
    return bool(gradients) and not any(gradient.any() for gradient in gradients)
