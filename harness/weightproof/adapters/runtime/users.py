"""Finding a user's classes, and learning how to call them. Python 3.6."""

import importlib
import inspect
import os
import re
import sys
from typing import Any, Dict, List

from weightproof.adapters.runtime.signatures import parameters, with_options

SIZE = r"(^|_)(dims?|size|length|features|channels|width|units|hidden|rank)$|^(n|d|num)(_|$)"


def named_by(base: type, module: str, name: str, file: str, folder: str) -> Dict[str, Any]:
    """The class or function of that name, or without one, the module's public subclasses."""
    if folder and folder not in sys.path:
        sys.path.insert(0, folder)
    loaded = importlib.import_module(module)
    if file and os.path.realpath(getattr(loaded, "__file__", "")) != os.path.realpath(file):
        raise ImportError(f"another module is called {module!r} too, so rename the file")
    if name:
        if not callable(getattr(loaded, name)):
            raise TypeError(f"{name} is an object, and a class or a function is needed")
        return {name: getattr(loaded, name)}
    return {
        key: cls
        for key, cls in inspect.getmembers(loaded, inspect.isclass)
        if issubclass(cls, base) and not inspect.isabstract(cls) and not key.startswith("_")
        if f"{cls.__module__}.".startswith(f"{module}.")
    }


def described(found: Dict[str, Any], describe: Any) -> List[Dict[str, Any]]:
    """For each, its `name`, and either a `problem` or what the catalogue would say about it."""
    rows = []
    for name, maker in found.items():
        try:
            rows.append(dict(with_options(maker, describe(maker)), name=name))
        except Exception as error:
            rows.append({"name": name, "problem": f"{type(error).__name__}: {error}"[:300]})
    return rows


def with_sizes(maker: Any, known: Dict[str, Any]) -> Dict[str, Any]:
    """Guesses for its required arguments. Whatever sounds like a size is 4, or else 2."""
    required = [p.name for p in parameters(maker) if p.default is p.empty]
    sizes = {name: [4, 2] for name in required if re.search(SIZE, name)}
    return {**{name: known[name] for name in required if name in known}, **sizes}


def accepted(maker: Any, keywords: Dict[str, Any], make: Any) -> List[str]:
    """The keywords with each of which `make` succeeds.

    One that `maker` does not name may end up unused in its `**kwargs`, so it has to show in what
    was made.
    """
    named, found = [p.name for p in parameters(maker)], []
    for key, value in keywords.items():
        try:
            made = make(**{key: value})
        except Exception:
            continue
        found += [key] if key in named or getattr(made, key, None) == value else []
    return found


def require_instance(made: Any, base: type) -> None:
    if not isinstance(made, base):
        raise TypeError(f"it makes a {type(made).__name__}, which is no {base.__name__}")
