"""The words for what is out of the ordinary in a program.

A word is a choice that differs from the default: `fit`, `load.into=live`, `optimizer.ema`.
Contracts list the words that a target understands, the generator switches words on and off, and a
finding is known by the features of its witness, which are words with a few implications added.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Literal, get_args, get_origin

from weightproof.program import operations as ops
from weightproof.program import spec
from weightproof.program.contract import Contract
from weightproof.program.history import NOT_FINITE
from weightproof.program.plan import Step
from weightproof.program.spec import Data, Layer, ModelSpec, OptimizerSpec, Part

QUANTITIES = frozenset({"steps", "epochs", "batches", "epoch", "back"})
"""Fields that say how much or which, not what. They have no words."""
_LABELS = frozenset({"op", "kind", "rank", "inputs", "tokens", "random"})
DEFAULTS = frozenset({"layer=dense", "algorithm=sgd"})
"""In vocabularies, but in no program, since they are the defaults."""
INSPECTED, SPARE, COMPILE_OPTIONS = "model.inspected", "model.spare", "model.compile_options"
_ON_REQUEST = frozenset({"layout", "ranks", "over", "warmed", "evaluates", "ema_from_zero"})
"""Fields whose words a contract has only if it names them."""

OPERATIONS: dict[str, type[ops.Operation]] = {
    kind.model_fields["op"].default: kind for kind in get_args(ops.Operation)
}


@cache
def choices(kind: type[Data]) -> list[tuple[str, object]]:
    """Each field of a record that has few values, with each value other than its default."""
    found: list[tuple[str, object]] = []
    for name, field in kind.model_fields.items():
        listed = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        for value in (True,) if field.annotation is bool else listed:
            if name not in _LABELS and value != field.default:
                found.append((name, value))
    return found


def word(prefix: str, field: str, value: object) -> str:
    return f"{prefix}.{field}={value}" if isinstance(value, str) else f"{prefix}.{field}"


def every(prefix: str, kind: type[Data]) -> set[str]:
    """All words that the fields of a record can give."""
    wordless = QUANTITIES | _ON_REQUEST
    return {word(prefix, name, value) for name, value in choices(kind) if name not in wordless}


def operation_words(*names: str) -> set[str]:
    """These operations with all their options, for a contract."""
    return {*names, *(w for name in names for w in every(name, OPERATIONS[name]))}


SETUP_WORDS = frozenset().union(
    {w for w in every("model", ModelSpec) if not w.startswith(("model.made_by", INSPECTED))},
    every("layer", Layer),
    every("optimizer", OptimizerSpec),
    {"model.reuse", "model.branch", "optimizer.rate=0"},
    {f"wrapper={wrapper}" for wrapper in get_args(spec.Wrapper)},
    *(
        {f"{role}={kind}", *(f"{kind}.{option}" for option in options)}
        for role, kinds in spec.KINDS.items()
        for kind, options in kinds.items()
    ),
)
"""Every model and optimizer that can be described without a framework's catalogue."""


def _chosen(prefix: str, record: Data) -> set[str]:
    return {
        word(prefix, name, value)
        for name, value in choices(type(record))
        if name not in QUANTITIES and getattr(record, name) == value
    }


def _of_part(role: str, part: Part, ordinary: str = "") -> set[str]:
    kind = set() if part.kind == ordinary else {f"{role}={part.kind}"}
    return kind | {f"{part.kind}.{option}" for option in part.options}


def of_setup(model: ModelSpec, optimizer: OptimizerSpec) -> set[str]:
    found = _chosen("model", model) | _chosen("optimizer", optimizer)
    found |= _of_part("algorithm", optimizer.algorithm, "sgd")
    found |= _of_part("schedule", optimizer.schedule) if optimizer.schedule else set()
    for layer in model.layers:
        found |= _chosen("layer", layer) | _of_part("layer", layer, "dense")
        found |= {f"wrapper={wrapper}" for wrapper in layer.wrappers}
    found |= {f"extra={extra}" for extra in model.extras}
    derived = {
        SPARE: bool(model.spare),
        COMPILE_OPTIONS: bool(model.compile_options),
        "model.reuse": model.reuses,
        "model.branch": model.branches,
        "layer.catalogued": any(layer.catalogued for layer in model.layers),
        "optimizer.rate=0": optimizer.rate == 0,
    }
    return found | _guessed(model) | {name for name, holds in derived.items() if holds}


def _guessed(model: ModelSpec) -> set[str]:
    """No catalogue lists these. A release that lacks one refuses to build the model."""
    of_compile = {f"compile.{option}" for option in model.compile_options}
    return of_compile.union(*(_of_part("spare", part) for part in model.spare))


def of_operation(op: ops.Operation) -> set[str]:
    found = {op.op, *_chosen(op.op, op)}
    if isinstance(op, ops.Save | ops.Copy) and op.route:
        found.add(f"route={op.route}")
    if isinstance(op, ops.Usage):
        found.add(f"usage={op.name}")
    if isinstance(op, ops.MonitoredFit) and "double_checkpoint" in op.callback.options:
        found.add("callback.double_checkpoint")  # Early releases of Keras 3 lack it.
    if isinstance(op, ops.Fit):
        found |= set() if op.epochs else {"fit.empty"}
        for callback in op.callbacks:
            found |= {f"callback={callback.kind}", *_chosen("callback", callback)}
    return found


def of_program(program: ops.Program) -> set[str]:
    return of_setup(program.model, program.optimizer).union(*map(of_operation, program.operations))


def unsupported(program: ops.Program, contract: Contract) -> list[str]:
    """What keeps a program from running under a contract."""
    used, catalogue = of_program(program), contract.catalogue
    supported = {*contract.vocabulary, *contract.sweep_words, *_guessed(program.model)}
    supported |= {word for name in contract.usages for word in ("usage", f"usage={name}")}
    if sharding := contract.sharding:
        loads = [op.ranks for op in program.operations if isinstance(op, ops.Load) and op.ranks]
        supported |= sharding.words if {program.model.ranks, *loads} <= {*sharding.ranks} else set()
    for role, listings in [
        ("layer", catalogue.layers),
        ("algorithm", catalogue.algorithms),
        ("schedule", catalogue.schedules),
    ]:
        for listing in listings:
            options = {**listing.options, **listing.further}
            supported |= _of_part(role, listing.part.model_copy(update={"options": options}))
    clashes = [f"{a} with {b}" for a, b in contract.conflicts if {a, b} <= used]
    return sorted(used - supported) + clashes


_SPECIAL_CASES = [("copy", "save"), ("copy", "load"), ("fit", "train"), ("at fit", "at train")]


def features(steps: Sequence[Step]) -> frozenset[str]:
    """The features of a failure at the last of these steps.

    A special case also has the feature of the general one, and the plainest example of a kind has
    only the kind's. So a witness that needs just "some optimizer with slots" matches them all.
    """
    model, optimizer = steps[0].before.model, steps[0].before.optimizer
    found = of_setup(model, optimizer) | {position(steps[-1])}
    for step in steps:
        if step.index is not None and not isinstance(step.op, ops.Build):
            found |= of_operation(step.op)
        if step.source and getattr(step.op, "into", "") == "live" and not step.after.stepped:
            found |= {"load.untrained"} if step.before.stepped else set()
    done = Counter(step.op.op for step in steps if step.index is not None)
    found |= {f"{name} again" for name, count in done.items() if count > 1 and name != "train"}
    algorithm = optimizer.algorithm
    if algorithm.kind != "sgd" or algorithm.options.get("momentum"):
        found = (found - {"sgd.momentum"}) | {"optimizer.slots"}
    if any(map(_is_random, model.layers)):
        found = (found - {"layer=dropout"}) | {"layer.random"}
    if model.precision == "mixed_float16":  # which brings loss scaling with it
        found.add("optimizer.loss_scale")
    if optimizer.schedule:
        found = (found - {"schedule=exponential"}) | {"optimizer.schedule"}
    found |= {f"option={key}" for part in _catalogued(steps) for key in part.options}
    found |= {general for special, general in _SPECIAL_CASES if special in found}
    return frozenset(found)


def incidental(steps: Sequence[Step], component: str, *, crashed: bool = False) -> frozenset[str]:
    """The features that even a reduced witness has only by accident.

    Training is just one way to have something that a load can lose, and there are several ways to
    overflow. A class is just one example if the failure also needs an option, a route other than
    the main one, or that the layer is frozen or random.
    """
    found = {"train"} if steps[-1].source or isinstance(steps[-1].op, ops.Save) else set()
    if crashed:  # The function that raised identifies it, whichever operation called that.
        found |= {position(steps[-1]), "at train"}
    if component.endswith(NOT_FINITE):
        found |= {"train.overflow", "fit", "fit.overflow", "set_weights", "set_weights.awkward"}
    routed = any(getattr(step.op, "route", None) for step in steps)
    for part in _catalogued(steps):
        if part.from_user or part.assembled:
            continue
        random = isinstance(part, Layer) and _is_random(part) and component == "rng"
        if part.options or routed or random or (isinstance(part, Layer) and part.frozen):
            found |= {w for role in (*spec.KINDS, "spare") for w in _of_part(role, part)}
        if random:
            found |= {f"option={key}" for key in part.options}
    return frozenset(found)


def _is_random(layer: Layer) -> bool:
    return layer.random or any("dropout" in name for name in (layer.kind, *layer.options))


def _catalogued(steps: Sequence[Step]) -> list[Part]:
    parts = ops.Program(model=steps[-1].after.model, optimizer=steps[0].before.optimizer).parts
    return [part for part in parts if part.catalogued]


def position(step: Step) -> str:
    return f"at {'load' if isinstance(step.op, ops.Copy) else step.op.op}"
