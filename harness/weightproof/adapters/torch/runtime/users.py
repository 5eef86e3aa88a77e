"""How to call a user's own modules and optimizers."""

import functools
from typing import Any, Dict, List

import torch
from torch import nn

from weightproof.adapters.runtime.signatures import first_that_works, guesses
from weightproof.adapters.runtime.users import (
    accepted,
    described,
    named_by,
    require_instance,
    with_sizes,
)
from weightproof.adapters.torch.runtime.catalogue import LAYER_ARGUMENTS, try_layer
from weightproof.adapters.torch.runtime.models import Tokenized


def user_layers(*place: str) -> List[Dict[str, Any]]:
    return described(named_by(nn.Module, *place), describe_user_layer)


def user_optimizers(*place: str) -> List[Dict[str, Any]]:
    return described(named_by(torch.optim.Optimizer, *place), describe_user_optimizer)


def describe_user_layer(maker: Any) -> Any:
    shapes = [(2, 1), (3, 1), (4, 1), (5, 1), (3, 2), (3, 3)]
    arguments = guesses(maker, with_sizes(maker, LAYER_ARGUMENTS))
    tries = [(maker, guess, *shape, True) for guess in arguments for shape in shapes]
    attempts = [(attempt, *one) for attempt in (try_layer, try_with_tokens) for one in tries]
    listing = first_that_works(lambda attempt, *given: attempt(*given), attempts)
    require_instance(maker(**listing["arguments"]), nn.Module)
    return listing


def try_with_tokens(maker: Any, arguments: Dict[str, Any], *_: Any) -> Any:
    Tokenized(maker(**arguments), (4,), mix=True)
    return {"arguments": arguments, "tokens": True}


def describe_user_optimizer(maker: Any) -> Any:
    make = functools.partial(maker, list(nn.Linear(2, 2).parameters()))
    takes = accepted(maker, {"lr": 0.0625}, make)
    make = functools.partial(make, **dict.fromkeys(takes, 0.0625))
    made = make()
    require_instance(made, torch.optim.Optimizer)
    takes += accepted(maker, {"weight_decay": 0.125}, make)
    # Schedule-free optimizers have the modes of a module, and step only in the one for training.
    return {"arguments": {}, "takes": takes, "has_modes": callable(getattr(made, "train", None))}
