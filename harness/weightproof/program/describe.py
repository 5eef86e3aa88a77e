"""Programs in the notation that people read: `train(2) > save > load(into=live)`."""

from weightproof.program import operations as ops
from weightproof.program.spec import Data, Layer, Part


def _settings(record: Data, *hidden: str) -> list[str]:
    fields = type(record).model_fields
    return [
        name if value is True else f"{name}={value}"
        for name, value in record
        if name not in hidden and value != fields[name].default
    ]


def _call(name: str, arguments: list[str]) -> str:
    return f"{name}({', '.join(arguments)})" if arguments else name


def operation(op: ops.Operation | ops.Build) -> str:
    first: list[str] = []
    match op:
        case ops.Train():
            first = [str(op.steps)]
        case ops.Save() | ops.Copy() if op.route:
            first = [op.route]
        case ops.Assign() | ops.RebindWeight() | ops.Freeze() | ops.Thaw():
            first = [op.layer]
        case ops.SetWeights(scope="layer"):
            first = [op.layer]
        case ops.SetWeights(scope="optimizer"):
            first = [op.scope]
        case ops.Fit():
            first = [_call(c.kind, _settings(c, "kind")) for c in op.callbacks]
        case ops.Usage():
            first = [op.name]
        case ops.MonitoredFit():
            first = [_part(op.callback.but(options=op.callback.arguments | op.callback.options))]
    hidden = ("seed", "steps", "route", "layer", "scope", "callbacks", "callback", "name")
    return _call(op.op, first + _settings(op, *hidden))


def _part(part: Part) -> str:
    options = [f"{key}={value}" for key, value in part.options.items()]
    return _call(part.kind, options)


def _layer(layer: Layer) -> str:
    flags = [flag for flag in ("frozen", "lora") if getattr(layer, flag)]
    places = [f"in {wrapper}" for wrapper in layer.wrappers]
    return " ".join([f"{layer.name}:", *flags, _part(layer), *places])


def setup(program: ops.Program) -> str:
    model, optimizer = program.model, program.optimizer
    about_model = [*map(_layer, model.layers), *(f"spare {_part(part)}" for part in model.spare)]
    about_model += _settings(model, "layers", "calls", "spare")
    if model.reuses or model.branches:
        calls = [f"h{i + 1}={name}(h{source})" for i, (name, source) in enumerate(model.wiring)]
        about_model.append(" ".join(calls))
    about_optimizer = [_part(optimizer.algorithm), *_settings(optimizer, "algorithm", "schedule")]
    if optimizer.schedule:
        about_optimizer.append(f"schedule={_part(optimizer.schedule)}")
    return f"{', '.join(about_model)}; {', '.join(about_optimizer)}"


def sequence(program: ops.Program) -> str:
    return " > ".join(map(operation, program.operations)) or "build"
