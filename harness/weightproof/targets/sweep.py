"""The programs that leave nothing to luck: every class and every option, through a load."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby, product
from typing import Any, TypeVar, get_args

from weightproof.program import operations as ops
from weightproof.program import spec, words
from weightproof.program.contract import CatalogueEntry, Contract, Route
from weightproof.program.operations import Program
from weightproof.program.spec import (
    Call,
    Data,
    Layer,
    ModelSpec,
    OptimizerSpec,
    Option,
    Part,
    Spare,
)

T = TypeVar("T")
AnyPart = TypeVar("AnyPart", bound=Part)

SPARE_PER_MODEL = 48
LAYERS_PER_MODEL = 4

ADAM = OptimizerSpec(algorithm=Part(kind="adam"))
SGD = OptimizerSpec(algorithm=Part(kind="sgd", options={"momentum": 0.5}))
SWITCHES: Sequence[dict[str, Any]] = (
    {"weight_decay": True},
    {"clip": "value"},
    {"clip": "norm"},
    {"clip": "global_norm"},
    {"accumulation": 2},
    {"ema": True, "overwrite": 2},
    {"loss_scale": True},
    {"groups": True},
    {"schedule": Part(kind="exponential")},
)
"""What any optimizer can be given. Each pair of them meets in the formula of one update."""

CALLBACKS: Sequence[tuple[str, dict[str, Option], dict[str, Option]]] = (
    ("EarlyStopping", {"patience": 1}, {}),
    (
        "EarlyStopping",
        {"patience": 3, "restore_best_weights": True},
        {"mode": "max", "min_delta": 0.5, "baseline": 4.875, "start_from_epoch": 4},
    ),
    (
        "ReduceLROnPlateau",
        {"patience": 2},
        {"mode": "max", "min_delta": 0.5, "factor": 0.5, "cooldown": 3, "min_lr": 0.015625},
    ),
    ("ModelCheckpoint", {"save_best_only": True}, {"mode": "max", "initial_value_threshold": 5.25}),
    ("ModelCheckpoint", {"save_weights_only": True}, {"save_freq": 3}),
    ("BackupAndRestore", {}, {"double_checkpoint": True, "delete_checkpoint": False}),
    ("BackupAndRestore", {"save_freq": 4}, {}),
)
"""Stock callbacks, each with arguments, and options whose values the made-up scores tell apart."""

ROUTES_WITH_CONFIGS = ("h5", "config")
"""Beside the main one. The others that hold a config write it as one of these three does."""


class SpareParts(Data):
    """What a release has that needs no training to be checked."""

    parts: Sequence[Spare] = ()
    compile_options: Mapping[str, Option] = {}
    set_aside: Sequence[str] = ()
    """The classes and options for which no value could be guessed that the release takes."""


def of_release(contract: Contract, spare: SpareParts, seed: int) -> list[Program]:
    """The programs that check most in the least time come first, in an order set by the seed."""
    chance, catalogue = random.Random(seed), contract.catalogue
    # Where options are checked on spare parts, training has no need to try each by itself.
    thorough = not spare.parts
    stock = [entry for entry in catalogue.layers if not entry.part.assembled]
    layers = [v for entry in stock for v in variants(entry, further=thorough, singly=thorough)]
    stages = [
        list(_of_spare_parts(contract, spare.parts)),
        list(_of_usages(contract)),
        [
            *_of_compile_options(contract, spare.compile_options),
            *_of_routes(contract),
            *_of_optimizers(contract, singly=thorough),
            *_of_callbacks(),
            *_of_assemblies(contract, contract.routes[: None if thorough else 1]),
            *(resumed(model_of(some)) for some in _chunks(layers, LAYERS_PER_MODEL)),
        ],
        [] if thorough else list(_of_assemblies(contract, contract.routes[1:])),
    ]
    shuffled = [program for stage in stages for program in chance.sample(stage, len(stage))]
    return [program for program in shuffled if not words.unsupported(program, contract)]


def of_backend(contract: Contract, seed: int) -> list[Program]:
    """The short sweep of a target that is too slow for the whole one.

    Keras's classes are the same on every backend, so `keras-torch` sweeps them for all. What each
    backend implements by itself is tried here: its `fit`, its casts, and its sum over replicas.
    """
    chance = random.Random(seed)
    found = list(_of_distribution(contract, chance))
    found += [*_of_fits(), *_of_precisions()] if contract.published == "keras" else []
    found += _of_usages(contract)
    found = [program.but(model=program.model.but(inspected=False)) for program in found]
    return [p for p in chance.sample(found, len(found)) if not words.unsupported(p, contract)]


def of_user_classes(contract: Contract, seed: int) -> list[Program]:
    """First each class at its defaults, and then with its options and through the other routes."""
    entries, routes = (
        [*contract.catalogue.layers, *contract.catalogue.algorithms],
        contract.routes[1:],
    )
    plain = [around(entry.part) for entry in entries]
    others = [
        around(v) for entry in entries for v in variants(entry, further=True, singly=True)[1:]
    ]
    others += [
        resumed(p.model, p.optimizer, round_trip(contract, r.name)) for p in plain for r in routes
    ]
    return [*plain, *random.Random(seed).sample(others, len(others))]


def around(part: Part) -> Program:
    """The plainest program that resumes training with this layer or optimizer."""
    if isinstance(part, Layer):
        return resumed(model_of([part]), SGD)
    return resumed(ModelSpec(), OptimizerSpec(algorithm=part))


def variants(entry: CatalogueEntry, *, further: bool, singly: bool) -> list[Any]:
    """A class at its defaults, with all options at once, and maybe with each by itself."""
    options = {**entry.options, **(entry.further if further else {})}
    each = [{key: value} for key, value in options.items()] if singly and len(options) > 1 else []
    each += [{key: value} for key, value in entry.choices] if further and singly else []
    together = [options] if options and (entry.weighted or singly) else []
    return [entry.part.but(options=chosen) for chosen in [{}, *together, *each]]


def model_of(layers: Sequence[Layer]) -> ModelSpec:
    named = [layer.but(name=f"l{i}") for i, layer in enumerate(layers)]
    return ModelSpec(layers=tuple(named), calls=tuple(Call(layer=x.name) for x in named))


def round_trip(contract: Contract, name: str) -> list[ops.Operation]:
    route = contract.route(name)
    if route and route.medium == "copy":
        return [ops.Copy(route=name)]
    return (
        [ops.Save(route=None if route is contract.routes[0] else name), ops.Load()] if route else []
    )


def resumed(
    model: ModelSpec,
    optimizer: OptimizerSpec = ADAM,
    between: Sequence[ops.Operation] = (ops.Save(), ops.Load()),
    steps: int = 0,
) -> Program:
    """An odd number of steps comes first, so that a window of gradients is half full."""
    steps = steps or (1 if optimizer == ADAM else 3)
    training = [ops.Train().but(steps=len(some)) for some in _chunks(range(steps), 4)]
    operations = (*training, *between, ops.Train(seed=5))
    return Program(model=model.but(inspected=True), optimizer=optimizer, operations=operations)


def pieces(program: Program) -> list[Program]:
    """What to try in the place of a program that the framework refused for a guessed value."""
    model, optimizer = program.model, program.optimizer
    if len(model.layers) > 1:
        alone = (
            model.but(layers=[x], calls=[Call(layer=x.name)]) for x in model.layers if x.catalogued
        )
        return [program.but(model=other) for other in alone]
    if optimizer.weight_decay and optimizer.algorithm.catalogued:
        return [program.but(optimizer=optimizer.but(weight_decay=False))]
    return [
        *(program.but(model=model.with_layer(half)) for half in _halves(model.layers[0])),
        *(
            program.but(optimizer=optimizer.but(algorithm=half))
            for half in _halves(optimizer.algorithm)
        ),
        *(
            program.but(optimizer=optimizer.but(schedule=half))
            for half in _halves(optimizer.schedule)
        ),
    ]


def _halves(part: AnyPart | None) -> list[AnyPart]:
    if not (part and part.catalogued and len(part.options) > 1):
        return []
    options = list(part.options.items())
    return [part.but(options=dict(half)) for half in _chunks(options, (len(options) + 1) // 2)]


def _chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _through_configs(contract: Contract, model: ModelSpec, routes: Sequence[str]) -> Program:
    operations = [
        op for name in [contract.routes[0].name, *routes] for op in round_trip(contract, name)
    ]
    return Program(model=model.but(inspected=True), operations=tuple(operations))


def _of_spare_parts(contract: Contract, parts: Sequence[Spare]) -> Iterator[Program]:
    for are_layers, group in groupby(parts, lambda part: part.family == "layers"):
        for some in _chunks(list(group), SPARE_PER_MODEL):
            # The other families take the same path through every route.
            yield _through_configs(
                contract, ModelSpec(spare=tuple(some)), ROUTES_WITH_CONFIGS * are_layers
            )


def _of_compile_options(contract: Contract, options: Mapping[str, Option]) -> Iterator[Program]:
    models = [ModelSpec(compile_options={key: value}) for key, value in options.items()]
    models += [ModelSpec(mode="eager"), ModelSpec(mode="compiled")] if options else []
    return (_through_configs(contract, model, ()) for model in models)


def _of_routes(contract: Contract) -> Iterator[Program]:
    """Each route, with each wrapper and each kind of layer that the reference computes."""
    wrappers = [w for w in get_args(spec.Wrapper) if f"wrapper={w}" in contract.words]
    lora = "layer.lora" in contract.words
    layers = [Layer(name="l0", lora=lora), Layer(name="l0", frozen=True)]
    layers += [Layer(name="l0", kind=kind) for kind in ("batch_norm", "layer_norm", "conv")]
    layers += [Layer(name="l0")] * (len(wrappers) - len(layers))
    wrapped = [layer.but(wrappers=wrappers[i : i + 1]) for i, layer in enumerate(layers)]
    model = model_of(wrapped).but(embedding=True)
    for route in contract.routes:
        yield resumed(model, ADAM.but(ema=True), round_trip(contract, route.name))


def _of_optimizers(contract: Contract, *, singly: bool) -> Iterator[Program]:
    catalogue = contract.catalogue
    algorithms = [
        v for entry in catalogue.algorithms for v in variants(entry, further=True, singly=singly)
    ]
    schedules = [
        v for entry in catalogue.schedules for v in variants(entry, further=True, singly=singly)
    ]
    algorithms += [
        Part(kind=kind, options={key: values[0] for key, values in options.items()})
        for kind, options in spec.ALGORITHMS.items()
    ]
    optimizers = [OptimizerSpec(algorithm=algorithm) for algorithm in algorithms]
    optimizers += [SGD.but(schedule=schedule) for schedule in schedules]
    optimizers += [SGD.but(schedule=entry.part, groups=True) for entry in catalogue.schedules]
    optimizers += [
        OptimizerSpec(algorithm=algorithm, weight_decay=True)
        for entry in catalogue.algorithms
        if not entry.part.assembled
        for algorithm in [entry.part, *_pairs(entry) * singly]
    ]
    # Schedules bend and rules change only after several steps.
    for optimizer in optimizers:
        is_stock = optimizer.algorithm.catalogued and not optimizer.algorithm.assembled
        given = "new_scheduler" if optimizer.schedule else "new_optimizer" if is_stock else ""
        usages = _usages(contract, given) if given and not optimizer.groups else []
        yield resumed(ModelSpec(), optimizer, steps=7).then(*usages)
    pairs = [SGD.but(**a, **b) for a, b in combinations(SWITCHES, 2) if a.keys() != b.keys()]
    yield from (resumed(ModelSpec(), optimizer) for optimizer in pairs)


def _of_usages(contract: Contract) -> Iterator[Program]:
    """Those that are about no one optimizer or scheduler."""
    return (Program(operations=(usage,)) for usage in _usages(contract))


def _usages(contract: Contract, *given: str) -> list[ops.Usage]:
    takes = {name: {*entry.parameters} - {"folder"} for name, entry in contract.usages.items()}
    return [ops.Usage(name=name) for name in takes if takes[name] == {*given}]


def _pairs(entry: CatalogueEntry) -> list[Part]:
    options = {**entry.options, **entry.further}
    return [entry.part.but(options=dict(pair)) for pair in combinations(options.items(), 2)]


def _of_assemblies(contract: Contract, routes: Sequence[Route]) -> Iterator[Program]:
    for part in (entry.part for entry in contract.catalogue.layers if entry.part.assembled):
        assert isinstance(part, Layer)
        yield from (resumed(model_of([part]), ADAM, round_trip(contract, r.name)) for r in routes)


def _of_callbacks() -> Iterator[Program]:
    """Each with none of its options, with each by itself, and with all of them."""
    for kind, arguments, options in CALLBACKS:
        parts = variants(
            CatalogueEntry(Part(kind=kind, arguments=arguments), options),
            further=False,
            singly=True,
        )
        fits = [ops.MonitoredFit(callback=part) for part in parts]
        fits += [ops.MonitoredFit(callback=parts[0], reused=True)] * ("patience" in arguments)
        yield from (Program(operations=(fit,)) for fit in fits)


def _of_fits() -> Iterator[Program]:
    """Each kind after an epoch and after a batch, where the two differ."""
    callbacks = (
        ops.Callback(kind=kind, per_batch=per_batch).meaningful(2)
        for kind, per_batch in product(ops.CALLBACKS, [False, True])
    )
    for callback in dict.fromkeys(callbacks):
        fit = ops.Fit().but(epochs=2, batches=2, callbacks=[callback])
        yield Program(optimizer=SGD.but(ema="ema" in callback.kind), operations=(fit,))


def _of_precisions() -> Iterator[Program]:
    model = model_of([Layer(name="l0", kind=kind) for kind in spec.LAYERS if kind != "dropout"])
    for field, precision in words.choices(ModelSpec):
        if field == "precision":
            yield resumed(model.but(precision=precision), SGD, steps=1)


def _of_distribution(contract: Contract, chance: random.Random) -> Iterator[Program]:
    """Each switch on several replicas, where too few random programs are distributed to meet it."""
    if contract.sharding is None or contract.has_replicas:
        return
    sizes = [pair for pair in product(contract.sharding.ranks, repeat=2) if max(pair) > 1]
    extras = [extra for extra in get_args(spec.Extra) if f"extra={extra}" in contract.words]
    for switch in SWITCHES:
        saved, loaded = chance.choice(sizes)
        moved = (ops.Save(), ops.Load().but(ranks=loaded if loaded != saved else 0))
        yield resumed(ModelSpec().but(ranks=saved, extras=extras), SGD.but(**switch), moved)
