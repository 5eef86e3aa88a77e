"""What Keras 3 and tf-keras promise."""

from collections.abc import Mapping
from dataclasses import replace

from packaging.version import Version

from weightproof.adapters.keras import mirroring
from weightproof.program import operations as ops
from weightproof.program.contract import Contract, Layout, Route, Sharding, UsageEntry
from weightproof.program.dialect import Dialect
from weightproof.program.history import OPTIMIZER_COMPONENTS
from weightproof.program.words import (
    COMPILE_OPTIONS,
    INSPECTED,
    OPERATIONS,
    SETUP_WORDS,
    SPARE,
    every,
    operation_words,
)

NOT_WEIGHTS = {
    "rng": "Model.save_weights, get_weights: `Layer.weights`, which excludes random seeds",
    "trainable": "Model.load_weights, set_weights: values only; the architecture is the caller's",
}
NEW_MODEL = dict.fromkeys(
    [*OPTIMIZER_COMPONENTS, "rng"],
    "clone_model, from_config: new layers with new state, from a config that has no optimizer",
)
ONLY_WEIGHTS = (
    "Model.save_weights, load_weights: they speak of layers' weights, and of no optimizer"
)
COMPILED_WITH = {"optimizer": "Model.get_compile_config: the optimizer that `compile` was given"}

KERAS = Route(
    "keras",
    "model.save({saved})",
    "model = keras.saving.load_model({saved})",
    suffix=".keras",
    makes_model=True,
    not_after=COMPILED_WITH,
)
WEIGHTS = Route(
    "weights",
    "model.save_weights({saved})",
    "model.load_weights({saved})",
    suffix=".weights.h5",
    drops=NOT_WEIGHTS,
    load_unbuilt="model.load_weights({saved})",
    may_skip_optimizer=ONLY_WEIGHTS,
)
H5 = replace(KERAS, name="h5", suffix=".h5", not_after={})
ARRAYS = Route(
    "arrays",
    "build_optimizer(model)\n"
    "{saved} = model.get_weights(), [read(v) for v in model.optimizer.variables]",
    "build_optimizer(model)\nmodel.set_weights({saved}[0])\nmodel.optimizer.set_weights({saved}[1])",
    medium="memory",
    drops=NOT_WEIGHTS,
)
CHECKPOINT = Route(
    "checkpoint",
    "build_optimizer(model)\ntf.train.Checkpoint(model=model).write({saved})",
    "build_optimizer(model)\n"
    "tf.train.Checkpoint(model=model).read({saved}).assert_existing_objects_matched()",
    medium="folder",
    drops={"trainable": "tf.train.Checkpoint: values only; the architecture is the caller's"},
    # Checkpoint.restore "defers restoration until the variables are created".
    load_unbuilt="tf.train.Checkpoint(model=model).read({saved}).expect_partial()\n"
    "build_optimizer(model)",
)
SHARDS = replace(
    WEIGHTS,
    name="shards",
    save="model.save_weights({saved}, max_shard_size=3e-7)",
    suffix=".weights.json",
)
STATE_TREE = Route(
    "state_tree",
    '{saved} = model.get_state_tree("numpy_array")',
    "model.set_state_tree({saved})",
    medium="memory",
    drops={"trainable": "Model.set_state_tree: assigns values to existing variables"},
    load_unbuilt="model.set_state_tree({saved})",
    may_skip_optimizer="Model.set_state_tree: assigns values to the corresponding variables",
)
SAVED_MODEL = replace(KERAS, name="saved_model", medium="folder", suffix="", not_after={})


def _copy(name: str, source: str, **settings: object) -> Route:
    return Route(name, "", source, "copy", makes_model=True, **settings)  # type: ignore[arg-type]


COPIES = (
    _copy("deepcopy", "model = copy.deepcopy(model)", not_after=COMPILED_WITH),
    _copy("pickle", "model = pickle.loads(pickle.dumps(model))", not_after=COMPILED_WITH),
    _copy(
        "clone",
        "model = keras.models.clone_model(previous)\nmodel.set_weights(previous.get_weights())",
        drops=NEW_MODEL,
    ),
    _copy(
        "config",
        "model = type(previous).from_config(previous.get_config())\n"
        "model.set_weights(previous.get_weights())",
        drops=NEW_MODEL,
    ),
)
SHARED_CLONE = _copy(
    "shared_clone",
    "model = keras.models.clone_model(model, clone_function=sharing_leaves, recursive=True)",
    drops=NEW_MODEL,
    shares_weights=True,
)

WORDS = (
    SETUP_WORDS
    | operation_words(*OPERATIONS.keys() - {"copy", "monitored_fit", "usage"})
    | every("callback", ops.Callback)
    | {"fit.empty", *(f"callback={kind}" for kind in ops.CALLBACKS)}
) - {"optimizer.groups"}
SWEEP_WORDS = frozenset({INSPECTED, SPARE, COMPILE_OPTIONS, "callback.double_checkpoint"})
SWEEP_WORDS |= operation_words("monitored_fit")

CONFLICTS = (
    # clone_model: subclassed models "cannot be cloned", and shared objects do not stay shared.
    ("route=clone", "model.style=subclass"),
    ("route=clone", "model.reuse"),
    ("route=clone", "layer=WithSubModelsThatShare"),
    ("route=shared_clone", "model.style=subclass"),
    # tf-keras's `save_model` refuses this in so many words. Keras 3 has no docs on `.h5`.
    ("route=h5", "model.style=subclass"),
    # Their history of maxima is larger than a whole shard, which `save_weights` refuses.
    ("route=shards", "layer=WithFloat8Dense"),
    ("route=shards", "layer=WithFloat8Einsum"),
    # Whether an arbitrary layer can be exported is no question of state.
    ("predict.via=export", "layer.catalogued"),
)

OTHER_KERNELS = ("layer=conv", "layer.catalogued")

RETRACING = 'the tf.function guide, "Depending on Python objects": a trace keeps those that it saw'
HAZARDS = {
    "rebind_weight": RETRACING,
    "rebind_optimizer": RETRACING,
    "set_rate.schedule": RETRACING,
}

SLOTS: Mapping[str, Layout] = {
    "sgd": [["momentum"]],
    "adam": [["momentum", "velocity"], ["velocity_hat"]],
    "adamw": [["momentum", "velocity"], ["velocity_hat"]],
    "nadam": [["momentum", "velocity"]],
    "rmsprop": [["velocity"], ["momentum"], ["average_gradient"]],
    "adagrad": [["squares"]],
}


def layouts(keras: str) -> Mapping[str, Layout]:
    """Averages and accumulators were interleaved until the nightlies before Keras 3.10."""
    apart = Version(keras) >= Version("3.10.0.dev2025050103")
    first = [["ema"], ["accumulator"]] if apart else [["ema", "accumulator"]]
    return {algorithm: [*first, *groups] for algorithm, groups in SLOTS.items()}


OF_EACH_BACKEND = ("steps_per_execution", "stateful_rnn", "metrics", "loss_for_each_output")
"""The usages that run on every backend. The code of the others is the same on all."""


def usages(version: str, backend: str, every: Mapping[str, UsageEntry]) -> Mapping[str, UsageEntry]:
    """What the usages promise has been checked against the releases from 3.15 on."""
    release, names = (
        Version(version).release,
        list(every if backend == "torch" else OF_EACH_BACKEND),
    )
    if backend == "torch" and release < (3, 16):
        names.remove("steps_per_execution")  # These releases raise an error for it.
    return {name: every[name] for name in names if release >= (3, 15)}


def keras3(version: str, backend: str) -> Contract:
    # On torch, export needs dynamic shapes spelt out; on jax, it needs TensorFlow.
    words = WORDS if backend == "tensorflow" else WORDS - {"predict.via=export"}
    routes = [KERAS, WEIGHTS, H5, ARRAYS, SHARDS, STATE_TREE, *COPIES, SHARED_CLONE]
    if backend == "tensorflow":
        routes.append(CHECKPOINT)
    if backend == "torch":
        # Eager is the default there, and compiling takes a C++ compiler and ten seconds a model.
        words -= {"model.mode=eager", "model.mode=compiled"}
    swept = SWEEP_WORDS if backend == "torch" else frozenset()
    contract = Contract(Dialect(), frozenset(words), routes, layouts(version), CONFLICTS)
    contract = replace(contract, sweep_words=swept, published="keras")
    contract = _on_tensorflow(contract) if backend == "tensorflow" else contract
    # Earlier releases spell `keras.distribution` in other ways.
    if backend == "torch" or Version(version) < Version("3.10"):
        return contract
    if backend == "tensorflow":
        conflicts = [*contract.conflicts, *mirroring.CONFLICTS]
        return replace(contract, sharding=mirroring.SHARDING, conflicts=conflicts)
    # `distribute` splits kernels of two axes, and jax has no uneven shards.
    unsplit = [(f"{at}.layout=tp", word) for at in ("model", "load") for word in OTHER_KERNELS]
    return replace(
        contract,
        dialect=Dialect(norm_per_replica=False),
        sharding=Sharding(("data", "tp"), share=0.05, ranks=(1, 2, 4)),
        conflicts=[*CONFLICTS, *unsplit],
    )


def keras2() -> Contract:
    absent = {"optimizer.accumulation", "layer.lora", "swap_ema", "swap_ema.evaluate"}
    absent |= {"callback=swap_ema", "callback=swap_ema_on_epoch"}
    # These two hold `Optimizer.variables`, and neither the rate nor the loss scale is among them.
    unlisted = ["rate", "scale"]
    weights = replace(WEIGHTS, drops=NOT_WEIGHTS | dict.fromkeys(unlisted, ONLY_WEIGHTS))
    listed_only = "Optimizer.set_weights: takes a value for each of the optimizer's `variables`"
    arrays = replace(ARRAYS, drops=NOT_WEIGHTS | dict.fromkeys(unlisted, listed_only))
    contract = Contract(
        Dialect(ema_starts_with_copy=False, counts_skipped_steps=True, least_scale=1.0),
        frozenset(WORDS - absent),
        [KERAS, weights, H5, arrays, CHECKPOINT, SAVED_MODEL, *COPIES],
        layouts("2"),
        CONFLICTS,
    )
    return _on_tensorflow(contract)


def _on_tensorflow(contract: Contract) -> Contract:
    # A loss that is given logits from a sigmoid looks behind it, and warns that this is a mistake.
    conflicts = [*contract.conflicts, ("dense.activation", "model.loss=cross_entropy")]
    traced = frozenset({"default", "compiled"})
    return replace(contract, conflicts=conflicts, hazards=HAZARDS, traced_apart=traced)
