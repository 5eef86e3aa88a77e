"""The methods of PEFT, each on a tiny language model."""

import dataclasses
import typing
from collections.abc import Iterator
from typing import Any

import peft
import torch
import transformers

from weightproof.adapters.runtime.defaults import versions_of
from weightproof.models.runtime.leaves import setting_leaves
from weightproof.models.runtime.modules import TORCH_ASSERTION, evaluate, module_leaves, perturb

SMALL = {
    **dict.fromkeys(["r", "target_r", "adapter_len", "num_subspaces", "num_vectors"], 2),
    **dict.fromkeys(["num_virtual_tokens", "block_size", "group_size", "vector_length"], 4),
    **dict.fromkeys(["n_frequency", "encoder_hidden_size", "theta_d_length", "total_step"], 8),
    **{"init_r": 4, "adapter_layers": 1, "oft_block_size": 4, "token_indices": [4, 5]},
    **{"sparsity": 0.5, "sparse_rate": 0.25, "progressbar": False},
}
"""By the name of a field, a value that suits a model of width 16."""
TARGETS = (["q_proj", "v_proj"], ["input_layernorm"], ["embed_tokens"], None)
FURTHER: dict[str, list[Any]] = {
    "modules_to_save": [["lm_head"], ["embed_tokens"], ["post_attention_layernorm"]],
    "target_modules": [["embed_tokens", "q_proj"], ["lm_head", "q_proj"], ["down_proj"]],
    "trainable_token_indices": [[4, 5]],
}
NO_OPTIONS = ("inference_mode", "progressbar", "fan_in_fan_out")
"""The first two are about how a method is run, and the last describes the base model."""
OF_THE_BASE = {"tie_word_embeddings": True, "attention_bias": True}
BASE = (
    "transformers.LlamaConfig(vocab_size=32, hidden_size=16, intermediate_size=16, "
    "num_hidden_layers=2, num_attention_heads=2{})"
)
TRAINABLE = "p for p in model.parameters() if p.requires_grad"
ACTIVE_PROMPT = (
    "p for name, p in model.named_parameters() "
    "if p.requires_grad and f'.{model.active_adapter}.' in name"
)
"""Every prompt stays trainable, although only the active one gets gradients."""
FORWARD = "model(input_ids=torch.arange(4, 20).view(2, 8){}).logits"


def versions() -> dict[str, str]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return versions_of("peft", "transformers", "torch")


def catalogue() -> dict[str, list[str]]:
    return {cls.__name__: [cls.__name__] for cls in peft.PEFT_TYPE_TO_CONFIG_MAPPING.values()}


def recipe(name: str, options: dict[str, Any]) -> dict[str, Any]:
    cls = getattr(peft, name)
    if not issubclass(cls, peft.PeftConfig):
        raise TypeError(f"{name} is no method")
    fields = {field.name: field for field in dataclasses.fields(cls)}
    small = {
        key: value for key, value in SMALL.items() if key in fields and fields[key].default != 0
    }
    failures = []
    for targets in TARGETS if "target_modules" in fields else [None]:
        for extra in ("", ", task_ids=torch.tensor([0, 0])"):
            settings = {**small, **({"target_modules": targets} if targets else {}), **options}
            try:
                return method_recipe(name, settings, extra) | {"choices": dict(choices(cls))}
            except Exception as error:
                failures.append(error)
    raise failures[0]


def method_recipe(name: str, settings: dict[str, Any], extra: str) -> dict[str, Any]:
    """Raises unless the method can be built and trained with these settings."""
    written = {key: f"{key}={value!r}" for key, value in settings.items()}
    own = ", ".join(text for key, text in written.items() if key not in OF_THE_BASE)
    base = BASE.format("".join(f", {text}" for key, text in written.items() if key in OF_THE_BASE))
    config = f'peft.{name}({own}, task_type="CAUSAL_LM")'.replace("(, ", "(")
    forward = FORWARD.format(extra)
    bare = transformers.LlamaForCausalLM(eval(base))
    modules = {part for path, _ in bare.named_modules() for part in path.split(".")}
    model = peft.get_peft_model(bare, eval(config))
    call = eval(f"lambda model: {forward}")
    call(model.train()).sum().backward()
    perturb(p for p in model.parameters() if p.requires_grad)
    weights = torch.nn.utils.parameters_to_vector(model.parameters())
    output = evaluate(model, call)
    constrains = not torch.equal(weights, torch.nn.utils.parameters_to_vector(model.parameters()))
    is_sampled = not torch.allclose(output, call(model), atol=1e-6)
    prompts = model.active_peft_config.is_prompt_learning
    operations = {
        "set_weights": f"perturb({ACTIVE_PROMPT if prompts else TRAINABLE})",
        "train": "train(model, forward)",
        "add": "model.add_adapter({adapter!r}, method())",
        "switch": "model.set_adapter({adapter!r})",
        "disable": "with model.disable_adapter():\n    disabled = predict(model)",
        "delete": "model.delete_adapter({adapter!r})",
        "merge": "model.merge_adapter()",
        "unmerge": "model.unmerge_adapter()",
        "unload": "model = model.merge_and_unload()",
    }
    needs = {"merge": "merge_adapter", "unmerge": "merge_adapter", "unload": "merge_and_unload"}
    needs["delete"] = "delete_adapter"
    lacking = {op for op, method in needs.items() if not hasattr(model.base_model, method)}
    if is_sampled:  # A merge has to settle on one of the outputs.
        lacking |= {"merge", "unmerge", "unload"}
    trainable = "" if prompts else ", is_trainable=True"  # PEFT refuses that for a prompt.
    first = "peft.PeftModel.from_pretrained(base(), {own_place}, {adapter!r}"
    return {
        "definitions": f"def base():\n    torch.manual_seed(0)\n    config = {base}\n"
        f"    return transformers.LlamaForCausalLM(config)\n\ndef method():\n    return {config}",
        "build": "return peft.get_peft_model(base(), method())",
        "forward": forward,
        "operations": {op: source for op, source in operations.items() if op not in lacking},
        "routes": {
            "adapter": [
                "model.save_pretrained({place})",
                f"model = {first}{trainable})",
                f"model.load_adapter({{own_place}}, {{adapter!r}}{trainable})",
            ],
            "deepcopy": ["", "model = copy.deepcopy(model)"],
        },
        "assertion": TORCH_ASSERTION,
        "handing_over": "base().save_pretrained(folder + '/base')",
        "taking_over": "def base():\n"
        "    return transformers.LlamaForCausalLM.from_pretrained(folder + '/base')",
        "kind": name,
        # `VBLoRAConfig` documents this of its option.
        "saves_for_inference": prompts or settings.get("save_only_topk_weights", False),
        "constrains_weights": constrains,
        "modules": sorted(part for part in modules if part.isidentifier()),
    }


def choices(cls: Any) -> Iterator[tuple[str, list[Any]]]:
    """For each option, the other values that its type offers."""
    hints = typing.get_type_hints(cls, vars(typing) | vars(peft) | module_names(cls))
    for field in dataclasses.fields(cls):
        values = [*literals(hints[field.name]), *FURTHER.get(field.name, [])]
        values += [not field.default] if isinstance(field.default, bool) else []
        values += ["all"] if field.name == "bias" else []  # Many methods type it as any text.
        others = [v for n, v in enumerate(values) if v != field.default and v not in values[:n]]
        if others and field.name not in NO_OPTIONS:
            yield field.name, others
    yield from ((key, [value]) for key, value in OF_THE_BASE.items())


def module_names(cls: Any) -> dict[str, Any]:
    modules = (__import__(base.__module__, fromlist=["*"]) for base in reversed(cls.__mro__))
    return {name: value for module in modules for name, value in vars(module).items()}


def literals(hint: Any) -> Iterator[Any]:
    for part in typing.get_args(hint):
        is_value = typing.get_origin(hint) is typing.Literal
        yield from [part] if is_value and "[" not in str(part) else literals(part)


def leaves(model: Any, shapes: Any = None) -> list[Any]:
    found = [with_its_adapter(model, leaf) for leaf in module_leaves(model)]
    for name, config in getattr(model, "peft_config", {}).items():
        access = f"model.peft_config[{name!r}].to_dict()"
        settings = setting_leaves(config.to_dict(), access, f"config.{name}")
        found += [leaf for leaf in settings if not leaf["path"].endswith(SET_BY_A_LOAD)]
    return found


def with_its_adapter(model: Any, leaf: dict[str, Any]) -> dict[str, Any]:
    """A method that swaps modules in and out has the same path for each adapter's weight."""
    name = leaf.get("about", leaf["path"])
    owner = model.get_submodule(name.rpartition(".")[0])
    parts, adapters = name.split("."), getattr(model, "peft_config", ())
    # An adapter may be called like a module, but only its own name is the key of a dict.
    holders = (
        model.get_submodule(".".join(parts[:n])) for n, p in enumerate(parts) if p in adapters
    )
    is_named = any(type(holder).__name__.endswith("Dict") for holder in holders)
    if is_named or not (adapters and type(owner).__module__.startswith("peft.")):
        return leaf
    renamed = f"{name}.{model.active_adapter}"
    return leaf | {
        key: leaf[key].replace(name, renamed) for key in ("path", "about") if key in leaf
    }


SET_BY_A_LOAD = ("inference_mode", "base_model_name_or_path", "auto_mapping", "peft_version")


def base_output(base: Any, forward: Any) -> Any:
    return evaluate(base(), forward)
