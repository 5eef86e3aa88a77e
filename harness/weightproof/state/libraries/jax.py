"""JAX. A step is a call of an outermost jitted function that takes a gradient."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, update_wrapper, wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weightproof.state import variables
from weightproof.state.arrays import is_array, other_values
from weightproof.state.support import Announcer, Arrays, Support, is_a, is_known

_running: list["_Jitted"] = []


def observed(jit: Callable[..., Any], steps: Announcer) -> Callable[..., Any]:
    @wraps(jit)
    def observing(*arguments: Any, **options: Any) -> Any:
        if is_known(sys._getframe(1)):
            return jit(*arguments, **options)
        if not arguments and "fun" not in options:
            return partial(observing, **options)
        function = arguments[0] if arguments else options["fun"]
        return _Jitted(function, jit(*arguments, **options), steps)

    return observing


def _observe(jax: Any, steps: Announcer) -> None:
    jax.jit, jax.pmap = observed(jax.jit, steps), observed(jax.pmap, steps)
    for name in ("grad", "value_and_grad", "vjp"):
        setattr(jax, name, _differentiating(getattr(jax, name), steps, at_once=name == "vjp"))


def _differentiating(
    differentiate: Callable[..., Any], steps: Announcer, *, at_once: bool
) -> Callable[..., Any]:
    """Outside any jitted function, each call of what it returns is a step by itself."""

    def noting(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def noted(*arguments: Any, **keywords: Any) -> Any:
            if _running:
                _running[0].is_step = True
            elif not (at_once or steps.is_open or _is_traced(sys.modules["jax"], arguments)):
                steps.may_begin()
                steps.has_begun()
                steps.is_open = False
            return function(*arguments, **keywords)

        return noted

    @wraps(differentiate)
    def observing(*arguments: Any, **keywords: Any) -> Any:
        return noting(differentiate(*arguments, **keywords))

    return noting(differentiate) if at_once else observing


class _Jitted:
    """Only its first call, which traces it, shows whether a function is a step."""

    def __init__(self, function: Any, compiled: Any, steps: Announcer) -> None:
        update_wrapper(self, function, updated=())
        self._compiled, self._steps = compiled, steps
        self.is_step: bool | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else partial(self, owner)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        jax = sys.modules["jax"]
        is_inside = _running or self._steps.is_open  # such as inside a step of Keras's fit
        if is_inside or self.is_step is False or _is_traced(jax, (arguments, keywords)):
            return self._compiled(*arguments, **keywords)
        named = _named(self, arguments, keywords)
        if self._steps.evaluates:
            self.is_step = False
            self._steps.infer({}, named)
            return self._compiled(*arguments, **keywords)
        shapes = {name: _shape(jax, value) for name, value in named.items()}
        self._steps.may_begin(arguments=named)  # The call may use up its arguments.
        _running.append(self)
        try:
            result = self._compiled(*arguments, **keywords)
        finally:
            _running.pop()
        self.is_step = bool(self.is_step)
        if not self.is_step:
            self._steps.never_began()
            return result
        # An argument is state if the step returns its like, or changes it in place.
        results = list(result) if type(result) in (tuple, list) else [result]
        state = {name: value for name, value in named.items() if _is_mutable(value)}
        for name in named:
            alike = (n for n, part in enumerate(results) if _shape(jax, part) == shapes[name])
            if shapes[name] and name not in state and (index := next(alike, None)) is not None:
                state[name] = results.pop(index)
        self._steps.has_begun(trained=state)
        self._steps.output(result=results[0] if len(results) == 1 else results)
        self._steps.has_returned(state)
        return result


def _named(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """A key that was split off may go by the name which the script has for the key that goes on."""
    try:
        named = inspect.signature(function).bind(*arguments, **keywords).arguments
    except (TypeError, ValueError):
        named = {f"argument{n}": value for n, value in enumerate(arguments)} | keywords
    bound = next((frame.f_locals for frame in variables.running()), {})
    return {
        f"sub{name}" if _is_key(value) and bound.get(name, value) is not value else name: value
        for name, value in named.items()
        if name != "self"
    }


def _is_traced(jax: Any, values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _is_mutable(value: object) -> bool:
    return is_a(value, "flax.nnx", "Module", "Optimizer", "Rngs", "MultiMetric")


def _shape(jax: Any, value: Any) -> object:
    """Its structure and the shapes of its arrays. A lone number has none to be recognised by."""
    leaves, structure = jax.tree.flatten(value)
    shapes = [tuple(getattr(leaf, "shape", ())) for leaf in leaves]
    is_number = jax.tree_util.treedef_is_leaf(structure) and shapes == [()]
    return None if is_number and not _is_key(value) else (structure, shapes)


def _is_key(value: Any) -> bool:
    """Whether it is a random key, of either kind."""
    dtype = str(value.dtype) if is_array(value) else ""
    return dtype.startswith("key") or (dtype == "uint32" and value.shape == (2,))


def _on_host(value: Any, stride: int) -> tuple[NDArray[Any], str]:
    if str(value.dtype).startswith("key"):
        value = sys.modules["jax"].random.key_data(value)
    array = np.asarray(value)
    return array if stride == 1 else array.flat[::stride], array.dtype.name


def _disturbed(value: Any) -> Any:
    jax = sys.modules["jax"]
    if _is_key(value):
        return jax.random.fold_in(value, 1)
    return other_values(value, jax.numpy.issubdtype(value.dtype, np.inexact), jax.numpy.roll)


ARRAYS = Arrays(lambda value: is_a(value, "jax", "Array"), _on_host, _disturbed)
SUPPORT = Support(arrays=ARRAYS, observe=_observe)
