"""A torch model, its optimizer and its training step as source."""

from weightproof.adapters import source
from weightproof.adapters.source import Code, block, call, given, lines
from weightproof.program import spec
from weightproof.program.spec import Layer, ModelSpec, OptimizerSpec, Part

LAYERS = {
    "batch_norm": "nn.BatchNorm1d(4)",
    "layer_norm": "nn.LayerNorm(4)",
    "conv": "Reshaped(nn.Conv1d(2, 2, 3, padding=1), (2, 2))",
    "dropout": "nn.Dropout(0.5)",
}
ACTIVATIONS = {"tanh": "nn.Tanh()", "relu": "nn.ReLU()", "sigmoid": "nn.Sigmoid()"}
ALGORITHMS = {
    name.lower(): name for name in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "NAdam")
}
CLIPPING = {
    "value": f"nn.utils.clip_grad_value_(run.model.parameters(), {spec.CLIP})",
    "norm": block("for p in run.model.parameters()", f"nn.utils.clip_grad_norm_(p, {spec.CLIP})"),
    "global_norm": f"nn.utils.clip_grad_norm_(run.model.parameters(), {spec.CLIP})",
}
MODEL = Code("run.model")


def _block(layer: Layer, linear: str = "") -> str:
    code = LAYERS.get(layer.kind, "")
    if layer.catalogued:
        made = call(layer.named_in("nn"), **layer.arguments, **layer.options)
        code = call(
            "Tokenized" if layer.tokens else "Reshaped",
            made,
            source.SHAPES[layer.rank],
            layer.inputs,
            mix=True,
        )
    elif layer.kind == "dense":
        bias = {} if layer.options.get("use_bias", True) else {"bias": False}
        code = linear or call("nn.Linear", 4, 4, **bias)
        if activation := ACTIVATIONS.get(str(layer.options.get("activation"))):
            code = f"nn.Sequential({code}, {activation})"
    for wrapper in layer.wrappers:
        code = (
            f"nn.Sequential({code})" if wrapper == "sequential" else f"Holder({code}, {wrapper!r})"
        )
    return code


def model_source(model: ModelSpec) -> str:
    """Statements that leave a run with only its model in `run`."""
    blocks = {layer.name: _block(layer) for layer in model.layers}
    blocks |= given(embed=model.embedding and "nn.Sequential(nn.Embedding(5, 2), nn.Flatten())")  # type: ignore[arg-type]
    blocks |= {"head": f"nn.Linear(4, {model.head})"} if model.head else {}
    nodes = source.graph(model)
    for i, (name, inputs) in enumerate(nodes):
        layer = model.layer(name)
        if layer and layer.kind == "dense" and name in dict(nodes[:i]):
            # torch users share a linear layer by giving its parameters to another one.
            shared = f"tied(next(m for m in {name}.modules() if isinstance(m, nn.Linear)))"
            blocks[f"{name}_tied"], nodes[i] = _block(layer, shared), (f"{name}_tied", inputs)
    ordered = call("OrderedDict", **{name: Code(name) for name, _ in nodes})
    whole = call("nn.Sequential", ordered) if model.style == "sequential" else source.net(nodes)
    frozen = [layer.name for layer in model.layers if layer.frozen]
    return lines(
        *(f"{name} = {code}" for name, code in blocks.items()),
        f"run = SimpleNamespace(model={whole})",
        model.precision == "bfloat16" and "run.model.to(torch.bfloat16)",
        *(f"layer_of(run.model, {name!r}).requires_grad_(False)" for name in frozen),
    )


def makers(optimizer: OptimizerSpec) -> dict[str, Code]:
    """Functions that make the program's optimizer and scheduler, and take further options."""
    algorithm, decay = optimizer.algorithm, optimizer.weight_decay and spec.WEIGHT_DECAY
    options = {"lr": optimizer.rate, **algorithm.options, **given(weight_decay=decay)}
    made = {"new_optimizer": call("functools.partial", _class_of(algorithm), **options)}
    if optimizer.schedule:
        scheduler = _scheduler(optimizer.schedule, Code("optimizer")).removesuffix(")")
        made["new_scheduler"] = Code(f"lambda optimizer, **options: {scheduler}, **options)")
    return made


def _class_of(algorithm: Part) -> Code:
    return Code(Part(kind=ALGORITHMS.get(algorithm.kind, algorithm.kind)).named_in("torch.optim"))


def _scheduler(part: Part, optimizer: Code) -> Code:
    if part.kind == "exponential":
        return call("lr_scheduler.ExponentialLR", optimizer, 0.5**0.5)
    if part.kind == "linear":
        return call("lr_scheduler.LinearLR", optimizer, 1.0, 0.25, 4)
    return call(part.named_in("lr_scheduler"), optimizer, **part.arguments, **part.options)


def optimizer_source(optimizer: OptimizerSpec, wrapper: str = "") -> str:
    """`wrapper` is an optimizer that takes the class of another after its parameters."""
    parameters, grouping = Code("run.model.parameters()"), ""
    if optimizer.groups or optimizer.spare_biases:
        grouping = lines(
            "named = weights_of(run.model).items()",
            "named = [(name, p) for name, p in named if isinstance(p, nn.Parameter)]",
            'biases = [p for name, p in named if name.endswith(".bias")]',
            'others = [p for name, p in named if not name.endswith(".bias")]',
        )
        second = {"params": Code("biases"), **given(lr=optimizer.groups and optimizer.rate / 2)}
        second |= {"weight_decay": 0.0} if optimizer.spare_biases else {}
        parameters = Code(repr([{"params": Code("others")}, second]))
    algorithm = optimizer.algorithm
    kind = _class_of(algorithm)
    made = call(
        wrapper or kind,
        parameters,
        *[kind] * bool(wrapper),
        lr=optimizer.rate,
        **algorithm.options,
        **given(weight_decay=optimizer.weight_decay and spec.WEIGHT_DECAY),
    )
    scheduler = optimizer.schedule and _scheduler(optimizer.schedule, Code("run.optimizer"))
    return lines(grouping, f"run.optimizer = {made}", scheduler and f"run.scheduler = {scheduler}")


def training_state(
    optimizer: OptimizerSpec, wrapper: str = "", copied: str = MODEL, blend: str = "multi_avg_fn"
) -> str:
    """`copied` is the module that the averaged model starts from, and `blend` how it is updated."""
    blend = f"{blend}=swa_utils.get_ema_{blend}({spec.EMA_MOMENTUM})"
    growth = {"init_scale": spec.INITIAL_SCALE, "growth_interval": spec.SCALE_GROWTH_STEPS}
    return lines(
        optimizer_source(optimizer, wrapper),
        "run.steps = 0",
        optimizer.accumulation > 1 and f"run.window = {optimizer.accumulation}",
        optimizer.ema and f"run.ema = swa_utils.AveragedModel({copied}, {blend})",
        optimizer.loss_scale and f"run.scaler = {call('torch.amp.GradScaler', 'cpu', **growth)}",
    )


def callable_model(model: ModelSpec) -> str:
    return 'torch.compile(run.model, backend="eager")' if model.mode == "compiled" else "run.model"


def train_step(model: ModelSpec, optimizer: OptimizerSpec) -> str:
    return block(
        "def train(run, x, y)",
        loss_source(model, callable_model(model)),
        backward_source(optimizer, "loss"),
        update_source(optimizer),
    )


def loss_source(model: ModelSpec, called: str) -> str:
    forward = f"output = {called}(inputs(run.model, x))"
    if model.precision.startswith("mixed_"):
        dtype = model.precision.removeprefix("mixed_")
        forward = block(f'with torch.autocast("cpu", torch.{dtype})', forward)
    criterion = "mse_loss" if model.loss == "mse" else "cross_entropy"
    return lines(
        "run.model.train()",
        forward,
        f"loss = nn.functional.{criterion}(output.float(), torch.from_numpy(y))",
    )


def backward_source(optimizer: OptimizerSpec, loss: str) -> str:
    return f"run.scaler.scale({loss}).backward()" if optimizer.loss_scale else f"{loss}.backward()"


def update_source(optimizer: OptimizerSpec) -> str:
    """What follows the backward pass in a step."""
    scaling, accumulating = optimizer.loss_scale, optimizer.accumulation > 1
    plateau = optimizer.schedule and "Plateau" in optimizer.schedule.kind
    scaled_step = lines(
        "scale = run.scaler.get_scale()",
        "run.scaler.step(run.optimizer)",
        "run.scaler.update()",
        "run.model.zero_grad()",
        block(
            "if run.scaler.get_scale() < scale",
            accumulating and "run.steps -= run.window - 1  # The whole window is discarded.",
            "return loss.item()",
        ),
    )
    averaging = block(
        "for p in run.model.parameters()", block("if p.grad is not None", "p.grad /= run.window")
    )
    return lines(
        accumulating
        and block("if (run.steps + 1) % run.window", "run.steps += 1", "return loss.item()"),
        accumulating and averaging,
        scaling and "run.scaler.unscale_(run.optimizer)",
        CLIPPING.get(optimizer.clip),
        scaled_step if scaling else lines("run.optimizer.step()", "run.model.zero_grad()"),
        optimizer.schedule and f"run.scheduler.step({'loss.item()' if plateau else ''})",
        optimizer.ema and "run.ema.update_parameters(run.model)",
        "run.steps += 1",
        "return loss.item()",
    )
