"""What a user names with `--model`, `--scheduler` or `--ema`, and an Optax `--optimizer`."""

from collections.abc import Sequence

from weightproof.adapters.platform import Platform
from weightproof.adapters.source import call, lines
from weightproof.adapters.users import importing
from weightproof.errors import BadInput
from weightproof.models.families import OFFLINE, RUNTIME, Family
from weightproof.models.program import ModelProgram, Recipe
from weightproof.targets.users import ClassName

_TORCH = ("torch", "transformers", "peft")
_KERAS = ("keras-jax", "keras-tensorflow", "keras-torch")
RUNTIMES = {
    "model": dict.fromkeys(_TORCH, "own_torch") | dict.fromkeys(_KERAS, "own_keras"),
    "scheduler": {"torch": "own_parts"},
    "ema": {"torch": "own_parts"},
    "optimizer": {"flax": "own_optax"},
}
"""By role and target."""
WHAT_TO_PASS = {
    "model": "Pass a function that takes no arguments, and returns a model and a batch for it.",
    "scheduler": "Pass a function that takes the optimizer and returns the scheduler. That needs "
    "step(), state_dict() and load_state_dict().",
    "ema": "Pass a function that takes the model and returns the average. That needs update() or "
    "step(), state_dict() and load_state_dict().",
    "optimizer": "Pass a function that takes no arguments and returns the transformation.",
}


def is_whole(reference: ClassName, target: str) -> bool:
    """Whether it is checked by itself, and not as a part of the target's own programs."""
    return reference.role not in ("layer", "optimizer") or target in RUNTIMES.get(
        reference.role, ()
    )


class Own(Family):
    things = "models"
    sequences = (
        "set_weights train train reload:{route} train",
        "reload:{route} set_weights train reload:{route} train train",
        "freeze train reload:{route} train",
        "resize untie set_weights reload:{route} train",
        "set_weights cast reload:{route}",
    )

    def __init__(self, target: Platform, references: Sequence[ClassName]) -> None:
        first = references[0]
        if other := next((one for one in references if one.role != first.role), None):
            raise BadInput(f"{first} cannot be combined with --{other.role}. Check one at a time.")
        if target.name not in RUNTIMES[first.role]:
            raise BadInput(
                f"{first} needs one of these targets: {', '.join(RUNTIMES[first.role])}."
            )
        self.name, self.install, self.packages = target.name, target.install, target.packages
        self.runtime, self.preload = RUNTIME + RUNTIMES[first.role][target.name], target.preload
        self.script_variables = {k: v for k, v in target.variables.items() if k not in OFFLINE}
        # Importing the user's code must leave no bytecode in their folders.
        self.variables = {**target.variables, "PYTHONDONTWRITEBYTECODE": "1"}
        self.flags = [word for one in references for word in (f"--{one.role}", one.text)]
        self._references: dict[str, ClassName] = {}
        for one in references:
            if not (name := one.place()[1]):
                raise BadInput(f"{one} names nothing in it. Write {one.text}:NAME.")
            if not (name.isascii() and name.isidentifier()):
                raise BadInput(f"{one}: its name must be of ASCII letters, digits and underscores.")
            if self._references.setdefault(name, one) != one:
                raise BadInput(f"{one}: another is called {name} too. Check one at a time.")

    def listing(self) -> str:
        return repr({name: [name] for name in self._references})

    def question(self, program: ModelProgram) -> str:
        if (reference := self._references.get(program.model)) is None:
            raise BadInput(f"This program is about your own {program.model}. Name that one.")
        role = [reference.role] if self.runtime.endswith("own_parts") else []
        return call("recipe", _alias(program), list(reference.place()), *role)

    def completed(self, program: ModelProgram, found: Recipe | str) -> Recipe:
        reference = self._references[program.model]
        if isinstance(found, str):
            told = f"{reference}: it cannot be built and trained. {found}"
            raise BadInput(f"{told}\n{WHAT_TO_PASS[reference.role]}")
        module, name, _, folder = reference.place()
        path = folder and f"import sys\nsys.path.insert(0, {folder!r})"
        definitions = lines(path, importing(module, name, _alias(program)), found.definitions)
        return found.model_copy(update={"definitions": definitions, "kind": name, "is_own": True})


def _alias(program: ModelProgram) -> str:
    """The user's function may be called `model` or `build`, as our variables are."""
    return f"my_{program.model}"
