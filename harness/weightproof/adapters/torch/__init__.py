"""torch: `nn.Module`, `torch.optim`, `GradScaler` and `AveragedModel` in an ordinary loop."""

from collections.abc import Mapping

from packaging.version import Version

from weightproof.adapters.adapter import Adapter
from weightproof.adapters.source import Code, batch, block, call, given, lines, probe
from weightproof.adapters.torch.public import TorchApi
from weightproof.adapters.torch.statements import (
    MODEL,
    callable_model,
    makers,
    model_source,
    optimizer_source,
    train_step,
    training_state,
)
from weightproof.adapters.users import UserClass
from weightproof.program import operations as ops
from weightproof.program.contract import Contract, Guard, Route
from weightproof.program.dialect import Dialect
from weightproof.program.plan import Checkpoint, Setup, Step
from weightproof.program.words import INSPECTED, SETUP_WORDS, operation_words

DIALECT = Dialect(
    epsilon=1e-8,
    adagrad_epsilon=1e-10,
    adagrad_start=0.0,
    epsilon_under_root=False,
    epsilon_after_correction=True,
    rho=0.99,
    nadam_decay=0.004,
    rate_in_momentum=False,
    counts_per_weight=True,
    adamw_decay=0.01,
    decay_in_gradient=True,
    clip_epsilon=1e-6,
    scheduler_sets_rate=True,
    norm_momentum=0.9,
    norm_epsilon=1e-5,
    unbiased_variance=True,
    frozen_norm_infers=False,
    transposed_kernels=True,
    ema_on_micro_steps=False,
    scales_by_window=True,
)
VALUES_ONLY = dict.fromkeys(
    ["accumulator", "trainable"], "Module.state_dict: parameters and buffers, detached"
)
SAVE = "torch.save(checkpoint(run), {saved})"
ROUTES = (
    Route("state_dict", SAVE, "restore(run, torch.load({saved}))", suffix=".pt", drops=VALUES_ONLY),
    Route(
        "snapshot",
        "{saved} = copy.deepcopy(checkpoint(run))",
        "restore(run, {saved})",
        medium="memory",
        drops=VALUES_ONLY,
    ),
    Route("assign", SAVE, "", suffix=".pt", makes_model=True, drops=VALUES_ONLY),
    Route(
        "deepcopy",
        "",
        "run = copy.deepcopy(run)",
        medium="copy",
        makes_model=True,
        copies_references=True,
    ),
)
WORDS = (
    SETUP_WORDS
    | operation_words("set_weights", "overwrite_arrays", "train", "predict", "save", "load")
    | operation_words("load_damaged", "assign", "rebind_weight", "rebind_optimizer", "set_rate")
    | operation_words("recompile", "freeze", "thaw", "swap_ema", "finalize_ema")
) - {
    *("layer.lora", "wrapper=functional", "model.style=functional", "model.mode=eager"),
    *("model.anonymous", "optimizer.overwrite", "optimizer.built", "set_rate.schedule"),
    *("predict.via=call", "predict.via=loop", "predict.via=evaluate", "swap_ema.evaluate"),
    "load.unbuilt",  # A torch optimizer takes its slots from the state dict.
}
CONFLICTS = (
    ("predict.via=export", "layer.catalogued"),  # Whether a layer exports is no question of state.
)
LAYOUTS = {
    "sgd": [["momentum"]],
    "adam": [["step", "momentum", "velocity", "velocity_hat"]],
    "adamw": [["step", "momentum", "velocity", "velocity_hat"]],
    "nadam": [["step", "product", "momentum", "velocity"]],
    "rmsprop": [["step", "velocity", "momentum", "average_gradient"]],
    "adagrad": [["step", "squares"]],
}
HAZARDS = {
    "rebind_weight": "Module.load_state_dict, Module.cuda: new parameters need a new optimizer"
}
GUARDS = [
    Guard("ValueError: Tried to step 65 times", "OneCycleLR: the cycle has `total_steps`, here 64")
]


class Torch(Adapter):
    name = "torch"
    runtime = f"{__name__}.runtime.pytorch"
    install = "pip install torch"
    packages = ("torch",)
    preload: tuple[str, ...] = ("torch._dynamo",)
    handle = "run"
    public_api = TorchApi
    quick_sweep = 80
    optimizer_keywords = ("weight_decay",)
    # `Optimizer.__getstate__` keeps only `defaults`, `state` and `param_groups`.
    routes_unfair_to_optimizers = ("deepcopy",)

    def contract(self, versions: Mapping[str, str]) -> Contract:
        # The usages are about torch itself, and have been checked against it from 2.13 on.
        has_usages = self.name == "torch" and Version(versions.get("torch", "0")).release >= (2, 13)
        return Contract(
            DIALECT,
            frozenset(WORDS),
            ROUTES,
            LAYOUTS,
            CONFLICTS,
            HAZARDS,
            sets_extras=False,
            guards=GUARDS,
            sweep_words=frozenset({INSPECTED}),
            published="torch",
            usages=self.usages if has_usages else {},
        )

    def makers(self, setup: Setup) -> dict[str, Code]:
        return makers(setup.optimizer)

    def definitions(self, setup: Setup) -> str:
        build = block(
            "def build(seed)",
            # A user's optimizer may draw from the global generator as it is made.
            setup.optimizer.algorithm.from_user and "torch.manual_seed(seed)",
            model_source(setup.model),
            "assign_all(run.model, run.model, seed)",
            training_state(setup.optimizer),
            "return run",
        )
        return lines(build, train_step(setup.model, setup.optimizer))

    def user_optimizer(self, found: UserClass) -> str:
        if "lr" in found.takes and not found.has_modes:
            return found.imported()
        rate = "lr=lr, " * ("lr" in found.takes)
        return found.imported(
            "parameters, lr, **options",
            f"optimizer = {found.name}(parameters, {rate}**options)",
            found.has_modes and "optimizer.train()",
            "return optimizer",
        )

    def restore(self, checkpoint: Checkpoint, place: str) -> str:
        if checkpoint.route.name != "assign":
            return super().restore(checkpoint, place)
        # With assign=True, the docs ask for the optimizer to be made after loading the model.
        return lines(
            model_source(checkpoint.setup.model),
            f"saved = torch.load({place})",
            'run.model.load_state_dict(saved.pop("model"), assign=True)',
            training_state(checkpoint.setup.optimizer),
            "restore(run, saved)",
        )

    def set_weights(self, op: ops.SetWeights, step: Step) -> str:
        awkward = given(awkward=op.awkward)
        if op.scope == "optimizer":
            slots = call("new_slots", Code("run"), op.seed, **awkward)
            return f"run.optimizer.load_state_dict({slots})"
        part = call("layer_of", MODEL, op.layer) if op.scope == "layer" else MODEL
        tensors = call("new_values", MODEL, part, op.seed, **awkward)
        if op.keep and op.scope == "model":
            keeping = f"tensors = {tensors}", "arrays = list(tensors.values())"
            return lines(*keeping, "run.model.load_state_dict(tensors)")
        return f"{part}.load_state_dict({tensors})"

    def assign(self, op: ops.Assign, step: Step) -> str:
        return call("assign_all", MODEL, call("layer_of", MODEL, op.layer), op.seed)

    def rebind_weight(self, op: ops.RebindWeight, step: Step) -> str:
        value = call("new_value", f"weight/{op.layer}.kernel", Code("layer.weight"), op.seed)
        layer = call("layer_of", MODEL, op.layer)
        return lines(f"layer = {layer}", f"layer.weight = nn.Parameter({value})")

    def rebind_optimizer(self, op: ops.RebindOptimizer, step: Step) -> str:
        return lines(_seeding(step), optimizer_source(step.after.optimizer))

    def set_rate(self, op: ops.SetRate, step: Step) -> str:
        return block("for group in run.optimizer.param_groups", f'group["lr"] = {op.rate}')

    def train(self, op: ops.Train, step: Step) -> str:
        model = step.before.model
        random = any(layer.catalogued or layer.kind == "dropout" for layer in model.layers)
        random |= step.before.optimizer.algorithm.from_user
        return lines(
            random and f"torch.manual_seed({op.seed})",
            f"loss = train(run, *{batch(model, op.seed, op.overflow)})",
        )

    def predict(self, op: ops.Predict, step: Step) -> str:
        x = probe(step.before.model)
        if op.via == "export":
            return lines(
                f"x = inputs(run.model, {x})",
                "output = read(torch.export.export(run.model.eval(), (x,)).module()(x).float())",
            )
        return f"output = predict({callable_model(step.before.model)}, {x})"

    def swap_ema(self, op: ops.SwapEma, step: Step) -> str:
        # The averaged module has statistics of its own, from the last update.
        return lines(
            "averages = dict(run.ema.module.named_parameters())",
            f"x = inputs(run.model, {probe(step.before.model)})",
            "output = read(torch.func.functional_call(run.model.eval(), averages, x).float())",
        )

    def finalize_ema(self, op: ops.FinalizeEma, step: Step) -> str:
        averages = "dict(run.ema.module.named_parameters(remove_duplicate=False))"
        return f"run.model.load_state_dict({averages}, strict=False)"

    def recompile(self, op: ops.Recompile | ops.Freeze | ops.Thaw, step: Step) -> str:
        if op.same_optimizer:
            return "torch.compiler.reset()"
        return lines("run.model.zero_grad()", _seeding(step), training_state(step.after.optimizer))

    def freeze(self, op: ops.Freeze | ops.Thaw, step: Step) -> str:
        layer = call("layer_of", MODEL, op.layer)
        # An optimizer steps every parameter that has a gradient, frozen or not.
        change = f"{layer}.requires_grad_({isinstance(op, ops.Thaw)}).zero_grad()"
        return lines(change, self.recompile(op, step))


def _seeding(step: Step) -> str:
    """A user's new optimizer may draw as it is made, and must draw the same in the twin."""
    return "torch.manual_seed(0)" if step.after.optimizer.algorithm.from_user else ""
