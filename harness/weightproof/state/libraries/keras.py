"""Keras 3 on any backend. tf-keras is built alike, and shares all of this."""

import sys
import weakref
from collections import Counter
from functools import partial, wraps
from types import FrameType
from typing import Any

import numpy as np

from weightproof.state import arrays, plain, randomness
from weightproof.state.arrays import Fingerprint
from weightproof.state.support import Announcer, Lost, Support, by_class, is_a, is_known
from weightproof.state.walk import Place, Turn, Walk

_GLOBALS = "keras.src.backend.common.global_state"
_CALLBACK_STATE = ("best", "cooldown_counter", "wait")
_GIVEN_TO_CALLBACKS = ("_model", "model", "params", "validation_data", "filepath")
_ONLY_ABOUT_FILES_OR_LOGS = (
    *("callbacks.BackupAndRestore", "callbacks.CSVLogger", "callbacks.History"),
    *("callbacks.ProgbarLogger", "callbacks.RemoteMonitor", "callbacks.TensorBoard"),
)
_OWN_VARIABLES = (
    *("_trainable_variables", "_non_trainable_variables"),  # Keras 3
    *("_trainable_weights", "_non_trainable_weights"),  # tf-keras
)
_INSIDE_KERNELS = (
    "its random state lies inside TensorFlow's kernels, unless "
    "keras.backend.experimental.enable_tf_random_generator() is called first"
)


def read(walk: Walk, value: Any, place: Place) -> bool:
    if _is(value, "metrics.Metric"):
        for index, total in enumerate(value.variables):
            variable(walk, total, place.owning("incidental").child(index))
    elif _is(value, "layers.Layer"):
        _model(walk, value, place)
    elif _is(value, "optimizers.Optimizer", "mixed_precision.LossScaleOptimizer"):
        place = walk.own(place, "optimizer", value, "keras").owning("declared")
        walk.later(Turn.SLOTS, place, lambda: _optimizer(walk, value, place))
    elif _is(value, "callbacks.Callback"):
        _callback(walk, value, walk.own(place, "callback", value, "keras"))
    elif _is(value, "random.SeedGenerator"):
        generator(walk, value, place)
    elif is_variable(value):
        if place.role != "incidental":
            place = place._replace(role="declared", kind="weight")
        walk.later(Turn.PARAMETERS, place, lambda: variable(walk, value, place))
    elif is_known(type(value)) and not isinstance(value, list | tuple | dict):
        # The private attributes of the framework's other objects lead to whole graphs.
        members = plain.public(plain.attributes(value))
        plain.visit_attributes(walk, value, place.being("incidental"), members)
    else:
        return False
    return True


def generator(walk: Walk, source: Any, place: Place) -> None:
    state = source.state
    numbers = np.asarray(state.numpy())
    randomness.add(walk, place, source, numbers, lambda: state.assign(numbers + 1))


def is_variable(value: object) -> bool:
    return is_a(value, "keras", "Variable") or is_a(value, "tensorflow", "Variable")


def variable(walk: Walk, source: Any, place: Place) -> None:
    if id(source) in walk.names:
        return
    walk.names[id(source)] = place.path
    if hasattr(source, "_unique_id"):  # It is all that tf-keras's optimizers remember of it.
        walk.names[source._unique_id] = place.path
    if is_variable(inner := vars(source).get("_value")):  # It is what TensorFlow's traces hold.
        walk.names[id(inner)] = place.path
    walk.assigners[place.path] = source.assign
    values = np.array(source.numpy())
    values.flags.writeable = False  # It is a copy, so an experiment has to assign.
    walk.add_array(place, values)


def _is(value: object, *names: str) -> bool:
    return is_a(value, "keras", *names) or is_a(value, "tf_keras", *names)


def _callback(walk: Walk, callback: Any, place: Place) -> None:
    members = {k: v for k, v in vars(callback).items() if k not in _GIVEN_TO_CALLBACKS}
    kept = {name: members.pop(name) for name in _CALLBACK_STATE if name in members}
    plain.visit_attributes(walk, callback, place.owning("declared"), kept)
    others = plain.public(members) if is_known(type(callback)) else members
    plain.visit_attributes(walk, callback, place.owning("held"), others)


def _model(walk: Walk, model: Any, owner: Place) -> None:
    """Layers go by class and number: the names that Keras gives them differ in each build."""
    owner = walk.own(owner, "model", model, "keras")._replace(kind="weight")
    numbers: Counter[str] = Counter()
    for layer in model._flatten_layers():
        kind = type(layer).__name__.lower()
        if layer is not model and (kind == "inputlayer" or _is(layer, "metrics.Metric")):
            continue
        path = owner.path if layer is model else f"{owner.path}.{kind}_{numbers[kind]}"
        numbers[kind] += layer is not model
        if layer is model or walk.claim(layer):
            _layer(walk, layer, owner, path)


def _layer(walk: Walk, layer: Any, owner: Place, path: str) -> None:
    members = vars(layer)
    attribute = {id(member): name.lstrip("_") for name, member in members.items()}
    for index, weight in enumerate(v for key in _OWN_VARIABLES for v in members.get(key, ())):
        here = f"{path}.{attribute.get(id(weight), index)}"
        if here in walk.state:
            here = f"{here}_{index}"
        variable(walk, weight, owner.owning("declared").at(here))
        frozen = owner.owning("declared", "frozen").at(f"{here}.trainable")
        trains = Fingerprint(str(bool(weight.trainable and layer.trainable)))
        walk.add(frozen, trains, "trainable", about=here)
    for index, source in enumerate(members.get("_seed_generators", ())):
        walk.claim(source)
        generator(
            walk, source, owner.owning("held", "random", "random").at(f"{path}.random_{index}")
        )
    if (drawing := members.get("_random_generator")) is not None:  # tf-keras
        place = owner.owning("held", "random", "random").at(f"{path}.random")
        if getattr(drawing, "_generator", None) is not None:
            generator(walk, drawing._generator, place)
        elif members.get("rate") or members.get("stddev") or members.get("dropout"):
            walk.unread[place.path] = _INSIDE_KERNELS
    for name, member in sorted(members.items()):
        if _is(member, "optimizers.Optimizer") or name == "optimizer":
            walk.visit(member, owner.owning("incidental", name, "array").at(f"{path}.{name}"))
        elif isinstance(member, int | float | np.ndarray) and not name.startswith("_"):
            place = owner.owning("incidental", "attributes", "array").at(f"{path}.{name}")
            walk.visit(member, place, partial(setattr, layer, name))


def _optimizer(walk: Walk, optimizer: Any, place: Place) -> None:
    members = vars(optimizer)
    if (inner := members.get("inner_optimizer", members.get("_optimizer"))) is not None:
        _optimizer(walk, inner, place.child("inner"))
    keys = [id(v) for v in members.get("_trainable_variables", ())] or members.get(
        "_index_dict", ()
    )
    owners = [walk.names.get(key, str(index)) for index, key in enumerate(keys)]
    for name, member in sorted(members.items()):
        here = place.child(name.lstrip("_"))
        if is_variable(member):
            variable(walk, member, here)
        elif isinstance(member, list) and not name.endswith("_variables"):
            for owner, slot in zip(owners, member, strict=False):
                if is_variable(slot):
                    variable(
                        walk,
                        slot,
                        here._replace(path=f"{here.path}[{owner}]", kind="slot", about=owner),
                    )
        elif isinstance(member, int | float) and not name.startswith("_"):
            walk.visit(member, here.being("incidental"), partial(setattr, optimizer, name))
    variables = optimizer.variables
    for index, slot in enumerate(variables() if callable(variables) else variables):
        variable(walk, slot, place.child(f"variables.{index}")._replace(kind="slot"))


def observe(keras: Any, steps: Announcer) -> None:
    """Callbacks tell the steps of `fit`, since optimizers are traced."""
    callbacks = keras.callbacks.CallbackList
    begin, end = callbacks.on_train_batch_begin, callbacks.on_train_batch_end
    begin_epoch, now = callbacks.on_epoch_begin, {"epoch": 0}

    @wraps(begin_epoch)
    def on_epoch(self: Any, epoch: int, *arguments: Any, **keywords: Any) -> None:
        now["epoch"] = epoch
        begin_epoch(self, epoch, *arguments, **keywords)

    @wraps(begin)
    def on_begin(self: Any, *arguments: Any, **keywords: Any) -> None:
        begin(self, *arguments, **keywords)
        steps.may_begin({"model": self.model})
        steps.has_begun()
        steps.output(**now)  # Callbacks are not given the batch.

    @wraps(end)
    def on_end(self: Any, *arguments: Any, **keywords: Any) -> None:
        steps.is_open = False
        end(self, *arguments, **keywords)

    if steps.takes_notes:
        _observe_variables(keras.layers.Layer, steps)
    if steps.evaluates:
        _observe_inference(keras, steps)
    callbacks.on_epoch_begin = on_epoch
    callbacks.on_train_batch_begin, callbacks.on_train_batch_end = on_begin, on_end


def _observe_variables(layers: Any, steps: Announcer) -> None:
    add_weight, made = layers.add_weight, dict[tuple[int, str], weakref.ref[Any]]()

    @wraps(add_weight)
    def add_and_note(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        new = add_weight(layer, *arguments, **keywords)
        if name := keywords.get("name"):
            old = made.get((id(layer), name), lambda: None)()
            if old is not None and any(old is one for one in layer.weights):
                steps.note("made twice", lambda: [old, new], name)
            made[id(layer), name] = weakref.ref(new)
        return new

    layers.add_weight = add_and_note


def _observe_inference(keras: Any, steps: Announcer) -> None:
    """A model that is called while it is being built or traced has nothing to be read yet."""
    depth = 0

    def observed(name: str) -> Any:
        method = getattr(keras.Model, name)

        @wraps(method)
        def infer(model: Any, *arguments: Any, **keywords: Any) -> Any:
            nonlocal depth
            is_real = name != "__call__" or any(map(arrays.is_array, arguments[:1]))
            if not depth and is_real and model.built and not is_known(sys._getframe(1)):
                steps.infer({"model": model})
            depth += 1
            try:
                return method(model, *arguments, **keywords)
            finally:
                depth -= 1

        return infer

    for name in ("__call__", "predict", "predict_on_batch", "evaluate"):
        setattr(keras.Model, name, observed(name))


def trainer(frame: FrameType) -> tuple[dict[str, Any], dict[str, Any]] | None:
    callbacks: Any = frame.f_locals.get("callbacks") if frame.f_code.co_name == "fit" else None
    if not _is(callbacks, "callbacks.CallbackList"):
        return None
    model = callbacks.model
    if getattr(model, "_jax_state", None) and not model._jax_state_synced:
        model.jax_state_sync()  # During `fit` on JAX, the variables themselves are emptied.
    others = [one for one in callbacks.callbacks if not _is(one, *_ONLY_ABOUT_FILES_OR_LOGS)]
    return {"model": model}, by_class(others)


def _generators() -> dict[str, Any]:
    store = sys.modules.get(_GLOBALS)
    return {"keras": store.get_global_attribute("global_seed_generator")} if store else {}


def _seed(seed: int) -> None:
    if store := sys.modules.get(_GLOBALS):  # It is made on first use, with Python's random.
        store.set_global_attribute("global_seed_generator", None)


def remedy(lost: Lost) -> str | None:
    leaf, owner = lost.leaves[0], lost.owner
    if owner is None or owner.library not in ("keras", "tf_keras"):
        return None
    if leaf.variable == randomness.GLOBAL:
        return (
            "give each random layer or operation a keras.random.SeedGenerator, and save its state"
        )
    if owner.kind == "generator":
        return "no Keras file holds a layer's seed generator: save model.variables, and assign them"
    if owner.kind == "callback":
        return (
            f"no Keras file holds {leaf.path}: write it beside the checkpoint in on_epoch_end, "
            "and read it at the end of on_train_begin"
        )
    if owner.kind == "optimizer":
        return (
            f"save {leaf.owner} with the weights, and build it for the trainable variables before "
            "they are loaded"
        )
    if leaf.role == "incidental":
        return "return it from the layer's get_config, or make it a variable with add_weight"
    return f"save {leaf.component} with the model, and load it before training goes on"


SUPPORT = Support(read, None, _generators, _seed, observe, trainer, remedy)
