"""How to call a user's own layers and optimizers."""

import contextlib
import functools
from typing import Any, Dict, List

import keras
import numpy as np

from weightproof.adapters.keras.runtime.catalogue import LAYER_ARGUMENTS, try_layer, with_parts
from weightproof.adapters.keras.runtime.models import reshaped, tokenized
from weightproof.adapters.runtime.signatures import first_that_works, guesses, seeded
from weightproof.adapters.runtime.users import (
    accepted,
    described,
    named_by,
    require_instance,
    with_sizes,
)

OPTIMIZER_KEYWORDS = {
    **dict.fromkeys(["weight_decay", "clipvalue", "clipnorm", "global_clipnorm"], 0.125),
    **{"use_ema": True, "gradient_accumulation_steps": 2, "name": "optimizer"},
}


def user_layers(*place: str) -> List[Dict[str, Any]]:
    return described(named_by(keras.layers.Layer, *place), describe_user_layer)


def user_optimizers(*place: str) -> List[Dict[str, Any]]:
    return described(named_by(keras.optimizers.Optimizer, *place), describe_user_optimizer)


def describe_user_layer(maker: Any) -> Any:
    shapes = [(2, 1), (3, 1), (4, 1), (5, 1), (3, 2)]
    arguments = [{**g, **seeded(maker)} for g in guesses(maker, with_sizes(maker, LAYER_ARGUMENTS))]
    require_instance(maker(**with_parts(arguments[0])), keras.layers.Layer)
    tries = [(maker, guess, *shape) for guess in arguments for shape in shapes]
    listing = first_that_works(really_called, [*tries, *((maker, guess) for guess in arguments)])
    make = functools.partial(maker, **with_parts(listing["arguments"]))
    classes = unregistered(make()._flatten_layers())
    return dict(listing, takes=accepted(maker, {"name": "l0"}, make), unregistered=classes)


def really_called(maker: Any, arguments: Dict[str, Any], rank: int = 0, inputs: int = 1) -> Any:
    """A symbolic call takes shapes that a real one refuses. Without a rank, it gets tokens."""
    layer = maker(**with_parts(arguments))
    if not rank:
        tokenized(layer)(np.ones((8, 4), "float32"))
        return {"arguments": arguments, "tokens": True}
    model = reshaped(layer, [(4,), (2, 2), (2, 2, 1), (2, 2, 1, 1)][rank - 2], inputs)
    if any(isinstance(part, keras.layers.Embedding) for part in layer._flatten_layers()):
        with contextlib.suppress(Exception):  # It would take floats too, and round them.
            return really_called(maker, arguments)
    model(np.ones((8, 4), "float32"))
    return try_layer(maker, arguments, rank, inputs, True)


def describe_user_optimizer(maker: Any) -> Any:
    takes = accepted(maker, {"learning_rate": 0.0625}, maker)
    make = functools.partial(maker, **dict.fromkeys(takes, 0.0625))
    made = make()
    require_instance(made, keras.optimizers.Optimizer)
    takes += accepted(maker, OPTIMIZER_KEYWORDS, make)
    classes = unregistered([made, getattr(made, "inner_optimizer", made)])
    return {"arguments": {}, "takes": takes, "unregistered": classes}


def unregistered(objects: Any) -> List[Any]:
    """The modules and names of their classes that Keras would not find when it loads a file."""
    classes = dict.fromkeys(map(type, objects))
    return [
        (cls.__module__, cls.__name__)
        for cls in classes
        if cls.__module__.partition(".")[0] not in ("keras", "tf_keras")
        and keras.saving.get_registered_name(cls) == cls.__name__ == cls.__qualname__
    ]
