"""Finding the functions and classes that a user has named."""

from typing import Any

from weightproof.adapters.runtime.users import named_by


def own_maker(place: list[str]) -> Any:
    (maker,) = named_by(object, *place).values()
    return maker


def model_and_batch(maker: Any, base: type) -> tuple[Any, Any]:
    made = maker()
    if not (isinstance(made, (tuple, list)) and len(made) == 2):
        raise TypeError(f"it returns a {type(made).__name__}, and not a model and a batch")
    if not isinstance(made[0], base):
        raise TypeError(f"its model is a {type(made[0]).__name__}, which is no {base.__name__}")
    return made[0], made[1]
