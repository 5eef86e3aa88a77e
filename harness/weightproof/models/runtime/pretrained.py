"""What a model of transformers has beyond any module. The library itself is not imported."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch

from weightproof.models.runtime.leaves import setting_leaves

SET_BY_A_SAVE = ("architectures", "dtype", "torch_dtype", "transformers_version")


def pretrained_operations(model: Any) -> dict[str, str]:
    found = {}
    if unsaved := getattr(model, "_keys_to_ignore_on_save", None):
        saved = (
            f"tensor for key, tensor in model.state_dict().items() if key not in {sorted(unsaved)}"
        )
        found["set_weights"] = f"perturb({saved})"
    try:
        embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    except (AttributeError, NotImplementedError):
        return found
    if not isinstance(embedding, torch.nn.Embedding) or model.main_input_name != "input_ids":
        return found
    rows = embedding.num_embeddings + 8
    takes_means = "mean_resizing" in inspect.signature(model.resize_token_embeddings).parameters
    plainly = ", mean_resizing=False" if takes_means else ""
    found["resize"] = f"model.resize_token_embeddings({rows}{plainly})"
    found["freeze"] = "model.get_input_embeddings().requires_grad_(False)"
    ties = len([*model.named_parameters(remove_duplicate=False)]) - len([*model.parameters()])
    is_plain = model.config.get_text_config() is model.config
    if ties == 1 and is_plain and getattr(head, "weight", None) is embedding.weight:
        found["tie"] = "model.config.tie_word_embeddings = True\nmodel.tie_weights()"
        found["untie"] = (
            "model.config.tie_word_embeddings = False\nhead = model.get_output_embeddings()\n"
            "head.weight = torch.nn.Parameter(head.weight.clone(), head.weight.requires_grad)"
        )
    return found


def config_leaves(model: Any) -> Iterator[Any]:
    for leaf in setting_leaves(model.config.to_dict(), "model.config.to_dict()"):
        yield from [] if leaf["path"].endswith(SET_BY_A_SAVE) else [leaf]
