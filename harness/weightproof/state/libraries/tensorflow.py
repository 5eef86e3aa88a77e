"""TensorFlow's own modules, checkpoints, averages, generators and tapes."""

import sys
import weakref
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weightproof.state import plain, randomness
from weightproof.state.arrays import other_values
from weightproof.state.libraries import keras
from weightproof.state.support import Announcer, Arrays, Lost, Support, is_a, is_known
from weightproof.state.walk import Place, Turn, Walk

_GLOBALS = "tensorflow.python.ops.stateful_random_ops"
_INTERNAL = ("_self_", "_tf_", "_name", "_scope", "_save", "_attached_dependencies", "_async")


def _read(walk: Walk, value: Any, place: Place) -> bool:
    if is_a(value, "tensorflow", "random.Generator"):
        keras.generator(walk, value, place)
    elif is_a(value, "tensorflow", "Module", "train.Checkpoint"):
        members = {k: v for k, v in vars(value).items() if not k.startswith(_INTERNAL)}
        members.pop("save_counter", None)
        place = walk.own(place, "object", value, "tensorflow")
        plain.visit_attributes(
            walk, value, place if place.top else place.owning(place.role), members
        )
    elif is_a(value, "tensorflow", "train.ExponentialMovingAverage"):
        place = walk.own(place, "average", value, "tensorflow").owning("declared", kind="average")
        walk.later(Turn.SLOTS, place, lambda: _averages(walk, value, place))
    elif is_a(value, "tensorflow", "data.Iterator"):
        walk.unread[place.path] = "the position of a tf.data iterator cannot be read"
    else:
        return not _is_tensor(value) and keras.read(walk, value, place)
    return True


def _averages(walk: Walk, average: Any, place: Place) -> None:
    for index, (reference, shadow) in enumerate(average._averages.items()):
        name = walk.names.get(id(reference.deref()), index)
        keras.variable(walk, shadow, place.at(f"{place.path}.average[{name}]"))


def _is_tensor(value: object) -> bool:
    return is_a(value, "tensorflow", "Tensor")


def _on_host(value: Any, stride: int) -> tuple[NDArray[Any], str]:
    array = np.asarray(value)
    return array if stride == 1 else array.flat[::stride], array.dtype.name


def _disturbed(value: Any) -> Any:
    other = other_values(np.asarray(value), value.dtype.is_floating, np.roll)
    return sys.modules["tensorflow"].constant(other, value.dtype)


def _observe(tf: Any, steps: Announcer) -> None:
    """A step is an outermost tape, or a call of an outermost `tf.function` that has one."""
    tape, compiled = tf.GradientTape, type(tf.function(lambda: None))
    enter, gradient, call = tape.__enter__, tape.gradient, compiled.__call__
    running: list[Any] = []
    is_step = weakref.WeakKeyDictionary[Any, bool]()
    waiting: list[weakref.ref[Any]] = []

    def finish(**outputs: Any) -> None:
        steps.has_begun()
        steps.output(**outputs)
        steps.is_open = False

    @wraps(enter)
    def enter_tape(self: Any) -> Any:
        outer = waiting and waiting[0]()
        if tf.executing_eagerly() and not (
            running or steps.is_open or (outer and outer._recording)
        ):
            waiting[:] = [weakref.ref(self)]
            steps.may_begin()
        return enter(self)

    @wraps(gradient)
    def take_gradient(self: Any, target: Any, *arguments: Any, **keywords: Any) -> Any:
        if running:
            is_step[running[0]] = True
        elif waiting and waiting[0]() is self:
            waiting.clear()
            finish(loss=target)
        return gradient(self, target, *arguments, **keywords)

    @wraps(call)
    def call_function(self: Any, *arguments: Any, **keywords: Any) -> Any:
        is_inside = running or steps.is_open or not tf.executing_eagerly()
        if (
            is_inside
            or is_step.get(self) is False
            or is_known(sys._getframe(1))
            or (waiting and waiting[0]())
        ):
            return call(self, *arguments, **keywords)
        steps.may_begin()
        running.append(self)
        try:
            result = call(self, *arguments, **keywords)
        finally:
            running.pop()
        if is_step.setdefault(self, False):
            if steps.takes_notes:
                trace = self.get_concrete_function(*arguments, **keywords)
                steps.note("traced with", list(trace.trainable_variables).copy, str(id(trace)))
            finish(
                batch=[one for one in tf.nest.flatten(arguments) if _is_tensor(one)], result=result
            )
        else:
            steps.never_began()
        return result

    tape.__enter__, tape.gradient, compiled.__call__ = enter_tape, take_gradient, call_function


def _generators() -> dict[str, Any]:
    return {"tensorflow": getattr(sys.modules.get(_GLOBALS), "global_generator", None)}


def _seed(seed: int) -> None:
    if source := _generators()["tensorflow"]:
        source.reset_from_seed(seed)
    sys.modules["tensorflow"].random.set_seed(seed)


def _remedy(lost: Lost) -> str | None:
    assert lost.owner
    is_global = lost.leaves[0].variable == randomness.GLOBAL
    source = "tf.random.get_global_generator()" if is_global else lost.owner.access
    return f"give {source} to the tf.train.Checkpoint that is saved and restored"


SUPPORT = Support(
    _read, Arrays(_is_tensor, _on_host, _disturbed), _generators, _seed, _observe, remedy=_remedy
)
