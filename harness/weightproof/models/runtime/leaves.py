"""The leaves that all whole models have in common."""

import base64
import importlib
import json
from collections.abc import Iterator
from typing import Any

MOST_OUTPUTS = 4096


def leaf_of(path: str, component: str, kind: str, value: Any, access: str, **more: Any) -> Any:
    """A `Leaf` as a dict. `access` is an expression over the variable `model`."""
    arrays = importlib.import_module("weightproof.state.arrays")
    if arrays.is_array(value):
        array, dtype = arrays.on_host(value)
        fingerprint = arrays.of_array(array, dtype, tuple(array.shape) or (1,))
    else:
        fingerprint = arrays.of_text(arrays.literal(value))
    named = {"path": path, "component": component, "kind": kind, "role": "declared"}
    return {**named, **fingerprint._asdict(), "access": access, **more}


def setting_leaves(settings: Any, access: str, path: str = "config") -> Iterator[Any]:
    """Names with an underscore say where a model came from, and a file has lists for tuples."""
    for key, value in settings.items():
        here = f"{path}.{key}", f"{access}[{key!r}]"
        if str(key).startswith("_"):
            continue
        if isinstance(value, dict) and all(isinstance(inner, str) for inner in value):
            yield from setting_leaves(value, here[1], here[0])
        else:
            ordered = sorted(value) if isinstance(value, set) else value
            plain = json.loads(json.dumps(ordered, default=name_of_class), object_hook=in_order)
            yield leaf_of(here[0], "config", "setting", plain, here[1])


def name_of_class(value: Any) -> str:
    return type(value).__name__


def in_order(settings: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(settings.items()))


def output_leaves(output: Any, access: str = "predict(model)") -> list[Any]:
    """All of a small output counts, since a lost weight may show in one column alone."""
    array = importlib.import_module("weightproof.state.arrays").on_host(output)[0].reshape(-1)
    picked = array[:: array.size // MOST_OUTPUTS | 1].astype("<f8")
    sample = base64.b64encode(picked.tobytes()).decode()
    return [leaf_of("output", "output", "array", output, access, sample=sample)]


def observe(model: Any, predict: Any) -> Any:
    """The output, without changing the model. A runtime defines this anew if that takes more."""
    return predict(model)


def at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = (
            value[int(key)]
            if key.isdigit()
            else value[key]
            if isinstance(value, dict)
            else getattr(value, key)
        )
    return value


def attribute_leaves(
    objects: dict[str, Any], known: Any, kinds: Any = ("array", "counter", "number")
) -> Iterator[Any]:
    """The numbers and arrays that the walk finds in a user's objects, besides those `known`."""
    discovery = importlib.import_module("weightproof.state.discovery")
    variables = [discovery.Variable(name, value, name) for name, value in objects.items()]
    for leaf in discovery.Discovery().of_variables(variables, {}, ()).state.values():
        path = leaf.path.removeprefix("model.")
        if leaf.variable in objects and leaf.kind in kinds and path not in known:
            access = f"at(model, {path!r})"
            yield leaf._replace(path=path, component="attribute", access=access)._asdict()
