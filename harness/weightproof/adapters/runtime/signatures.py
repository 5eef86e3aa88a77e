"""Guessing how to call a class that we have never seen, from the names of its parameters."""

import inspect
from typing import Any, Dict, Iterator, List, Tuple

from weightproof.adapters.runtime.other_values import other_values, sure_value

# Options that change what a class is for, or that the optimizer spec varies by itself.
LEFT_ALONE = {
    *("autocast", "capturable", "differentiable", "inplace", "mask_zero", "sparse", "stateful"),
    *("return_attention_scores", "return_state", "trainable", "verbose"),
    *("ema_momentum", "learning_rate", "lr", "use_ema", "weight_decay"),
}
SET_BY_THE_PROGRAM = {
    *("clipnorm", "clipvalue", "global_clipnorm", "dtype", "ema_overwrite_frequency"),
    *("gradient_accumulation_steps", "last_epoch", "name"),
}


def subclasses(module: Any, base: type) -> List[Tuple[str, Any]]:
    """The public classes of a module, each under its own name rather than an alias."""
    return [
        (name, value)
        for name, value in sorted(inspect.getmembers(module, inspect.isclass))
        if issubclass(value, base) and value is not base and name == value.__name__
    ]


def parameters(cls: Any) -> List[Any]:
    """Of a function, or of the first constructor that names any, since some only pass theirs on."""
    for base in getattr(cls, "__mro__", [cls]):
        is_class = inspect.isclass(base)
        signature = inspect.signature(base.__init__ if is_class else base)
        found = list(signature.parameters.values())[is_class:]
        named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if named or not found:
            return named
    return []


def seeded(cls: Any) -> Dict[str, int]:
    """A seed, if the constructor takes one."""
    return {"seed": 7} if any(p.name == "seed" for p in parameters(cls)) else {}


def guesses(cls: Any, known: Dict[str, Any], given: str = "") -> Iterator[Dict[str, Any]]:
    """Arguments to try: only the required ones, then all that are known. A list is a choice."""
    asked = [p for p in parameters(cls) if p.name != given]
    required = [p.name for p in asked if p.default is p.empty]
    unknown = [name for name in required if name not in known]
    if unknown:
        raise TypeError(f"needs {', '.join(unknown)}")
    tried = []
    for names in (required, [p.name for p in asked if p.name in known]):
        for choice in (0, -1):
            guess = {n: known[n][choice] if isinstance(known[n], list) else known[n] for n in names}
            if guess not in tried:
                tried.append(guess)
                yield guess


def options(cls: Any, arguments: Dict[str, Any]) -> Dict[str, Any]:
    """A value other than the default for each option that has a sure one."""
    free = [
        p for p in parameters(cls) if p.name not in {*LEFT_ALONE, *arguments} and p.name[0] != "_"
    ]
    return {p.name: value for p in free for value in sure_value(p)}


def survey(module: Any, base: type, describe: Any, left_out: List[str]) -> List[Dict[str, Any]]:
    """A listing of each class for which `describe` returns one."""
    listings = []
    for name, cls in subclasses(module, base):
        try:
            listing = describe(cls)
        except Exception as error:
            left_out.append(f"{name}: {' '.join(str(error).split())[:80] or type(error).__name__}")
            continue
        if listing is not None:
            listings.append(with_options(cls, dict(listing, kind=name)))
    return listings


def with_options(cls: Any, listing: Dict[str, Any]) -> Dict[str, Any]:
    usual = options(cls, listing["arguments"])
    taken = {*usual, *listing["arguments"], *LEFT_ALONE, *SET_BY_THE_PROGRAM}
    guessed = other_values(cls, [p for p in parameters(cls) if p.name not in taken])
    further = {name: values[0] for name, values in guessed.items() if values}
    choices = [(name, value) for name, values in guessed.items() for value in values[1:]]
    return dict(listing, options=usual, further=further, choices=choices)


def listings_of(by_role: Dict[str, List[Any]]) -> Dict[str, Any]:
    """For classes that need no arguments."""
    return {
        role: [with_options(made, {"kind": made.__name__, "arguments": {}}) for made in some]
        for role, some in by_role.items()
    }


def first_that_works(attempt: Any, candidates: Any) -> Any:
    failures = []
    for candidate in candidates:
        try:
            return attempt(*candidate)
        except Exception as error:
            failures.append(error)
    raise failures[0]
