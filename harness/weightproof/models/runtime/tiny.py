"""A tiny config and a batch for any class of transformers, by rules that name no model."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import transformers

VOCABULARY = 128
WIDTH = 32
DEPTH = r"(^|_)(n_?layers?|layers|blocks|depths?|num_encoders)$"
LIMITS = {
    r"vocab_size|^vocab|codebook_size": VOCABULARY,
    r"(^|_)(n_?)?heads?$|^n_groups?$|_heads_": 2,
    r"per_tok|top_?k|selected_experts": 2,
    r"experts": 4,
    r"head_(dim|size)|^d_(kv|head)$|^dim_head$|kv_channels|rotary_dim|rope_dim": WIDTH // 2,
    r"position|seq_len|n_ctx|length": 64,
    r"image_size|input_size|resolution": 64,
    r"(size|dims?|channels|width|rank|features|embd|inner|filters?|states?)$": WIDTH,
    r"^d_|dim_|hidden": WIDTH,
}
"""For names of settings, the most that each may be. The first pattern that fits counts."""
TOKEN = r"(token|pad|bos|eos|unk|mask)_(ids?|index|idx)$"


def shrunk(config: Any, *, depth: bool, only_large: bool = False) -> dict[str, Any]:
    """The settings that differ from the class's own. With `depth`, there are fewer layers too."""
    stored, changed = config.to_dict(), dict[str, Any]()
    layers = getattr(config, "num_hidden_layers", None)
    for key, value in stored.items():
        inner = getattr(config, key, None)
        if isinstance(inner, transformers.PretrainedConfig):
            own = shrunk(inner, depth=depth, only_large=only_large)
            changed[key] = {**unlike_the_class(inner), **own}
        elif depth and isinstance(value, list) and len(value) == layers and len(value) > 2:
            others = [item for item in value if item != value[0]]
            changed[key] = smaller(key, [value[0], [*others, value[0]][0]], depth, only_large)
        elif (small := smaller(key, value, depth, only_large)) != value:
            changed[key] = small
    return changed


def unlike_the_class(config: Any) -> dict[str, Any]:
    """A config inside another may have other defaults than it has by itself."""
    plain = type(config)().to_dict()
    kept = {k: v for k, v in config.to_dict().items() if v != plain.get(k) and k[0] != "_"}
    return {"model_type": config.model_type, **kept} if config.model_type else kept


def smaller(key: str, value: Any, depth: bool, only_large: bool) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(smaller(key, item, depth, only_large) for item in value)
    if isinstance(value, dict):
        return {k: smaller(str(k), item, depth, only_large) for k, item in value.items()}
    if type(value) is not int:
        return value
    if re.search(TOKEN, key):  # The batch has only tokens below 64.
        return value if value < VOCABULARY else 64 + value % 64
    if re.search(DEPTH, key):
        return min(value, 2) if depth else value
    limit = next((n for pattern, n in LIMITS.items() if re.search(pattern, key)), value)
    if only_large:  # This keeps the ratios that a config may insist on.
        return value // 16 if value >= 256 and limit == WIDTH else value if limit < 64 else limit
    return min(value, limit)


def configs(config_class: Any) -> Iterator[dict[str, Any]]:
    """Settings to try, the smallest first."""
    default = config_class()
    for only_large in (False, True):
        for depth in (True, False):
            yield shrunk(default, depth=depth, only_large=only_large)


def batches(model: Any) -> Iterator[str]:
    """The arguments of a call, as source. The likeliest come first."""
    names, config = inspect.signature(model.forward).parameters, model.config
    seeing = getattr(config, "vision_config", None) or config
    side = getattr(seeing, "image_size", None) or 64
    sides = tuple(side) if isinstance(side, (list, tuple)) else (side, side)
    channels, bins = getattr(seeing, "num_channels", 3), getattr(config, "num_mel_bins", 80)
    frames = 2 * getattr(config, "max_source_positions", 16)
    shapes = {
        "pixel_values": [(2, channels, *sides), (2, getattr(config, "num_frames", 2), 3, *sides)],
        "input_features": [(2, bins, frames), (2, 32, bins)],
        "input_values": [(2, 1600), (2, 1, 1600)],
    }
    tokens = "torch.arange(4, 20).view(2, 8)"
    media = [f"{name}=torch.randn{shape}" for name in shapes for shape in shapes[name]]
    media = [source for source in media if source.partition("=")[0] in names]
    text = [f"input_ids={tokens}"] if "input_ids" in names else []
    decoder = f", decoder_input_ids={tokens}" if "decoder_input_ids" in names else ""
    for arguments in [*text, *media, *(f"{one}, {other}" for one in text for other in media)]:
        yield arguments + decoder
