"""The oracles for whole models, on histories that are written by hand."""

import numpy as np
import pytest

from weightproof.models import judge
from weightproof.models.history import Event
from weightproof.models.program import ModelProgram, Recipe, operations, plan
from weightproof.program.history import Error
from weightproof.state import arrays
from weightproof.state.leaf import Leaf

PLAIN = Recipe(
    build="",
    forward="model(batch)",
    operations=dict.fromkeys(["set_weights", "train", "freeze", "resize"], ""),
    routes={"file": ["save", "load"], "deepcopy": ["", "copy"]},
    assertion="",
)
ADAPTED = PLAIN.model_copy(
    update={"operations": dict.fromkeys(["set_weights", "add", "switch", "delete", "merge"], "")}
)
OWN = PLAIN.model_copy(update={"is_own": True})


def leaf(path, value):
    """Its name says what it is."""
    named = {"output": "output", "calls": "attribute", "tie": "tie", "requires_grad": "trainable"}
    component = named.get(path.rpartition(".")[2], "weight")
    if isinstance(value, list):
        fingerprint = arrays.of_array(np.float32(value), "float32", (len(value),))
    else:
        fingerprint = arrays.of_text(repr(value))
    about = path.rpartition(".")[0] if component == "trainable" else ""
    return Leaf(path, component, "array", "declared", **fingerprint._asdict(), about=about)


def verdict(text, *states, recipe=PLAIN, error=None, **last_views):
    """One state for the new model and for each step, of which a reload through a file has two."""
    steps = plan(ModelProgram(model="Toy", operations=operations(text)), recipe)
    views = [{"model": state} for state in states]
    views[-1] |= last_views
    history = [
        Event(step, {name: {p: leaf(p, v) for p, v in s.items()} for name, s in seen.items()})
        for step, seen in zip(steps, views, strict=True)
    ]
    history[-1] = history[-1]._replace(error=error)
    return judge.judge(history, recipe).check


def test_a_load_must_bring_back_each_bit_and_each_tie():
    saved = {"w": [1, 2], "head.tie": "w"}
    assert not verdict("reload:file", saved, saved, saved)
    for loaded in (saved | {"w": [1, 2.000001]}, saved | {"w": [1]}, {"w": [1, 2]}):
        assert verdict("reload:file", saved, saved, loaded) == "weight-round-trip/loading"


def test_an_output_may_be_rounded_otherwise_but_no_more():
    before = {"output": [1, 2]}
    assert not verdict("reload:deepcopy", before, {"output": [1, 2.000001]})
    for wrong in (2.01, np.nan):
        found = verdict("reload:deepcopy", before, {"output": [1, wrong]})
        assert found == "weight-round-trip/predicting"


def test_a_file_may_forget_what_the_user_froze_but_not_what_the_architecture_did():
    trains, frozen = {"w.requires_grad": True}, {"w.requires_grad": False}
    assert not verdict("freeze reload:file", trains, frozen, frozen, trains)
    assert verdict("freeze reload:deepcopy", trains, frozen, trains) == "structure/trainable"
    assert verdict("reload:file", frozen, frozen, trains) == "structure/trainable"


def test_a_resize_keeps_the_old_rows():
    states = {"w": [1, 2]}, {"w": [1, 2, 3]}
    assert not verdict("resize", *states, kept={"w": [1, 2]})
    assert verdict("resize", *states, kept={"w": [1, 0]}) == "structure/resizing"


def test_changing_one_adapter_leaves_the_other():
    one = {"base": [1], "lora.default": [2]}
    two = one | {"lora.second": [3]}
    program, start = "add:second switch:second set_weights", (one, two, two)
    assert not verdict(program, *start, two | {"lora.second": [4]}, recipe=ADAPTED)
    for other in ("base", "lora.default"):
        assert verdict(program, *start, two | {other: [4]}, recipe=ADAPTED) == "isolation/others"


def test_a_merge_may_change_the_base_but_not_the_output():
    before = {"base": [1], "lora.default": [2], "output": [3]}
    assert not verdict("merge", before, before | {"base": [3]}, recipe=ADAPTED)
    found = verdict("merge", before, before | {"output": [5]}, recipe=ADAPTED)
    assert found == "weight-round-trip/predicting"


@pytest.mark.parametrize(
    ("calls", "in_the_saved_model", "found"),
    [
        pytest.param([0, 1, 1, 0, 1], 2, "resume/next_step", id="a count is lost"),
        pytest.param([0, 7, 7, 0, 8], 8, "", id="each step makes it anew"),
        pytest.param([5, 5, 5, 6, 6], 5, "", id="no step changes it"),
    ],
)
def test_an_attribute_is_state_if_steps_build_on_it(calls, in_the_saved_model, found):
    states = [{"calls": count} for count in calls]
    previous = {"calls": in_the_saved_model}
    assert verdict("train reload:file train", *states, recipe=OWN, previous=previous) == found


def test_a_library_may_refuse_a_resize_but_not_to_load_its_own_file():
    raised = '  File "model.py", line 1, in resize\n    raise NotImplementedError(why)'
    refusal = Error("NotImplementedError", "It is not supported.", traceback=raised)
    assert not verdict("resize", {}, {}, error=refusal)
    assert verdict("reload:file", {}, {}, {}, error=refusal) == "no-crash/errors"
