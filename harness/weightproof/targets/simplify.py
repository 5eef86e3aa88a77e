"""The ways to make a program simpler, boldest first."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from weightproof.program import operations as ops
from weightproof.program.contract import Contract
from weightproof.program.operations import Program
from weightproof.program.spec import (
    ALGORITHMS,
    Call,
    Data,
    Layer,
    ModelSpec,
    OptimizerSpec,
    Part,
    Wrapper,
    trains,
)
from weightproof.search.subject import Edit
from weightproof.targets import placement

T = TypeVar("T")
D = TypeVar("D", bound=Data)
Change = tuple[str, Callable[[], D]]
"""A label, and a function that makes the simpler record or finds it invalid."""

# A part may be replaced by one that stands earlier in its list, or by any if it is in none.
PLAIN_ALGORITHMS = (
    Part(kind="sgd"),
    Part(kind="sgd", options={"momentum": 0.5}),
    Part(kind="adam"),
)
PLAIN_LAYERS = ("dense", "dropout", "batch_norm")
PLAIN_WRAPPERS: Sequence[Wrapper] = ("sequential", "list", "dict", "nested_list")
PLAIN_ASSEMBLIES: Sequence[Sequence[Wrapper]] = (
    *([wrapper] for wrapper in PLAIN_WRAPPERS),
    ["functional", "functional"],  # An assembly that is a model sits in one that reshapes.
)


def edits(program: Program, failing: int | None, contract: Contract) -> Iterator[Edit[Program]]:
    """`failing` is the index of the operation that failed, if one did."""
    for changes, substitutes in [
        (_removals(program, failing), False),
        (_substitutions(program, contract), True),
    ]:
        for label, make in changes:
            try:
                yield Edit(label, make(), substitutes)
            except ValueError:
                continue


def _removals(program: Program, failing: int | None) -> Iterator[Change[Program]]:
    operations = program.operations
    if failing is not None:
        yield "the rest", partial(program.but, operations=operations[: failing + 1])
    yield from placement.fewer_ranks(program)  # Each rank that goes makes all later runs faster.
    for half in _halves(program.model.spare):
        yield repr(half), partial(program.but, model=program.model.but(spare=half))
    # Eager programs run fastest, so the reducer takes that away only when it is done.
    mode = "eager" if program.model.mode == "eager" else "default"
    plainest = partial(ModelSpec, mode=mode, inspected=program.model.inspected)
    if program.model.placement != ModelSpec().placement:
        plainest = partial(plainest, layout=program.model.layout, ranks=program.model.ranks)
    yield "the setup", partial(_with_model, program.but(optimizer=OptimizerSpec()), plainest)
    yield "the model", partial(_with_model, program, plainest)
    yield "the optimizer", partial(program.but, optimizer=OptimizerSpec())
    size = len(operations) // 2 or len(operations)
    while size:
        for start in range(0, len(operations), size):
            rest = operations[:start] + operations[start + size :]
            repeat = operations[:start].count(operations[start])  # It keeps the labels distinct.
            label = f"{operations[start : start + size]} {repeat}"
            yield label, partial(program.but, operations=rest)
        size //= 2
    for i, op in enumerate(operations):
        for label, make in _plainer_operation(op):
            yield f"{op.op} {i} {label}", partial(_with_operations, program, i, make)
    for label, make_optimizer in _plainer_optimizer(program.optimizer):
        yield f"optimizer {label}", partial(_with_optimizer, program, make_optimizer)
    for label, make_model in _plainer_model(program.model):
        yield f"model {label}", partial(_with_model, program, make_model)
    if program.model.mode == "compiled":
        yield "compiling", partial(program.but, model=program.model.but(mode="default"))


def _substitutions(program: Program, contract: Contract) -> Iterator[Change[Program]]:
    operations, optimizer = program.operations, program.optimizer
    yield from placement.plainer_layouts(program)
    for i in range(len(operations) - 1, 1, -1):
        rest = [ops.Train(), *operations[i:]]
        yield f"training for {operations[:i]}", partial(program.but, operations=rest)
    for i, op in enumerate(operations[:-1]):
        if isinstance(op, ops.Load | ops.Copy):  # What shows only later may have been lost here.
            lost = [ops.Train(), *operations[: i + 1]]
            yield f"training before {operations[: i + 1]}", partial(program.but, operations=lost)
    for i, op in enumerate(operations):
        for plainer in _plainer_alternatives(
            op, [None, *(route.name for route in contract.routes[1:2])]
        ):
            changed = [*operations[:i], *plainer, *operations[i + 1 :]]
            yield f"{op!r} as {plainer}", partial(program.but, operations=changed)
        if isinstance(op, ops.Freeze) and (layer := program.model.layer(op.layer)):
            without = program.but(operations=[*operations[:i], *operations[i + 1 :]])
            frozen = partial(program.model.with_layer, layer.but(frozen=True))
            yield f"{op!r} from the start", partial(_with_model, without, frozen)
        later = operations[i + 1] if i + 1 < len(operations) else None
        if isinstance(op, ops.Train) and isinstance(later, ops.Train):
            joined = partial(op.but, steps=op.steps + later.steps)
            yield f"{i} joined", partial(_with_operations, program, i, joined, 2)
    if optimizer.algorithm.kind == "sgd" and optimizer != OptimizerSpec():
        with_slots = OptimizerSpec(algorithm=PLAIN_ALGORITHMS[1])
        yield "just slots", partial(program.but, optimizer=with_slots)
    if optimizer.ema or optimizer.accumulation > 1:
        slots = optimizer.but(algorithm=PLAIN_ALGORITHMS[1], ema=False, overwrite=0, accumulation=1)
        yield "slots instead", partial(program.but, optimizer=slots)
    if program.model.precision == "mixed_float16":
        model, scaled = program.model.but(precision="float32"), optimizer.but(loss_scale=True)
        yield "just scaling", partial(program.but, model=model, optimizer=scaled)
        unscaled = program.model.but(precision="mixed_bfloat16")
        yield "just 16 bits", partial(program.but, model=unscaled)
    namesake = optimizer.algorithm.kind.lower()  # which the reference may be able to compute
    computed = [Part(kind=namesake)] * (optimizer.algorithm.catalogued and namesake in ALGORITHMS)
    for algorithm in [*_before(optimizer.algorithm, PLAIN_ALGORITHMS), *computed]:
        yield repr(algorithm), partial(program.but, optimizer=optimizer.but(algorithm=algorithm))
    if optimizer.schedule:
        plain = optimizer.but(schedule=ops.REBOUND_SCHEDULE)
        yield "plain schedule", partial(program.but, optimizer=plain)
    for layer in program.model.layers:
        for kind in _before(layer.kind, PLAIN_LAYERS):
            make = partial(_of_kind, program.model, layer, kind)
            yield f"{layer.name} as {kind}", partial(_with_model, program, make)
        if layer.catalogued or layer.kind == "conv":  # These sit in a sub-model that reshapes.
            make = partial(_of_kind, program.model, layer, "dense", "functional")
            yield f"{layer.name} as a sub-model", partial(_with_model, program, make)
        for containers in PLAIN_ASSEMBLIES if layer.assembled else ():
            make = partial(_of_kind, program.model, layer, "dense", *containers)
            yield f"{layer.name} in {containers}", partial(_with_model, program, make)
        for i, wrapper in enumerate(layer.wrappers):
            for plain_wrapper in _before(wrapper, PLAIN_WRAPPERS):
                wrappers = [*layer.wrappers[:i], plain_wrapper, *layer.wrappers[i + 1 :]]
                make = partial(program.model.with_layer, layer.but(wrappers=wrappers))
                yield f"{layer.name} {i} in {plain_wrapper}", partial(_with_model, program, make)
    if program.model.style == "subclass":
        functional = partial(program.model.but, style="functional")
        yield "functional", partial(_with_model, program, functional)


def _before(item: T, ladder: Sequence[T]) -> Sequence[T]:
    return ladder[: ladder.index(item)] if item in ladder else ladder


def _plainer_alternatives(
    op: ops.Operation, plain_routes: Sequence[str | None]
) -> list[list[ops.Operation]]:
    match op:
        case ops.Save():
            return [[op.but(route=route)] for route in _before(op.route, plain_routes)]
        case ops.Copy():
            return [[ops.Save(), ops.Load()]]
        case ops.Fit():
            steps = max(1, min(4, op.epochs * op.batches))
            train = ops.Train().but(steps=steps, seed=op.seed, overflow=op.overflow)
            alternatives: list[list[ops.Operation]] = [[train], [train, ops.FinalizeEma()]]
            if op.callback("backup"):
                alternatives += [
                    [train, ops.Save(route=route), ops.Load()] for route in plain_routes
                ]
            return alternatives
        case ops.SetWeights(scope="optimizer") | ops.BuildOptimizer():
            return [[ops.Train()]]
        case ops.Assign():
            return [[ops.SetWeights(seed=op.seed)]]
        case ops.Freeze() | ops.Thaw():
            return [[ops.Recompile(same_optimizer=op.same_optimizer)]]
    return []


def _resets(record: D, *kept: str) -> Iterator[Change[D]]:
    """Fields back to their defaults: all at once, by halves, then one by one."""
    fields = type(record).model_fields
    odd = [
        name
        for name, value in record
        if name not in kept and not fields[name].is_required() and value != fields[name].default
    ]
    half = len(odd) // 2
    groups = [odd] * (len(odd) > 1) + [odd[:half], odd[half:]] * (half > 1) + [[n] for n in odd]
    for group in groups:
        yield ",".join(group), partial(record.but, **{name: fields[name].default for name in group})


def _halves(items: Sequence[T]) -> list[Sequence[T]]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else []


def _fewer_options(part: D) -> Iterator[Change[D]]:
    assert isinstance(part, Part)
    for half in _halves(list(part.options.items())) if len(part.options) > 3 else ():
        yield f"only {half}", partial(part.but, options=dict(half))
    for key in part.options:
        rest = {other: value for other, value in part.options.items() if other != key}
        yield key, partial(part.but, options=rest)


def _plainer_operation(op: ops.Operation) -> Iterator[Change[ops.Operation]]:
    yield from _resets(op, "seed", "route", "layer", "callback")
    for quantity in ("steps", "epochs", "batches"):
        if (value := getattr(op, quantity, 0)) > 2:
            yield f"{quantity} {value}", partial(op.but, **{quantity: value - 1})
    for label, make_part in _fewer_options(op.callback) if isinstance(op, ops.MonitoredFit) else ():
        yield label, partial(op.but, callback=make_part())
    for i, callback in enumerate(op.callbacks) if isinstance(op, ops.Fit) else ():
        assert isinstance(op, ops.Fit)
        before, after = op.callbacks[:i], op.callbacks[i + 1 :]
        yield callback.kind, partial(op.but, callbacks=before + after)
        for label, make in _resets(callback):
            yield f"{callback.kind} {label}", partial(op.but, callbacks=(*before, make(), *after))


def _plainer_optimizer(optimizer: OptimizerSpec) -> Iterator[Change[OptimizerSpec]]:
    yield from _resets(optimizer, "algorithm")
    if optimizer.accumulation > 2:
        yield "shorter window", partial(optimizer.but, accumulation=2)
    for field in ("algorithm", "schedule"):
        for label, make in _fewer_options(part) if (part := getattr(optimizer, field)) else ():
            yield f"{field} {label}", partial(optimizer.but, **{field: make()})


def _plainer_model(model: ModelSpec) -> Iterator[Change[ModelSpec]]:
    for layer in model.layers:
        layers = [other for other in model.layers if other is not layer]
        calls = [call for call in model.calls if call.layer != layer.name]
        yield layer.name, partial(model.but, layers=layers, calls=calls)
    for part in model.spare if len(model.spare) == 1 else ():
        for label, make_part in _fewer_options(part):
            yield f"spare {label}", partial(model.but, spare=[make_part()])
    yield from _resets(model, "layers", "calls", "mode")
    for extra in model.extras if len(model.extras) > 1 else ():
        yield f"only {extra}", partial(model.but, extras=[extra])
    for i, call in enumerate(model.calls):
        before, after = model.calls[:i], model.calls[i + 1 :]
        yield f"call {i}", partial(model.but, calls=before + after)
        yield f"input {i}", partial(model.but, calls=(*before, call.but(back=0), *after))
    for layer in model.layers:
        fixed = ("kind", "options", "arguments", "rank", "inputs", "tokens", "random")
        for label, make in [*_resets(layer, *fixed), *_fewer_options(layer), *_unwrapped(layer)]:
            yield f"{layer.name} {label}", partial(model.with_layer, make())


def _unwrapped(layer: Layer) -> Iterator[Change[Layer]]:
    for i in range(len(layer.wrappers)):
        others = layer.wrappers[:i] + layer.wrappers[i + 1 :]
        yield f"wrapper {i}", partial(layer.but, wrappers=others)


def _of_kind(model: ModelSpec, layer: Layer, kind: str, *inside: Wrapper) -> ModelSpec:
    wrappers = (*inside, *layer.wrappers)
    plain = Layer(name=layer.name, kind=kind, frozen=layer.frozen, wrappers=wrappers)
    layers, calls = [plain if other is layer else other for other in model.layers], model.calls
    if not any(map(trains, layers)):
        spare = next(f"l{i}" for i in range(10) if not model.layer(f"l{i}"))
        layers, calls = [*layers, Layer(name=spare)], (*calls, Call(layer=spare))
    return model.but(layers=layers, calls=calls)


def _with_operations(
    program: Program, i: int, make: Callable[[], ops.Operation], replaced: int = 1
) -> Program:
    return program.but(
        operations=[*program.operations[:i], make(), *program.operations[i + replaced :]]
    )


def _with_optimizer(program: Program, make: Callable[[], OptimizerSpec]) -> Program:
    return program.but(optimizer=make())


def _with_model(program: Program, make: Callable[[], ModelSpec]) -> Program:
    """Operations on a layer that is gone turn to the first one."""
    model = make()
    operations = [
        op.but(layer=model.layers[0].name)
        if hasattr(op, "layer") and not model.layer(op.layer)
        else op
        for op in program.operations
    ]
    return program.but(model=model, operations=operations)
