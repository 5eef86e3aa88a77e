"""The model classes of transformers."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from weightproof.adapters.runtime.defaults import versions_of
from weightproof.adapters.runtime.signatures import first_that_works
from weightproof.models.runtime.modules import (
    PRETRAINED_ROUTES,
    TORCH_ASSERTION,
    TORCH_OPERATIONS,
    TORCH_ROUTES,
    evaluate,
    module_leaves,
    seed_all,
)
from weightproof.models.runtime.pretrained import config_leaves, pretrained_operations
from weightproof.models.runtime.tiny import batches, configs

MOST_ELEMENTS = 4_000_000
TASKS = ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "IMAGE_TEXT_TO_TEXT", "MASKED_LM", "CAUSAL_LM")
"""The classes for these hold the most of a model, and so stand for its type."""


def versions() -> dict[str, str]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return versions_of("transformers", "torch")


def catalogue() -> dict[str, list[str]]:
    """For each model type, the names of its classes. None of them is imported."""
    first = [*(f"MODEL_FOR_{task}_MAPPING_NAMES" for task in TASKS), "MODEL_MAPPING_NAMES"]
    found: dict[str, dict[str, None]] = {}
    for table in [*first, *(name for name in dir(modeling_auto) if name.endswith("_NAMES"))]:
        for kind, names in getattr(modeling_auto, table, {}).items() if "MODEL" in table else ():
            for name in [names] if isinstance(names, str) else names:
                found.setdefault(kind, {})[name] = None
    return {kind: list(names) for kind, names in found.items()}


def recipe(name: str, options: dict[str, Any]) -> dict[str, Any]:
    cls = getattr(transformers, name)
    if not issubclass(cls, transformers.PreTrainedModel):
        raise TypeError(f"{name} is no model")
    tries = [(cls, {**settings, **options}) for settings in configs(cls.config_class)]
    settings, model = first_that_works(tiny_model, tries)
    arguments = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    config = f"{cls.config_class.__name__}({arguments})"
    if getattr(transformers, cls.config_class.__name__, None) is cls.config_class:
        config = f"transformers.{config}"
    else:
        config = f"transformers.{name}.config_class({arguments})"
    routes = {**PRETRAINED_ROUTES, **TORCH_ROUTES}
    return {
        "build": f"torch.manual_seed(seed)\nconfig = {config}\nreturn transformers.{name}(config)",
        "forward": next(forward_sources(model), ""),
        "operations": {**TORCH_OPERATIONS, **pretrained_operations(model)},
        "routes": {
            key: [source.replace("{cls}", f"transformers.{name}") for source in route]
            for key, route in routes.items()
        },
        "assertion": TORCH_ASSERTION,
        "kind": model.config.model_type,
        "choices": {"tie_word_embeddings": [not model.config.tie_word_embeddings]}
        if hasattr(model.config, "tie_word_embeddings") and model.get_output_embeddings()
        else {},
    }


def tiny_model(cls: Any, settings: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    def made() -> Any:
        seed_all(0)
        return cls(cls.config_class(**eval(repr(settings))))  # as a script will have them

    with torch.device("meta"):
        outline = made()
    size = sum(x.numel() for x in itertools.chain(outline.parameters(), outline.buffers()))
    if size > MOST_ELEMENTS:
        raise ValueError("it could not be made small enough")
    return settings, made()


def forward_sources(model: Any) -> Iterator[str]:
    """The calls that give the same finite numbers twice, and have a gradient."""
    for arguments in batches(model):
        try:
            seed_all(0)
            result = eval(f"model.train()({arguments})")
            key, output = next((k, v) for k, v in result.items() if getattr(v, "grad_fn", None))
            output.sum().backward()
            forward = eval(f"lambda model: {(source := f'model({arguments}).{key}')}")
            once, again = evaluate(model, forward), evaluate(model, forward)
        except Exception:
            continue
        if once.numel() and once.isfinite().all() and torch.equal(once, again):
            yield source


def leaves(model: Any, shapes: Any = None) -> list[Any]:
    return [*module_leaves(model, shapes), *config_leaves(model)]
