"""Keras 3 on each backend, and tf-keras."""

from collections.abc import Mapping
from dataclasses import replace

from weightproof.adapters.adapter import Adapter
from weightproof.adapters.keras import contract as keras_contract
from weightproof.adapters.keras import mirroring
from weightproof.adapters.keras import parts as keras_parts
from weightproof.adapters.keras.public import KerasApi, TfKerasApi
from weightproof.adapters.source import Code, batch, batches, block, call, given, lines, probe
from weightproof.adapters.users import UserClass, importing
from weightproof.program import operations as ops
from weightproof.program.contract import Contract
from weightproof.program.plan import Checkpoint, Setup, Step
from weightproof.program.twin import RATES

MODEL = Code("model")


class Keras(Adapter):
    new_variable = "keras.Variable"
    public_api = KerasApi
    optimizer_keywords = (
        *("learning_rate", "weight_decay", "clipnorm", "gradient_accumulation_steps", "use_ema"),
    )

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.name = f"keras-{backend}"
        self.packages = ("keras", backend)
        self.install = f"pip install keras {backend}"
        self.preload = ("tensorflow", "torch._dynamo") if backend == "torch" else ("tensorflow",)
        self.quick_sweep = 40 if backend == "torch" else 1
        self.slowness = {"torch": 2.5, "jax": 3.5}.get(backend, 5)
        self.variables = {"KERAS_BACKEND": backend}
        self.runtime = f"{__name__}.runtime.keras3" + ("" if backend == "torch" else f"_{backend}")

    def contract(self, versions: Mapping[str, str]) -> Contract:
        usages = keras_contract.usages(versions["keras"], self.backend, self.usages)
        return replace(keras_contract.keras3(versions["keras"], self.backend), usages=usages)

    def makers(self, setup: Setup) -> dict[str, Code]:
        return {"new_optimizer": keras_parts.maker(setup.optimizer)}

    def definitions(self, setup: Setup) -> str:
        return block(
            "def build(seed)",
            # A constant, so that random state which no route saves is equal in a run and its twin.
            "keras.utils.set_random_seed(0)",
            keras_parts.model(setup.model),
            "assign_all(model, model.weights, seed)",
            self.compile(setup),
            "return model",
        )

    def render(self, step: Step) -> str:
        source, model = super().render(step), step.after.model
        if self.backend == "tensorflow":
            return mirroring.in_scope(step, source)
        starts = isinstance(step.op, ops.Build | ops.Load)
        moved = model.placement != step.before.model.placement
        laid_out = moved or (starts and model.placement != ("data", 1))
        return lines(laid_out and call("distribute", *model.placement), source)

    def compile(self, setup: Setup, *, same_optimizer: bool = False) -> str:
        model = setup.model
        entropy = Code("keras.losses.CategoricalCrossentropy(from_logits=True)")
        mode = given(run_eagerly=model.mode == "eager", jit_compile=model.mode == "compiled")
        mode |= model.compile_options
        optimizer = Code("model.optimizer" if same_optimizer else "optimizer")
        return lines(
            not same_optimizer and self._optimizer(setup),
            call("model.compile", optimizer, "mse" if model.loss == "mse" else entropy, **mode),
            setup.optimizer.built and "build_optimizer(model)",
        )

    @staticmethod
    def _optimizer(setup: Setup) -> str:
        return keras_parts.optimizer(setup.optimizer, named=not setup.model.anonymous)

    def user_layer(self, found: UserClass) -> str:
        if "name" in found.takes:
            return lines(found.imported(), _registering(found))
        named = f"return keras.Sequential([{found.name}(**options)], name=name)"
        return lines(found.imported("name=None, **options", named), _registering(found))

    def user_optimizer(self, found: UserClass) -> str:
        if not (unwanted := [key for key in ("learning_rate", "name") if key not in found.takes]):
            return lines(found.imported(), _registering(found))
        signature = "".join(f"{key}=None, " for key in unwanted) + "**options"
        made = found.imported(signature, f"return {found.name}(**options)")
        return lines(made, _registering(found))

    # Setting.

    def set_weights(self, op: ops.SetWeights, step: Step) -> str:
        awkward = given(awkward=op.awkward)
        if op.scope == "optimizer":
            weights = Code("weights_of(model)")
            slots = call("new_slots", Code("model.optimizer"), weights, op.seed, **awkward)
            return lines("build_optimizer(model)", f"model.optimizer.set_weights({slots})")
        part = call("layer_of", MODEL, op.layer) if op.scope == "layer" else MODEL
        arrays = call("new_values", MODEL, Code(f"{part}.weights"), op.seed, **awkward)
        if op.keep and op.scope == "model":
            return lines(f"arrays = [aligned(a) for a in {arrays}]", "model.set_weights(arrays)")
        return f"{part}.set_weights({arrays})"

    def assign(self, op: ops.Assign, step: Step) -> str:
        return f"assign_all(model, layer_of(model, {op.layer!r}).weights, {op.seed})"

    def rebind_weight(self, op: ops.RebindWeight, step: Step) -> str:
        value = call("values", f"weight/{op.layer}.kernel", (4, 4), op.seed)
        dtype = given(dtype=step.before.model.precision == "bfloat16" and "bfloat16")
        variable = call(self.new_variable, value, **dtype, name="kernel")
        return f"layer_of(model, {op.layer!r}).kernel = {variable}"

    def rebind_optimizer(self, op: ops.RebindOptimizer, step: Step) -> str:
        """`mixed_precision.Policy`: without `compile`, float16 needs explicit loss scaling."""
        model, optimizer = step.after.model, step.after.optimizer
        scale = model.precision == "mixed_float16" and not optimizer.loss_scale
        assigned = "keras.mixed_precision.LossScaleOptimizer(optimizer)" if scale else "optimizer"
        return lines(self._optimizer(step.after), f"model.optimizer = {assigned}")

    def set_rate(self, op: ops.SetRate, step: Step) -> str:
        rate = keras_parts.schedule(ops.REBOUND_SCHEDULE, op.rate) if op.schedule else op.rate
        return f"model.optimizer.learning_rate = {rate}"

    # Training and predicting.

    def train(self, op: ops.Train, step: Step) -> str:
        data = batch(step.before.model, op.seed, op.overflow)
        if self.backend == "tensorflow" and step.before.model.ranks > 1:
            return f"loss = train_on_replicas(model, *{data})"
        # Otherwise the loss that is returned is the mean since the last reset.
        return lines("model.reset_metrics()", f"loss = model.train_on_batch(*{data})")

    def fit(self, op: ops.Fit, step: Step) -> str:
        model, backup = step.before.model, op.callback("backup")
        data = Code(f"*{batches(model, op.seed, op.batches, op.overflow)}")
        validation = given(validation_data=op.validation and batch(model, op.seed + 100))
        # A fit takes no steps when a run is resumed after its last epoch.
        length = {"epochs": op.epochs} if op.epochs else {"initial_epoch": 1, "epochs": 1}
        settings = dict(batch_size=8, **length, shuffle=False, verbose=0, **validation)

        def fitting(*callbacks: Code) -> Code:
            return call("model.fit", data, **settings, **given(callbacks=list(callbacks)))

        def interrupted(*callbacks: Code) -> str:
            return block("with contextlib.suppress(Interrupted)", fitting(*callbacks))

        if backup:
            keeper = Code(f'keras.callbacks.BackupAndRestore(folder + "/backup_{step.number}")')
            failure = call("After", backup.epoch + 1, Code("interrupt"), per_batch=True)
            return lines(interrupted(keeper, failure), self.fresh(step), fitting(keeper))
        made = [
            f"{callback.kind}_callback = {self._callback(callback, op)}"
            for callback in op.callbacks
            if callback.timed or not (callback.reused and callback.kind in step.before.callbacks)
        ]
        names = [Code(f"{callback.kind}_callback") for callback in op.callbacks]
        return lines(*made, (interrupted if op.callback("interrupt") else fitting)(*names))

    def monitored_fit(self, op: ops.MonitoredFit, step: Step) -> str:
        kind, options = op.callback.kind, op.callback.arguments | op.callback.options
        folder = Code(f'folder + "/monitored_{step.number}"')
        suffix = ".weights.h5" if options.get("save_weights_only") else ".keras"
        places = {"BackupAndRestore": folder, "ModelCheckpoint": f'{folder} + "/{{epoch}}{suffix}"'}
        place = [Code(places[kind])] if kind in places else []
        made = call(op.callback.named_in("keras.callbacks"), *place, **options)
        data = batches(step.before.model, 0, op.BATCHES)
        if kind == "BackupAndRestore":
            resumed = (Code(f"lambda: {made}"), folder, op.INTERRUPTED_AFTER)
            return f"course = {call('course_of_resumed_fit', MODEL, data, op.SCORES, *resumed)}"
        made = call("used_before", MODEL, data, made) if op.reused else made
        return f"course = {call('course_of_fit', MODEL, data, op.SCORES, made, folder)}"

    @staticmethod
    def _callback(callback: ops.Callback, fit: ops.Fit) -> str:
        weights = f"new_values(c.model, c.model.weights, {fit.seed})"
        actions = {
            "read": "look",
            "write": f"lambda c: c.model.set_weights({weights})",
            "stop": "stop",
            "interrupt": "interrupt",
        }
        stock = {
            "checkpoint": 'ModelCheckpoint(folder + "/epoch.weights.h5", save_weights_only=True)',
            "rate": f"LearningRateScheduler(lambda epoch, rate: {RATES}[epoch])",
            "early_stopping": 'EarlyStopping("loss", patience=1, restore_best_weights=True)',
            "plateau": 'ReduceLROnPlateau("loss", factor=0.5, patience=1)',
            "swap_ema": "SwapEMAWeights()",
            "swap_ema_on_epoch": "SwapEMAWeights(swap_on_epoch=True)",
        }
        if callback.kind in stock:
            return f"keras.callbacks.{stock[callback.kind]}"
        action = Code(actions[callback.kind])
        return call("After", callback.epoch, action, **given(per_batch=callback.per_batch))

    def predict(self, op: ops.Predict, step: Step) -> str:
        x, path = probe(step.before.model), f'folder + "/export_{step.number}"'
        return {
            "batch": f"output = model.predict_on_batch({x})",
            "call": f"output = infer(model, {x})",
            "loop": f"output = model.predict({x}, batch_size=4, verbose=0)",
            "evaluate": f"model.evaluate(*{batch(step.before.model, 0)}, verbose=0)",
            "export": lines(
                f"model.export({path})",
                f"loaded = tf.saved_model.load({path})",
                f"output = loaded.serve({x}).numpy()",
            ),
        }[op.via]

    def swap_ema(self, op: ops.SwapEma, step: Step) -> str:
        model, rest = step.before.model, "verbose=0, callbacks=[keras.callbacks.SwapEMAWeights()]"
        if op.evaluate:
            return f"model.evaluate(*{batch(model, 0)}, {rest})"
        return f"output = model.predict({probe(model)}, {rest})"

    def finalize_ema(self, op: ops.FinalizeEma, step: Step) -> str:
        return "model.optimizer.finalize_variable_values(model.trainable_variables)"

    # Saving and loading. Slots load by position, so by default both sides make them, or neither.

    def save(self, op: ops.Save, step: Step) -> str:
        checkpoint = step.after.checkpoints[-1]
        unsure = self._needs_slots(checkpoint) and not step.before.stepped
        return lines(unsure and "build_optimizer(model)", super().save(op, step))

    def restore(self, checkpoint: Checkpoint, place: str) -> str:
        route, model = checkpoint.route, checkpoint.setup.model
        restoring = super().restore(checkpoint, place)
        if route.name == "config" and model.style == "subclass":
            # A subclassed model has no weights to set until it is called.
            restoring = restoring.replace("\n", f"\nmodel({probe(model)})\n")
        return lines(
            self._needs_slots(checkpoint) and not checkpoint.unbuilt and "build_optimizer(model)",
            restoring,
            not route.keeps("slot") and self.compile(checkpoint.setup),
        )

    @staticmethod
    def _needs_slots(checkpoint: Checkpoint) -> bool:
        route = checkpoint.route
        return not (route.makes_model or checkpoint.setup.untouched or "build_" in route.load)

    # Changing the setup.

    def rebuild(self, op: ops.Rebuild, step: Step) -> str:
        shape = '(2,), dtype="int32"' if step.before.model.embedding else "(4,)"
        return f"model(keras.Input({shape}))"

    def recompile(self, op: ops.Recompile, step: Step) -> str:
        return self.compile(step.after, same_optimizer=op.same_optimizer)

    def freeze(self, op: ops.Freeze | ops.Thaw, step: Step) -> str:
        layer = step.after.model.layer(op.layer)
        assert layer
        recompile = self.compile(step.after, same_optimizer=op.same_optimizer)
        return lines(keras_parts.freezing(layer), recompile)

    def build_optimizer(self, op: ops.BuildOptimizer, step: Step) -> str:
        return "build_optimizer(model)"


def _registering(found: UserClass) -> str:
    """What Keras asks of anybody who loads a model with a class of their own."""
    return lines(
        *(
            lines(
                importing(module, name, "Custom"),
                "keras.saving.register_keras_serializable()(Custom)",
            )
            for module, name in found.unregistered
        )
    )


class TfKeras(Keras):
    runtime = f"{__name__}.runtime.keras2"
    new_variable = "tf.Variable"
    public_api = TfKerasApi
    quick_sweep = 2
    slowness = 8

    def __init__(self) -> None:
        self.backend = "tensorflow"
        self.name = "tf-keras"
        self.packages = ("tf_keras", "tensorflow")
        self.install = "pip install tf-keras"

    def contract(self, versions: Mapping[str, str]) -> Contract:
        return keras_contract.keras2()

    def rebind_weight(self, op: ops.RebindWeight, step: Step) -> str:
        """`mixed_precision.Policy`: only what `add_weight` makes is cast to the compute dtype."""
        if not step.before.model.precision.startswith("mixed"):
            return super().rebind_weight(op, step)
        value = call("values", f"weight/{op.layer}.kernel", (4, 4), op.seed)
        start = f"tf.constant_initializer({value})"
        return lines(
            f"layer = layer_of(model, {op.layer!r})",
            f'layer.kernel = layer.add_weight("kernel", (4, 4), initializer={start})',
        )
