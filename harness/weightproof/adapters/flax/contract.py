"""What Flax, Optax and Orbax can do together, and what each route promises."""

from dataclasses import replace
from typing import get_args

from weightproof.program.contract import Contract, Route, Sharding
from weightproof.program.dialect import Dialect
from weightproof.program.spec import Parallelism
from weightproof.program.words import operation_words

DIALECT = Dialect(
    epsilon=1e-8,
    epsilon_after_correction=True,
    rate_in_momentum=False,
    adamw_decay=1e-4,
    decay_in_gradient=True,
    schedule_counts_updates=True,
    norm_epsilon=1e-5,
    frozen_norm_infers=False,
    norm_per_replica=False,
    ema_starts_with_copy=False,
)
WORDS = frozenset(
    {
        *("layer=batch_norm", "layer=layer_norm", "layer=conv", "layer=dropout", "layer.frozen"),
        *("dense.activation", "dense.use_bias", "model.embedding", "model.head"),
        *("model.style=subclass", "model.reuse", "model.branch", "model.loss=cross_entropy"),
        "model.mode=compiled",  # Not eager, where each operator is compiled for each mesh.
        *("model.precision=bfloat16", "model.precision=mixed_bfloat16"),
        *(f"wrapper={w}" for w in ("sequential", "list", "dict", "nested_list", "list_in_dict")),
        *(f"extra={kind}" for kind in ("scalar", "integer", "boolean", "long_list")),
        *(f"extra={kind}" for kind in ("nested", "integer_keys", "odd_keys")),
        *(f"algorithm={kind}" for kind in ("adam", "adamw", "rmsprop", "adagrad")),
        *("sgd.momentum", "sgd.nesterov", "rmsprop.centered"),
        *("schedule=exponential", "schedule=linear", "optimizer.rate=0"),
        *("optimizer.weight_decay", "optimizer.clip=value", "optimizer.clip=global_norm"),
        *("optimizer.accumulation", "optimizer.ema", "optimizer.ema_from_zero"),
        *("predict", "save", "save.over", "load", "load.into=live", "load.into=process"),
        *("assign", "set_rate", "recompile", "freeze", "thaw", "swap_ema", "finalize_ema"),
        *operation_words("set_weights", "train", "load_damaged", "rebind_optimizer"),
    }
    - {"set_weights.keep"}  # A variable holds the very array that it is given.
)
CONFLICTS = [("model.mode=compiled", "route=clone")]
"""`jax.jit`: a donated buffer must not be used again, and a clone has the same buffers.

`nnx.clone` documents `arrays=True` for that case, which is the route `clone_arrays`.
"""

VALUES_ONLY = {"trainable": "nnx.state: the values of variables; `wrt` is part of the graph"}
SAVE = "saver().save({saved}, nnx.state(run), force=True)"
SAVE_PURE = "saver().save({saved}, pure(run), force=True)\nfinish()"
RESTORE = "nnx.update(run, saver().restore({saved}, abstract(run)))"
WRITE = "write_msgpack(run, {saved})"


def _folder(name: str, save: str, load: str) -> Route:
    return Route(name, save, load, "folder", drops=VALUES_ONLY)


def _msgpack(name: str, load: str) -> Route:
    return Route(name, WRITE, load, suffix=".msgpack", drops=VALUES_ONLY)


def _merged(route: Route) -> Route:
    return replace(route, load=f"run = merge_pure(build(0), {route.load})", makes_model=True)


ROUTES = (
    _folder("orbax", f"{SAVE}\nfinish()", RESTORE),
    _folder("orbax_pure", SAVE_PURE, "restore_pure(run, saver().restore({saved}))"),
    _merged(_folder("orbax_merge", SAVE_PURE, "saver().restore({saved})")),
    _folder("background", SAVE, RESTORE),
    _folder(
        "manager",
        "save_next_step(run, {saved})",
        "nnx.update(run, restore_latest_step(run, {saved}))",
    ),
    _msgpack("msgpack", "restore_pure(run, read_msgpack({saved}, pure(run)))"),
    _msgpack("msgpack_pure", "restore_pure(run, read_msgpack({saved}))"),
    _merged(_msgpack("msgpack_merge", "read_msgpack({saved})")),
    Route(
        "snapshot",
        "{saved} = jax.device_get(pure(run))",
        "restore_pure(run, {saved})",
        medium="memory",
        drops=VALUES_ONLY,
    ),
    Route("clone", "", "run = nnx.clone(run)", medium="copy", makes_model=True),
    Route("clone_arrays", "", "run = nnx.clone(run, arrays=True)", medium="copy", makes_model=True),
    Route("deepcopy", "", "run = copy.deepcopy(run)", medium="copy", makes_model=True),
)

CONTRACT = Contract(
    DIALECT,
    WORDS,
    ROUTES,
    conflicts=CONFLICTS,
    sets_extras=False,
    sharding=Sharding(get_args(Parallelism)),
)
