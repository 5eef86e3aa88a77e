"""A user's torch scheduler or average, in a run of one small layer."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from weightproof.adapters.runtime.defaults import versions_of
from weightproof.adapters.runtime.signatures import first_that_works, guesses, parameters
from weightproof.adapters.torch.runtime.catalogue import SCHEDULE_ARGUMENTS
from weightproof.models.runtime.leaves import attribute_leaves
from weightproof.models.runtime.modules import TORCH_ASSERTION
from weightproof.models.runtime.own import own_maker

ARGUMENTS = {**SCHEDULE_ARGUMENTS, "decay": 0.5, "beta": 0.5, "momentum": 0.5, "max_steps": 64}
ARGUMENTS |= dict.fromkeys(["warmup_steps", "num_warmup_steps", "warmup_epochs"], 3)
ARGUMENTS |= {"num_training_steps": 64, "update_after_step": 0, "update_every": 1}
GIVEN = {"scheduler": ["optimizer"], "ema": ["net", "net.parameters()"]}
UPDATES = {"scheduler": ["step"], "ema": ["update_parameters", "update", "step"]}
UPDATED_WITH = {"scheduler": ["", "1.0"], "ema": ["", 'model["net"]', 'model["net"].parameters()']}
BUILD = """\
torch.manual_seed(seed)
net = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
return {{"net": net, {role!r}: {made}, "optimizer": optimizer}}"""
STEP = """\
def step(model):
    model["net"](torch.eye(4)).sin().sum().backward()
    model["optimizer"].step()
    model["optimizer"].zero_grad()
    model[{role!r}].{update}"""
ROUTE = (
    'torch.save({key: part.state_dict() for key, part in model.items()}, folder + "/state.pt")',
    'model = build(seed=1)\nfor key, state in torch.load(folder + "/state.pt").items():\n'
    "    model[key].load_state_dict(state)",
)


def versions() -> dict[str, str]:
    return versions_of("torch")


def recipe(name: str, place: list[str], role: str) -> dict[str, Any]:
    maker = own_maker(place)

    def working(made: str, update: str) -> dict[str, str]:
        sources = {"build": BUILD.format(role=role, made=made)}
        sources["definitions"] = STEP.format(role=role, update=update)
        build = sources["build"].replace("\n", "\n    ")
        scope = {"torch": torch, name: maker}
        exec(f"def build(seed):\n    {build}\n{sources['definitions']}", scope)
        exec(f"model = build(0)\nstep(model)\nmodel[{role!r}].state_dict()", scope)
        return sources

    updates = [f"{method}({given})" for method in UPDATES[role] for given in UPDATED_WITH[role]]
    found = first_that_works(working, itertools.product(constructions(name, maker, role), updates))
    rest = {"forward": "", "operations": {"train": "step(model)"}, "routes": {"state_dict": ROUTE}}
    return {**found, **rest, "assertion": TORCH_ASSERTION}


def constructions(name: str, maker: Any, role: str) -> Iterator[str]:
    """Those with the most arguments come first, since a default may act only after many steps."""
    for guess in reversed(list(guesses(maker, ARGUMENTS, given=parameters(maker)[0].name))):
        keywords = "".join(f", {key}={value!r}" for key, value in guess.items())
        yield from (f"{name}({given}{keywords})" for given in GIVEN[role])


def leaves(model: Any, shapes: Any = None) -> list[Any]:
    """torch counts a scheduler's steps only in order to warn of their order."""
    kinds = "weight", "average", "slot", "setting", "array", "counter", "number"
    found = attribute_leaves(model, (), kinds)
    return [leaf for leaf in found if not leaf["path"].endswith("._step_count")]
