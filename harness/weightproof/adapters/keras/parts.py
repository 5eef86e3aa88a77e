"""Keras models and optimizers as source."""

from weightproof.adapters import source
from weightproof.adapters.source import Code, call, given, lines
from weightproof.program import spec
from weightproof.program.spec import Layer, ModelSpec, OptimizerSpec, Part

LAYERS: dict[str, tuple[str, list[object]]] = {
    "dense": ("Dense", [spec.WIDTH]),
    "batch_norm": ("BatchNormalization", []),
    "layer_norm": ("LayerNormalization", []),
    "conv": ("Conv1D", [2, 3, 1, "same"]),
    "dropout": ("Dropout", [0.5]),
}
ALGORITHMS = {
    name.lower(): name for name in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Nadam")
}
CLIPPING = {"value": "clipvalue", "norm": "clipnorm", "global_norm": "global_clipnorm"}


def model(description: ModelSpec) -> str:
    """Statements that leave a built model in `model`."""
    embedding = 'keras.layers.Embedding(5, 2, name="embed"), keras.layers.Flatten(name="flat")'
    head = call("keras.layers.Dense", description.head, name="head")
    spare = [
        call(f"keras.{part.family}.{part.kind}", **_arguments(part), **part.options)
        for part in description.spare
    ]
    return lines(
        description.precision != "float32"
        and call("keras.mixed_precision.set_global_policy", description.precision),
        description.embedding and f'embed = keras.Sequential([{embedding}], name="embed_block")',
        *(f"{layer.name} = {_block(layer)}" for layer in description.layers),
        description.head and f"head = {head}",
        description.spare and f"shelf = {call('Shelf', spare, name='shelf')}",
        _wired(description),
        *(f"layer_of(model, {x.name!r}).enable_lora(2)" for x in description.layers if x.lora),
        *(freezing(layer) for layer in description.layers if layer.frozen),
    )


def freezing(layer: Layer) -> str:
    """Freezing is done on the outermost sub-model, unless that also holds the layer's mixer."""
    outermost = f"{layer.name}_in_{len(layer.wrappers)}"
    name = outermost if layer.wrappers and not layer.catalogued else layer.name
    return f"layer_of(model, {name!r}).trainable = {not layer.frozen}"


def _arguments(part: Part) -> dict[str, object]:
    return {
        key: call("inner_part", key, value) if key in ("layer", "cell", "equation") else value
        for key, value in part.arguments.items()
    }


def _block(layer: Layer) -> Code:
    kind, positional = LAYERS.get(layer.kind, (layer.kind, []))
    kind, arguments = Part(kind=kind).named_in("keras.layers"), _arguments(layer)
    # On torch, a layer without a seed draws from the global generator, which no route claims.
    arguments |= {"seed": 7} if layer.kind == "dropout" else {}
    code = call(kind, *positional, **arguments, **layer.options, name=layer.name)
    if layer.tokens:
        code = call("tokenized", code)
    elif layer.catalogued:
        code = call("reshaped", code, source.SHAPES[layer.rank], layer.inputs, mix=True)
    elif layer.kind == "conv":
        code = call("reshaped", code, source.SHAPES[3])
    for depth, wrapper in enumerate(layer.wrappers, start=1):
        name = f"{layer.name}_in_{depth}"
        if wrapper == "sequential":
            code = call("keras.Sequential", [code], name=name)
        elif wrapper == "functional":
            code = call("functional", code, name)
        else:
            code = call("Holder", code, wrapper, name=name)
    return code


def _wired(description: ModelSpec) -> str:
    nodes, name = source.graph(description), given(name=not description.anonymous and "model")
    x = Code('keras.Input((2,), dtype="int32")' if description.embedding else "keras.Input((4,))")
    if description.style == "sequential":
        return f"model = {call('keras.Sequential', [x, *(Code(n) for n, _ in nodes)], **name)}"
    if description.style == "subclass":
        return lines(f"model = {source.net(nodes, **name)}", f"model({source.probe(description)})")
    calls = [
        f"h{i} = keras.layers.Subtract(name='minus{i}')([h{inputs[0]}, h{inputs[-1]}])"
        if block == "-"
        else f"h{i} = {block}(h{inputs[0]})"
        for i, (block, inputs) in enumerate(nodes, start=1)
    ]
    whole = call("keras.Model", Code("h0"), Code(f"h{len(nodes)}"), **name)
    return lines(f"h0 = {x}", *calls, f"model = {whole}")


def schedule(part: Part, rate: float) -> Code:
    prefix = "keras.optimizers.schedules"
    if part.kind == "exponential":
        return call(f"{prefix}.ExponentialDecay", rate, 2, 0.5)
    if part.kind == "linear":
        return call(f"{prefix}.PolynomialDecay", rate, 4, rate / 4)
    return call(f"{prefix}.{part.kind}", **part.arguments, **part.options)


def maker(description: OptimizerSpec) -> Code:
    """A function that makes the algorithm with its own options, and takes further ones."""
    algorithm, decay = description.algorithm, description.weight_decay and spec.WEIGHT_DECAY
    kind = Code(f"keras.optimizers.{ALGORITHMS.get(algorithm.kind, algorithm.kind)}")
    options = {**algorithm.options, **given(weight_decay=decay)}
    return call("functools.partial", kind, description.rate, **options)


def optimizer(description: OptimizerSpec, *, named: bool = False) -> str:
    """Statements that leave a new optimizer in `optimizer`."""
    algorithm, rate = description.algorithm, description.rate
    settings = given(
        weight_decay=description.weight_decay and spec.WEIGHT_DECAY,
        gradient_accumulation_steps=description.accumulation > 1 and description.accumulation,
        use_ema=description.ema,
        ema_momentum=description.ema and spec.EMA_MOMENTUM,
        ema_overwrite_frequency=description.overwrite,
        name=named and "optimizer",
    )
    settings |= {CLIPPING[description.clip]: spec.CLIP} if description.clip != "none" else {}
    first = schedule(description.schedule, rate) if description.schedule else rate
    if algorithm.from_user:
        made = call(algorithm.kind, learning_rate=first, **algorithm.options, **settings)
    else:
        kind = ALGORITHMS.get(algorithm.kind, algorithm.kind)
        made = call(f"keras.optimizers.{kind}", first, **algorithm.options, **settings)
    scaled = call(
        "keras.mixed_precision.LossScaleOptimizer",
        Code("optimizer"),
        initial_scale=spec.INITIAL_SCALE,
        dynamic_growth_steps=spec.SCALE_GROWTH_STEPS,
    )
    return lines(
        f"optimizer = {made}",
        description.spare_biases and 'optimizer.exclude_from_weight_decay(var_names=["bias"])',
        description.loss_scale and f"optimizer = {scaled}",
    )
