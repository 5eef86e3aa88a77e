"""Plain TensorFlow: `tf.Module`, `tf.function`, `tf.train.Checkpoint` and its moving average."""

from collections.abc import Mapping

from weightproof.adapters import source
from weightproof.adapters.adapter import Adapter
from weightproof.adapters.keras import contract as keras_contract
from weightproof.adapters.keras import mirroring
from weightproof.adapters.keras import parts as keras_parts
from weightproof.adapters.source import Code, batch, block, call, given, lines, probe
from weightproof.adapters.tensorflow.public import TensorFlowApi
from weightproof.program import operations as ops
from weightproof.program import spec
from weightproof.program.contract import Contract, Route
from weightproof.program.dialect import Dialect
from weightproof.program.plan import Setup, Step
from weightproof.program.spec import Layer
from weightproof.program.words import SETUP_WORDS, operation_words

ROUTE = Route(
    "checkpoint",
    "checkpoint(run).write({saved})",
    "checkpoint(run).read({saved}).assert_existing_objects_matched()",
    medium="folder",
    drops=keras_contract.CHECKPOINT.drops,
    not_after={"weight": "Optimizer's own error: for a new set of variables, make a new optimizer"},
)
NOT_WRITTEN = ("layer=conv", "layer=layer_norm", "layer.lora", "wrapper=", "model.embedding")
NOT_OFFERED = (
    *("model.precision", "model.anonymous", "model.style=functional", "optimizer.overwrite"),
    *("optimizer.loss_scale", "optimizer.groups", "optimizer.built", "swap_ema.evaluate"),
    *("predict.via=loop", "predict.via=evaluate", "load_damaged.damage=truncated"),
    "load.unbuilt",
)
WORDS = frozenset(
    word
    for word in SETUP_WORDS
    | operation_words("set_weights", "overwrite_arrays", "train", "predict", "save", "load")
    | operation_words("load_damaged", "assign", "rebind_weight", "rebind_optimizer", "set_rate")
    | operation_words("rebuild", "recompile", "freeze", "thaw", "swap_ema", "finalize_ema")
    if not word.startswith(NOT_WRITTEN + NOT_OFFERED)
)
MODEL = Code("run.model")


class TensorFlow(Adapter):
    name = "tensorflow"
    runtime = f"{__name__}.runtime.modules"
    install = "pip install tensorflow"
    packages = ("tensorflow",)
    variables = {"KERAS_BACKEND": "tensorflow"}  # noqa: RUF012
    handle = "run"
    public_api = TensorFlowApi
    slowness = 1.5

    def contract(self, versions: Mapping[str, str]) -> Contract:
        # The averages are TensorFlow's own, and have no place among the optimizer's variables.
        layouts = {
            algorithm: [[role for role in group if role != "ema"] for group in groups]
            for algorithm, groups in keras_contract.layouts(versions["keras"]).items()
        }
        dialect = Dialect(ema_starts_with_copy=False)
        return Contract(
            dialect,
            WORDS | {"extra=summed"},
            [ROUTE],
            layouts,
            mirroring.CONFLICTS,
            hazards=keras_contract.HAZARDS,
            sharding=mirroring.SHARDING,
        )

    def definitions(self, setup: Setup) -> str:
        model = setup.model
        loss = "tf.square(output - y)"
        if model.loss == "cross_entropy":
            loss = "tf.nn.softmax_cross_entropy_with_logits(y, output)"
        train = block(
            "def step(run, x, y)",
            block(
                "with tf.GradientTape() as tape",
                "output = run.model(x, training=True)",
                f"loss = tf.reduce_mean({loss})" + f" / {model.ranks}" * (model.ranks > 1),
            ),
            "variables = trained(run.model)",
            "run.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))",
            setup.optimizer.ema and "run.ema.apply(variables)",
            "return loss",
        )
        jit = ", jit_compile=True" * (model.mode == "compiled")
        wrap = "{}" if model.mode == "eager" else f"tf.function({{}}{jit})"
        stepping = "lambda x, y: step(run, x, y)"
        if model.ranks > 1:
            stepping = f"lambda x, y: across_replicas({stepping}, x, y)"
        trace = block(
            "def trace(run)",
            f"run.train = {wrap.format(stepping)}",
            f"run.predict = {wrap.format('lambda x: run.model(x)')}",
        )
        build = block(
            "def build(seed)",
            *(f"{layer.name} = {_layer(layer)}" for layer in model.layers),
            *(f"{layer.name}.frozen = True" for layer in model.layers if layer.frozen),
            model.head and f"head = Dense({model.head})",
            f"run = SimpleNamespace(model={source.net(source.graph(model))})",
            model.extras and 'run.model.blocks["counts"] = Counts(seed)',
            "assign_all(run.model, new_values(run.model, seed))",
            _training_state(setup),
            "return run",
        )
        return lines(train, trace, build)

    def render(self, step: Step) -> str:
        return mirroring.in_scope(step, super().render(step))

    def set_weights(self, op: ops.SetWeights, step: Step) -> str:
        awkward = given(awkward=op.awkward)
        if op.scope == "optimizer":
            weights = call("weights_of", MODEL)
            slots = call("new_slots", Code("run.optimizer"), weights, op.seed, **awkward)
            averages = call(
                "values", Code('"ema/" + name'), Code("average.shape"), op.seed, **awkward
            )
            return lines(
                f"run.optimizer.set_weights({slots})",
                step.before.optimizer.ema
                and block(
                    "for name, average in averages_of(run).items()", f"average.assign({averages})"
                ),
            )
        layer = given(layer=op.scope == "layer" and op.layer)
        new = call("new_values", MODEL, op.seed, **layer, **awkward)
        if op.keep and op.scope == "model":
            kept = f"named = {{name: aligned(array) for name, array in {new}.items()}}"
            return lines(kept, "arrays = list(named.values())", "assign_all(run.model, named)")
        return call("assign_all", MODEL, new)

    def assign(self, op: ops.Assign, step: Step) -> str:
        return call("assign_all", MODEL, call("new_values", MODEL, op.seed, layer=op.layer))

    def rebind_weight(self, op: ops.RebindWeight, step: Step) -> str:
        value = call("values", f"weight/{op.layer}.kernel", (4, 4), op.seed)
        return f"run.model.blocks[{op.layer!r}].kernel = tf.Variable({value}, name='kernel')"

    def rebind_optimizer(self, op: ops.RebindOptimizer, step: Step) -> str:
        return _optimizer(step.after)

    def set_rate(self, op: ops.SetRate, step: Step) -> str:
        rate = keras_parts.schedule(ops.REBOUND_SCHEDULE, op.rate) if op.schedule else op.rate
        return f"run.optimizer.learning_rate = {rate}"

    def train(self, op: ops.Train, step: Step) -> str:
        data = batch(step.before.model, op.seed, op.overflow)
        if step.before.model.ranks > 1:
            data = call("per_replica", Code(f"*{data}"))
        return f"loss = float(run.train(*{data}))"

    def predict(self, op: ops.Predict, step: Step) -> str:
        function = {"call": "run.model", "export": "loaded.serve"}.get(op.via, "run.predict")
        return lines(
            op.via == "export"
            and f'loaded = exported(run.model, folder + "/export_{step.number}")',
            f"output = {function}({probe(step.before.model)}).numpy()",
        )

    def swap_ema(self, op: ops.SwapEma, step: Step) -> str:
        return lines(
            "raw = {name: read(weight) for name, weight in weights_of(run.model).items()}",
            "assign_all(run.model, averages_of(run))",
            self.predict(ops.Predict(), step),
            "assign_all(run.model, raw)",
        )

    def finalize_ema(self, op: ops.FinalizeEma, step: Step) -> str:
        return "assign_all(run.model, averages_of(run))"

    def rebuild(self, op: ops.Rebuild, step: Step) -> str:
        return "tf.function(run.model).get_concrete_function(tf.TensorSpec((None, 4)))"

    def recompile(self, op: ops.Recompile | ops.Freeze | ops.Thaw, step: Step) -> str:
        return "trace(run)" if op.same_optimizer else _training_state(step.after)

    def freeze(self, op: ops.Freeze | ops.Thaw, step: Step) -> str:
        flag = f"run.model.blocks[{op.layer!r}].frozen = {isinstance(op, ops.Freeze)}"
        return lines(flag, self.recompile(op, step))


def _layer(layer: Layer) -> str:
    others = {"batch_norm": "BatchNorm()", "dropout": "Dropout(seed)"}
    return others.get(layer.kind) or call("Dense", **layer.options)


def _optimizer(setup: Setup) -> str:
    return lines(
        keras_parts.optimizer(setup.optimizer.but(ema=False)),
        "optimizer.build(trained(run.model))",
        "run.optimizer = optimizer",
    )


def _training_state(setup: Setup) -> str:
    ema = lines(
        f"run.ema = tf.train.ExponentialMovingAverage({spec.EMA_MOMENTUM})",
        "run.ema.apply(trained(run.model))",
    )
    return lines(_optimizer(setup), setup.optimizer.ema and ema, "trace(run)")
