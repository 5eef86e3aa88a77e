"""torch.distributed: the torch target's training on up to four processes, in six layouts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from weightproof.adapters.source import Code, batch, block, call, given, lines, probe
from weightproof.adapters.torch import GUARDS, WORDS, Torch, statements
from weightproof.adapters.torch_distributed.public import DistributedApi
from weightproof.adapters.torch_distributed.routes import ROUTES
from weightproof.program import operations as ops
from weightproof.program.contract import Contract, Guard, Sharding
from weightproof.program.plan import Checkpoint, Setup, Step
from weightproof.program.spec import ModelSpec, Parallelism

ADDED = {"save.over", "load.warmed", "train.evaluates"}
ADDED |= {f"extra={kind}" for kind in ("scalar", "integer", "boolean", "double", "empty")}
LEFT_OUT = {
    "rebind_weight",  # DistributedDataParallel: parameters must not change after wrapping.
    "predict.via=export",
}
SPLIT_IN_PART = ("tp", "fsdp_tp")
"""These split only some layers, and one operator cannot take DTensors together with others."""
OTHER_OPTIMIZERS = ("Adadelta", "Adafactor", "Adamax", "ASGD", "RAdam", "Rprop")
CONFLICTS = [
    (f"{at}.layout={layout}", f"{kind}.{option}")
    for at in ("model", "load")
    for layout in SPLIT_IN_PART
    for kind in (*statements.ALGORITHMS.values(), *OTHER_OPTIMIZERS)
    for option in ("foreach", "fused")
]
# The first rank alone sees that a key is missing. Its error ends a job, so no run goes on from it.
CONFLICTS += [
    (f"route={route}", "load_damaged.damage=mismatched")
    for route in ("broadcast", "broadcast_flat")
]
START_AVERAGES = "run.ema.module.load_state_dict(run.model.state_dict())"
SHARED = Guard("RuntimeError: Some tensors share memory", "safetensors: its own check of a dict")
HAZARDS = {
    "load.warmed": "set_state_dict: only before backward, or after step",
    "train.evaluates": "fully_shard: parameters stay unsharded after forward until reshard",
}
BY_HAND = (ops.SetWeights, ops.Assign, ops.RebindOptimizer, ops.Recompile, ops.Freeze, ops.Thaw)
"""The operations in which the user's own code handles parameters."""


class TorchDistributed(Torch):
    name = "torch-distributed"
    runtime = f"{__name__}.runtime.distributed"
    preload = (
        "torch._dynamo",
        "safetensors.torch",
        "torch.utils.serialization",
        "torch.distributed.checkpoint._fsspec_filesystem",
    )
    public_api = DistributedApi
    reads_replicas = True
    closing = "finish()"
    quick_sweep = 0
    slowness = 3

    def contract(self, versions: Mapping[str, str]) -> Contract:
        return replace(
            super().contract(versions),
            words=frozenset((WORDS | ADDED) - LEFT_OUT),
            routes=ROUTES,
            conflicts=CONFLICTS,
            guards=[*GUARDS, SHARED],
            hazards=HAZARDS,
            sweep_words=frozenset(),
            published="",
            # DistributedDataParallel rebuilds its buckets in the order in which gradients came.
            sharding=Sharding(get_args(Parallelism), regrouping=("data", "zero")),
        )

    def ranks(self, setup: Setup) -> int:
        return setup.model.ranks

    def definitions(self, setup: Setup) -> str:
        model = setup.model
        architecture = block(
            "def architecture(seed)",
            statements.model_source(model),
            model.extras
            and call("add_buffers", statements.MODEL, list(model.extras), Code("seed")),
            "return run",
        )
        build = block(
            "def build(seed)",
            "run = architecture(seed)",
            "assign_all(run.model, run.model, seed)",
            f"lay_out(run.model, {model.layout!r})",
            "run.shards = shards_of(run.model)",
            _wrapping(model),
            _training_state(setup),
            "return run",
        )
        backward = block(
            "def backward(run, x, y)",
            f"x, y, share = own_part({model.batch_parts}, x, y)",
            statements.loss_source(model, "run.wrapped"),
            statements.backward_source(setup.optimizer, "(loss * share)"),
            "return mean_over_ranks(loss * share)",
        )
        train = block(
            "def train(run, x, y, evaluates=False)",
            "loss = backward(run, x, y)",
            block("if evaluates", f"predict(run.wrapped, {probe(model)})"),
            statements.update_source(setup.optimizer),
        )
        return lines(architecture, build, backward, train)

    def render(self, step: Step) -> str:
        sharded = "fsdp" in step.before.model.layout or step.before.model.layout == "hsdp"
        return lines(
            isinstance(step.op, ops.Save | ops.Load | ops.LoadDamaged) and "finish()",
            sharded and isinstance(step.op, BY_HAND) and "reshard(run.model)",
            super().render(step),
        )

    def load(self, op: ops.Load | ops.Copy, step: Step) -> str:
        assert step.source
        if not isinstance(op, ops.Load) or op.into == "live":
            return super().load(op, step)
        return lines(
            step.after.previous and "previous = run",
            self.fresh(step),
            op.warmed and f"backward(run, *{batch(step.after.model, 0)})",
            self.restore(step.source, self.place(step.source)),
            op.warmed and "run.model.zero_grad()",
            step.after.optimizer.ema and not step.source.route.keeps("ema") and START_AVERAGES,
        )

    def restore(self, checkpoint: Checkpoint, place: str) -> str:
        return checkpoint.route.load.format(saved=place)

    def set_weights(self, op: ops.SetWeights, step: Step) -> str:
        if op.scope != "optimizer" or step.before.model.layout != "zero":
            return super().set_weights(op, step)
        own = Code("SimpleNamespace(model=run.model, optimizer=run.optimizer.optim)")
        slots = call("new_slots", own, op.seed, **given(awkward=op.awkward))
        return f"run.optimizer.optim.load_state_dict({slots})"

    def overwrite_arrays(self, op: ops.OverwriteArrays, step: Step) -> str:
        return block("for array in arrays", "array.fill_(7)")

    def rebind_optimizer(self, op: ops.RebindOptimizer, step: Step) -> str:
        return statements.optimizer_source(step.after.optimizer, _zero(step.after.model))

    def train(self, op: ops.Train, step: Step) -> str:
        data = batch(step.before.model, op.seed, op.overflow)
        called = call("train", Code("run"), Code(f"*{data}"), **given(evaluates=op.evaluates))
        return lines(f"torch.manual_seed({op.seed})", f"loss = {called}")

    def predict(self, op: ops.Predict, step: Step) -> str:
        return f"output = predict(run.wrapped, {probe(step.before.model)})"

    def swap_ema(self, op: ops.SwapEma, step: Step) -> str:
        return lines(
            "trained = copy.deepcopy(run.model.state_dict())",
            self.finalize_ema(ops.FinalizeEma(), step),
            f"output = predict(run.model, {probe(step.before.model)})",
            "run.model.load_state_dict(trained)",
        )

    def recompile(self, op: ops.Recompile | ops.Freeze | ops.Thaw, step: Step) -> str:
        """DDP has to wrap a model anew when other parameters get gradients."""
        return lines(
            _wrapping(step.after.model),
            not op.same_optimizer and lines("run.model.zero_grad()", _training_state(step.after)),
        )


def _zero(model: ModelSpec) -> str:
    return "ZeroRedundancyOptimizer" if model.layout == "zero" else ""


def _wrapping(model: ModelSpec) -> str:
    """`run.wrapped` is what is called and handed to the getters."""
    wrapped = statements.MODEL
    if model.layout in ("data", "zero"):
        unused = any(layer.catalogued for layer in model.layers)
        wrapped = call("DistributedDataParallel", wrapped, **given(find_unused_parameters=unused))
    if model.mode == "compiled":
        wrapped = call("torch.compile", wrapped, backend="eager")
    return f"run.wrapped = {wrapped}"


def _training_state(setup: Setup) -> str:
    """A sharded model cannot be copied, so the averages get a new one in the same layout."""
    blend = "avg_fn" if setup.model.layout in SPLIT_IN_PART else "multi_avg_fn"
    copied = "architecture(0).model"
    made = statements.training_state(setup.optimizer, _zero(setup.model), copied, blend)
    if not setup.optimizer.ema:
        return made
    return lines(
        made,
        f"lay_out(run.ema.module, {setup.model.layout!r})",
        START_AVERAGES,
    )
