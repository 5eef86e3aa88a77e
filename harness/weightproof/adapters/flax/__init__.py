"""Flax NNX with Optax and Orbax, on a mesh of up to four CPU devices."""

from collections.abc import Mapping
from types import MappingProxyType

from weightproof.adapters import source
from weightproof.adapters.adapter import Adapter
from weightproof.adapters.flax.contract import CONTRACT
from weightproof.adapters.flax.public import FlaxApi
from weightproof.adapters.source import Code, batch, block, call, given, lines, probe
from weightproof.program import operations as ops
from weightproof.program import spec
from weightproof.program.contract import Contract
from weightproof.program.plan import Setup, Step
from weightproof.program.spec import Layer, ModelSpec

RUN = Code("run")
STEPS = {"default": "jitted_step", "compiled": "donating_step"}
CLIPPING = {"value": "clip", "global_norm": "clip_by_global_norm"}


class Flax(Adapter):
    name = "flax"
    runtime = f"{__name__}.runtime.nnx"
    install = "pip install flax optax orbax-checkpoint"
    packages = ("flax", "optax", "orbax")
    variables = MappingProxyType({"XLA_FLAGS": "--xla_force_host_platform_device_count=4"})
    handle = "run"
    public_api = FlaxApi
    reads_replicas = True
    slowness = 3
    closing = "finish()"

    def contract(self, versions: Mapping[str, str]) -> Contract:
        return CONTRACT

    def definitions(self, setup: Setup) -> str:
        return block(
            "def build(seed)",
            _model(setup.model),
            'assign_all(run, "weight/", seed)',
            _training_state(setup),
            "place(run)",
            "return run",
        )

    def render(self, step: Step) -> str:
        """Whatever puts new arrays into the run is followed by placing them on its mesh."""
        waits = isinstance(step.op, ops.Save | ops.Load | ops.LoadDamaged)
        places = not (step.op.passive or isinstance(step.op, ops.Train))
        return lines(waits and "finish()", super().render(step), places and "place(run)")

    def load(self, op: ops.Load | ops.Copy, step: Step) -> str:
        assert step.source
        if isinstance(op, ops.Copy) or not step.source.route.makes_model:
            return super().load(op, step)
        # Merging takes its graph from `build`, which a fresh run brings up to date.
        restoring = self.restore(step.source, self.place(step.source))
        return lines(step.after.previous and "previous = run", self.fresh(step), restoring)

    def set_weights(self, op: ops.SetWeights, step: Step) -> str:
        part, start = {
            "model": ("run.model", "weight/"),
            "layer": (f"run.model.{op.layer}", f"weight/{op.layer}."),
            "optimizer": ("run.optimizer", "slot/"),
        }[op.scope]
        new = call("new_values", RUN, Code(part), start, op.seed, **given(awkward=op.awkward))
        return f"nnx.update({part}, {new})"

    def assign(self, op: ops.Assign, step: Step) -> str:
        return call("assign_all", RUN, f"weight/{op.layer}.", op.seed)

    def train(self, op: ops.Train, step: Step) -> str:
        model = step.before.model
        data = Code(f"*{batch(model, op.seed, op.overflow)}")
        criterion = [model.loss] * (model.loss != "mse")
        return f"loss = {call('train', Code(STEPS[model.mode]), RUN, data, *criterion)}"

    def predict(self, op: ops.Predict, step: Step) -> str:
        return f"output = predict(run.model, {probe(step.before.model)})"

    def set_rate(self, op: ops.SetRate, step: Step) -> str:
        return f'hyperparameters(run)["learning_rate"][...] = jnp.float32({op.rate})'

    def rebind_optimizer(self, op: ops.RebindOptimizer, step: Step) -> str:
        return _optimizer(step.after)

    def recompile(self, op: ops.Recompile | ops.Freeze | ops.Thaw, step: Step) -> str:
        return _training_state(step.after)

    def freeze(self, op: ops.Freeze | ops.Thaw, step: Step) -> str:
        return self.recompile(op, step)

    def swap_ema(self, op: ops.SwapEma, step: Step) -> str:
        return f"output = predict(run.ema.apply_to(run.model), {probe(step.before.model)})"

    def finalize_ema(self, op: ops.FinalizeEma, step: Step) -> str:
        return "nnx.update(run.model, jax.tree.map(jnp.copy, run.ema.params))"


def _block(layer: Layer, common: Mapping[str, object], tied_to: str = "") -> str:
    bias = {} if layer.options.get("use_bias", True) else {"use_bias": False}
    code = {
        "dense": call("nnx.Linear", 4, 4, **bias, **common),
        "batch_norm": call("nnx.BatchNorm", 4, **common),
        "layer_norm": call("nnx.LayerNorm", 4, epsilon=1e-5, **common),
        "conv": call("Reshaped", call("nnx.Conv", 2, 2, 3, **common), (2, 2)),
        "dropout": call("nnx.Dropout", 0.5, rngs=Code("rngs")),
    }[layer.kind]
    code = call("tie", code, Code(tied_to)) if tied_to else code
    if activation := layer.options.get("activation"):
        code = call("Activated", code, Code(f"nnx.{activation}"))
    for wrapper in layer.wrappers:
        sequential = wrapper == "sequential"
        code = call("nnx.Sequential", code) if sequential else call("Holder", code, wrapper)
    return code


def _model(model: ModelSpec) -> str:
    """Statements that leave a run with only its model in `run`."""
    half = Code("jnp.bfloat16")
    common = given(
        dtype=model.precision != "float32" and half,
        param_dtype=model.precision == "bfloat16" and half,
        rngs=Code("rngs"),
    )
    blocks = {layer.name: _block(layer, common) for layer in model.layers}
    if model.embedding:
        blocks["embed"] = call("Reshaped", call("nnx.Embed", 5, 2, **common), (2,))
    if model.head:
        blocks["head"] = call("nnx.Linear", 4, model.head, **common)
    nodes = source.graph(model)
    for i, (name, inputs) in enumerate(nodes):
        layer = model.layer(name)
        if layer and layer.kind == "dense" and name in dict(nodes[:i]):
            blocks[f"{name}_tied"], nodes[i] = _block(layer, common, name), (f"{name}_tied", inputs)
    shapes = {"tp": (1, model.ranks), "hsdp": model.grid, "fsdp_tp": model.grid}
    mesh = shapes.get(model.layout, (model.ranks, 1))
    return lines(
        "rngs = nnx.Rngs(seed)",
        *(f"{name} = {code}" for name, code in blocks.items()),
        f"run = {call('Run', source.net(nodes), model.layout, mesh)}",
        model.extras and call("add_extras", Code("run.model"), list(model.extras), Code("seed")),
    )


def _optimizer(setup: Setup) -> str:
    optimizer, algorithm = setup.optimizer, setup.optimizer.algorithm
    options = dict(algorithm.options)
    before = [(CLIPPING[optimizer.clip], spec.CLIP)] if optimizer.clip in CLIPPING else []
    if optimizer.weight_decay and algorithm.kind == "adamw":
        options["weight_decay"] = spec.WEIGHT_DECAY
    elif optimizer.weight_decay:
        before.append(("add_decayed_weights", spec.WEIGHT_DECAY))
    around = given(
        schedule=optimizer.schedule and optimizer.schedule.kind,
        window=optimizer.accumulation > 1 and optimizer.accumulation,
    )
    made = call(
        "transformation", algorithm.kind.lower(), optimizer.rate, *before, **around, **options
    )
    frozen = [layer.name for layer in setup.model.layers if layer.frozen]
    return f"run.optimizer = nnx.Optimizer(run.model, {made}, wrt={call('trainable', *frozen)})"


def _training_state(setup: Setup) -> str:
    ema = f"nnx.EMA(run.model, {spec.EMA_MOMENTUM}, only=nnx.Param)"
    if setup.optimizer.ema_from_zero:
        ema = f"OptaxEma(run.model, {spec.EMA_MOMENTUM})"
    return lines(_optimizer(setup), setup.optimizer.ema and f"run.ema = {ema}")
