"""New bugs, planted in a copy of real Keras right beside known ones, must be reported as new."""

import math
import shutil
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

from weightproof.adapters import registry
from weightproof.known import baseline, bugs
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.spec import Call, Layer, ModelSpec, OptimizerSpec, Part
from weightproof.search.findings import Findings
from weightproof.search.loop import SearchLoop, Tally
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

pytestmark = pytest.mark.skipif(not (find_spec("keras") and find_spec("torch")), reason="no Keras")

ADAM = OptimizerSpec(algorithm=Part(kind="adam"))
SCALED = ADAM.but(loss_scale=True)
WITH_DROPOUT = ModelSpec(
    layers=[Layer(name="l0"), Layer(name="l1", kind="dropout")],
    calls=[Call(layer="l0"), Call(layer="l1")],
)


@dataclass(frozen=True)
class Plant:
    beside: str
    """The known bug that it looks like, or lies behind."""
    file: str
    old: str
    new: str
    program: Program
    component: str


def through(route, **setup):
    return Program(**setup, operations=[Train(steps=3), Save(route=route), Load()])


def model_of(kind, **fields):
    return ModelSpec(layers=[Layer(name="l0", kind=kind, **fields)])


PLANTS = {
    "Adam's slots share one path": Plant(
        "keras-adafactor-paths",
        "optimizers/adam.py",
        "        if self.amsgrad:\n            self._velocity_hats",
        "        for slot in self._momentums + self._velocities:\n"
        "            slot._path = 'adam/slot'\n"
        "        if self.amsgrad:\n            self._velocity_hats",
        through("h5", optimizer=ADAM),
        "ValueError in h5pyh5dcreate",
    ),
    "the .h5 writer cuts the names of slots short": Plant(
        "keras-adafactor-paths",
        "legacy/saving/legacy_h5_format.py",
        '[str(w.path).encode("utf8") for w in symbolic_weights]',
        '[w.name.split("_")[-1].encode("utf8") for w in symbolic_weights]',
        through("h5", optimizer=ADAM),
        "ValueError in h5pyh5dcreate",
    ),
    "the .h5 writer stores zeros for slots": Plant(
        "keras-h5-optimizer",
        "legacy/saving/legacy_h5_format.py",
        "backend.ops.convert_to_numpy(w) for w in symbolic_weights",
        "backend.ops.convert_to_numpy(w) * (not w.shape) for w in symbolic_weights",
        through("h5", optimizer=ADAM),
        "slot",
    ),
    "GaussianNoise draws when it predicts": Plant(
        "keras-rnn-masks-when-predicting",
        "layers/regularization/gaussian_noise.py",
        "        if training and self.stddev > 0:",
        "        self.seed_generator.next()\n        if training and self.stddev > 0:",
        Program(model=model_of("GaussianNoise", arguments={"stddev": 0.5, "seed": 7}, random=True)),
        "rng",
    ),
    "PReLU is thawed by a load": Plant(
        "keras-frozen-sublayers-thaw",
        "layers/activations/prelu.py",
        '"shared_axes": self.shared_axes,',
        '"shared_axes": self.shared_axes, "trainable": True,',
        through(None, model=model_of("PReLU", frozen=True)),
        "trainable",
    ),
    "set_state_tree skips velocities": Plant(
        "keras-state-tree-skips-paths",
        "models/model.py",
        "if variable.path == path:",
        "if variable.path == path and 'velocity' not in path:",
        through("state_tree", optimizer=ADAM),
        "slot",
    ),
    "set_state_tree skips the loss scale": Plant(
        "keras-state-tree-skips-paths",
        "models/model.py",
        "self.optimizer.variables, path_value_dict",
        "getattr(self.optimizer, 'inner_optimizer', self.optimizer).variables, path_value_dict",
        through("state_tree", optimizer=SCALED),
        "",
    ),
    "overwriting with averages counts the steps that only accumulate": Plant(
        "keras-ema-overwrite-while-accumulating",
        "optimizers/base_optimizer.py",
        "self.iterations + 1\n        ) % self.ema_overwrite_frequency",
        "self._iterations + 1\n        ) % self.ema_overwrite_frequency",
        Program(
            optimizer=OptimizerSpec(ema=True, overwrite=3, accumulation=3),
            operations=[Train(steps=4), Train(steps=4, seed=4)],
        ),
        "weight",
    ),
    "a save merges LoRA's update twice": Plant(
        "keras-lora-dead-after-load",
        "layers/layer.py",
        "return getattr(self, name), None, None",
        "return 2 * getattr(self, name) - getattr(self, f'_{name}'), None, None",
        through(None, model=model_of("dense", lora=True), optimizer=ADAM),
        "output",
    ),
    "an embedding with LoRA cannot be called": Plant(
        "keras-lora-dead-after-load",
        "layers/core/embedding.py",
        "lora_alpha if lora_alpha is not None else rank",
        "None",
        through(None, model=model_of("WithLoraEmbedding")),
        "RuntimeError",
    ),
    "a seed generator stands still": Plant(
        "keras-rnn-masks-when-predicting",
        "random/seed_generator.py",
        "self.state.assign(self.backend.ops.numpy.add(seed_state, increment))",
        "pass",
        through(None, model=WITH_DROPOUT),
        "rng",
    ),
    "a step no longer applies constraints": Plant(
        "keras-ema-before-constraints",
        "optimizers/base_optimizer.py",
        "variable.assign(variable.constraint(variable))",
        "pass",
        Program(model=model_of("WithConstraint").but(inspected=True), operations=[Train()]),
        "constrained",
    ),
    "LossScaleOptimizer.set_weights skips the scale": Plant(
        "keras-loss-scale-set-weights",
        "optimizers/base_optimizer.py",
        "zip(self._variables, weights)",
        "zip(self._variables[: 2 if hasattr(self, 'inner_optimizer') else None], weights)",
        through("arrays", optimizer=SCALED),
        "scale",
    ),
}


def gate(environment):
    """The search with all shipped bugs, ready to judge a program."""
    with closing(Target(registry.adapter("keras-torch"), environment)) as target:
        profile = target.start()
        if not bugs.tested_on(profile.versions):
            pytest.skip("The plants are written for the tested release.")
        known = Findings(k for k in baseline.shipped() if k.witness.target == target.name)
        loop = SearchLoop(target, profile, known, Tally(), math.inf)
        loop.repairs.prepare()
        yield loop


@pytest.fixture(scope="module")
def stock():
    yield from gate(Environment())


@pytest.fixture
def planted(plant, tmp_path):
    shutil.copytree(Path(find_spec("keras").origin).parent, tmp_path / "keras")
    file = tmp_path / "keras/src" / plant.file
    assert file.read_text().count(plant.old) == 1
    file.write_text(file.read_text().replace(plant.old, plant.new))
    yield from gate(Environment(variables={"PYTHONPATH": str(tmp_path)}))


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
def test_it_is_new_where_stock_keras_shows_only_known_bugs(plant, stock, planted):
    assert {entry.status for entry in stock.judge(plant.program, Tally())} <= {"known"}
    assert plant.beside in [entry.name for entry in planted.findings.entries]

    found = planted.judge(plant.program, Tally())

    (new,) = (entry for entry in found if entry.status == "new")
    assert new.witness.symptom.component.startswith(plant.component)
    assert new.id not in [known.id for known in baseline.shipped()]
