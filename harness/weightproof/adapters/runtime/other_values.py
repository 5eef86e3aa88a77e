"""Making up values other than the default for an option, from its name, default and docs."""

import inspect
import re
import zlib
from typing import Any, Dict, List

BY_NAME = {
    **{"activation": "tanh", "kernel_constraint": "unit_norm", "foreach": True, "fused": True},
    **{"bias_regularizer": "l1", "kernel_regularizer": "l2", "recurrent_regularizer": "l2"},
    **{"depth_multiplier": 2, "lora_alpha": 3, "lora_rank": 2, "num_layers": 2},
    "loss_scale_factor": 2.0,
    # The defaults of these are so far off that a few steps would never show them.
    **{"etas": (0.25, 1.5), "step_sizes": (0.03125, 0.125), "t0": 2.0, "anneal_epochs": 3},
    **{"patience": 1, "pct_start": 0.0625, "step_size_up": 2, "warmup_steps": 2},
}
BY_LAST_WORD: Dict[str, List[Any]] = {
    "activation": ["elu", "softplus", "softsign", "selu"],
    "constraint": ["unit_norm", "non_neg", "max_norm", "min_max_norm"],
    "initializer": ["he_normal", "lecun_uniform", "he_uniform", "lecun_normal", "glorot_normal"],
    "regularizer": ["l1", "l2"],
    "metrics": [["mae"], ["mape"]],
    "dtype": ["float64"],
    "name": ["renamed"],
    "seed": [7],
}
"""Options of one kind get different values, so that it shows if one is taken for another."""

BY_DOCUMENTED_TYPE = {"bool": True, "int": 3, "float": 0.375, "scalar": 0.375}


def other_values(cls: Any, parameters: List[Any]) -> Dict[str, List[Any]]:
    """For each of these parameters that has a default, the values to try. The best comes first."""
    optional = [p for p in parameters if p.default is not p.empty and not p.name.startswith("_")]
    return {
        p.name: sure_value(p) or guessed_values(p, documentation(cls, p.name)) for p in optional
    }


def sure_value(parameter: Any) -> List[Any]:
    """One that nearly every class takes, if there is such a value."""
    name, default = parameter.name, parameter.default
    if name in BY_NAME and BY_NAME[name] != default:
        return [BY_NAME[name]]
    if isinstance(default, float) and name in ("eps", "epsilon"):
        return [0.0078125]
    if isinstance(default, (bool, float)) and abs(default) <= 64:
        return [other_number(default)]
    return [0.5] if name in ("momentum", "dampening") else []


def guessed_values(parameter: Any, documented: str) -> List[Any]:
    name, default = parameter.name, parameter.default
    choices = [c for c in BY_LAST_WORD.get(name.rpartition("_")[2], []) if c != default]
    if choices:
        return [choices[zlib.crc32(name.encode()) % len(choices)]]
    if isinstance(default, tuple) and default and isinstance(default[0], tuple):
        return [2]  # One number stands for all sides of all axes.
    if isinstance(default, tuple):
        items = [other_number(item) for item in default]
        return [items] if items and None not in items else []
    if default is not None and not isinstance(default, str):
        return [other_number(default)] if isinstance(default, (int, float)) else []
    quoted = re.findall(
        r"""["']([a-z][a-z0-9_]{0,31})["']""", f"{documented} {parameter.annotation}"
    )
    # A default of `None` often stands for the choice that the docs name first.
    words = [word for word in (quoted if default else quoted[1:] + quoted[:1]) if word != default]
    start = f"{parameter.annotation} {documented[:40]}".lower()
    typed = re.search(r"\b(bool|int|float|scalar)(ean|eger)?\b", start)
    if typed and default is None and not re.search(r"tuple|list|dict|tensor", start):
        return [BY_DOCUMENTED_TYPE[typed.group(1)]]
    return list(dict.fromkeys(words))


def other_number(default: Any) -> Any:
    if isinstance(default, bool):
        return not default
    if isinstance(default, int):
        return default + 1 if 0 <= default < 64 else 1
    if isinstance(default, float):
        return (default * 0.75 or 0.25) if abs(default) <= 64 else 32.0
    return None


def documentation(cls: Any, name: str) -> str:
    """What the docstring of a class, or of one of its bases, says about a parameter."""
    entry = rf"^( *){name}( \(.*?\))?:(.*\n(?:\1 +.*\n)*)"
    for owner in getattr(cls, "__mro__", [cls]):
        found = re.search(entry, f"{inspect.getdoc(owner)}\n", re.MULTILINE)
        if found:
            return " ".join(f"{found.group(2) or ''} {found.group(3)}".split())
    return ""
