"""What sets off a fault, in a user's words: all that is not the default in its reduced program."""

from typing import get_args

from weightproof.program import words
from weightproof.program.operations import Program
from weightproof.program.spec import Extra, Parallelism

MOST = 7
"""A program with more choices than this has not been reduced, so they are not its trigger."""

PHRASES = {
    "model.style=functional": "a functional model",
    "model.style=subclass": "a subclassed model",
    "model.embedding": "an embedding",
    "model.reuse": "a layer that is called twice",
    "model.branch": "a model that branches",
    "model.anonymous": "automatic names",
    "model.loss=cross_entropy": "a cross-entropy loss",
    "model.mode=eager": "eager execution",
    "model.mode=compiled": "a compiled model",
    "model.made_by=plain_function": "a model function without make_template",
    "model.made_by=model_to_estimator": "model_to_estimator",
    "model.ranks": "several ranks",
    "load.ranks": "a load on another number of ranks",
    **{f"model.layout={name}": f"the {name} layout" for name in get_args(Parallelism)},
    **{f"load.layout={name}": f"a load into the {name} layout" for name in get_args(Parallelism)},
    "load.warmed": "a backward pass before the load",
    "save.over": "a path that is used again",
    "train.evaluates": "an evaluation between backward and step",
    **{f"extra={name}": f"extra state ({name.replace('_', ' ')})" for name in get_args(Extra)},
    "layer.frozen": "a frozen layer",
    "layer.lora": "LoRA",
    "layer=batch_norm": "batch normalization",
    "layer=layer_norm": "layer normalization",
    "layer=conv": "a convolution",
    "dense.use_bias": "use_bias=False",
    "wrapper=sequential": "a sequential sub-model",
    "wrapper=functional": "a functional sub-model",
    "wrapper=list": "a layer in a list",
    "wrapper=dict": "a layer in a dict",
    "wrapper=nested_list": "a layer in a list of lists",
    "wrapper=list_in_dict": "a layer in a dict of lists",
    "optimizer.accumulation": "gradient accumulation",
    "optimizer.built": "an optimizer that is built before training",
    "optimizer.clip=value": "gradients clipped by value",
    "optimizer.clip=norm": "gradients clipped by norm",
    "optimizer.clip=global_norm": "gradients clipped by global norm",
    "optimizer.ema": "EMA",
    "optimizer.ema_from_zero": "averages that start at zero",
    "optimizer.groups": "parameter groups",
    "optimizer.loss_scale": "loss scaling",
    "optimizer.overwrite": "ema_overwrite_frequency",
    "optimizer.rate=0": "a learning rate of 0",
    "optimizer.spare_biases": "biases excluded from decay",
    "optimizer.weight_decay": "weight decay",
    **{
        f"algorithm={name.lower()}": name
        for name in ("Adam", "AdamW", "RMSprop", "Adagrad", "Nadam")
    },
    **{f"schedule={kind}": f"{kind} decay of the rate" for kind in ("exponential", "linear")},
    "load": "reloading",
    "load.into=live": "a load into the running model",
    "load.into=process": "a load in a new process",
    "load.unbuilt": "a load before the optimizer is built",
    "set_weights.scope=layer": "a layer's set_weights",
    "set_weights.scope=optimizer": "the optimizer's set_weights",
    "set_weights.awkward": "signed zeros, denormals or huge values",
    "overwrite_arrays": "arrays that the caller reuses",
    "assign": "a weight assigned in place",
    "rebind_weight": "a replaced weight",
    "rebind_optimizer": "a replaced optimizer",
    "set_rate": "a changed learning rate",
    "set_rate.schedule": "a schedule in the place of the learning rate",
    "recompile": "recompiling",
    "rebuild": "a second build",
    "freeze": "freezing a layer",
    "thaw": "unfreezing a layer",
    **{f"{op}.same_optimizer": "the old optimizer kept" for op in ("recompile", "freeze", "thaw")},
    "swap_ema": "averages swapped in",
    "finalize_ema": "weights overwritten by their averages",
    "predict.via=export": "an exported model",
    "predict.via=evaluate": "evaluate",
    **dict.fromkeys(["train.overflow", "fit.overflow"], "gradients that overflow"),
    "fit.empty": "a fit with no epochs left",
    "fit.validation": "validation data",
    "callback=read": "a callback that reads the weights",
    "callback=write": "a callback that sets the weights",
    "callback=stop": "stop_training",
    "callback=interrupt": "an interrupted fit",
    "callback=backup": "BackupAndRestore",
    "callback=checkpoint": "ModelCheckpoint",
    "callback=rate": "LearningRateScheduler",
    "callback=early_stopping": "EarlyStopping",
    "callback=plateau": "ReduceLROnPlateau",
    "callback=swap_ema": "SwapEMAWeights",
    "callback=swap_ema_on_epoch": "SwapEMAWeights(swap_on_epoch=True)",
    "callback.reused": "a callback that is used again",
    **{word: word for word in ("fit", "set_weights")},
}
IMPLIED = [
    ("optimizer.ema", "optimizer.overwrite"),
    ("fit", "callback="),
    ("fit", "fit.empty"),
    ("load", "load."),
    ("set_rate", "set_rate.schedule"),
    ("set_weights", "set_weights.scope"),
]
"""Each general word, and the start of those that say the same and more."""


def with_trigger(summary: str, program: Program) -> str:
    """The summary, followed by what it does not mention already."""
    of_operations = [word for op in program.operations for word in sorted(words.of_operation(op))]
    kinds = {part.kind for part in program.parts}
    of_setup = words.of_setup(program.model, program.optimizer)
    options_last = sorted(of_setup, key=lambda word: (word.partition(".")[0] in kinds, word))
    chosen = [*options_last, *of_operations]
    implied = {
        general for general, special in IMPLIED if any(w.startswith(special) for w in chosen)
    }
    implied |= {"load"} if " route" in summary or summary.startswith("load") else set()
    phrases = dict.fromkeys(phrase_of(word, kinds) for word in chosen if word not in implied)
    said = [phrase for phrase in phrases if phrase and not _mentions(summary, phrase)]
    if not 0 < len(said) <= MOST:
        return summary
    *others, last = said
    return f"{summary} (with {', '.join(others)}{' and ' * bool(others)}{last})"


def _mentions(summary: str, phrase: str) -> bool:
    return f" {phrase} " in f" {summary.replace(':', '')} "


def phrase_of(word: str, kinds: set[str]) -> str:
    """Classes, options and precisions go by their own names. Other words need no mention."""
    field, _, value = word.partition("=")
    owner, _, option = field.partition(".")
    if word in PHRASES:
        return PHRASES[word]
    if field == "usage":
        return value.replace("_", " ")
    if field == "route":
        return f"the {value} route"
    if field in ("layer", "spare", "algorithm", "schedule", "model.precision"):
        return value
    return option if owner in {*kinds, "compile"} else ""
