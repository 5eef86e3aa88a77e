"""A user's own layers and optimizers: from what was typed to the programs that they go into."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from weightproof.adapters.source import call
from weightproof.adapters.users import UserClass
from weightproof.errors import BadInput
from weightproof.program import operations as ops
from weightproof.program.contract import Catalogue, CatalogueEntry, Contract
from weightproof.program.history import select
from weightproof.program.operations import Program
from weightproof.program.spec import Layer, OptimizerSpec, Part
from weightproof.targets import sweep
from weightproof.targets.runner import Runner, catalogue_entry
from weightproof.workers.worker import Snippet

Role = Literal["layer", "optimizer", "model", "scheduler", "ema"]

WHAT_TO_PASS = {
    "layer": "Pass a function that takes no arguments and returns the layer, as in "
    "--layer FILE.py:make_layer. The layer gets a batch of floats of shape (4,), (2, 2), "
    "(2, 2, 1) or (2, 2, 1, 1), or of four tokens. For other inputs, use --model.",
    "optimizer": "Pass a function that returns the optimizer, as in "
    "--optimizer FILE.py:make_optimizer. On torch it gets the parameters, and `step()` is called "
    "without a closure. On Keras it needs no arguments.",
}

KEYWORDS_OF_FIELDS = {
    "weight_decay": "weight_decay",
    "spare_biases": "weight_decay",
    "clip": "clipnorm",
    "accumulation": "gradient_accumulation_steps",
    "ema": "use_ema",
    "overwrite": "use_ema",
    "schedule": "learning_rate",
}
"""The keyword that an optimizer must take for a field of the spec, where a keyword sets it."""

UNFAIR_TO_OPTIMIZERS = {
    *("train.overflow", "fit.overflow", "set_weights.awkward", "set_weights.scope=optimizer"),
    *("model.precision=bfloat16", "model.precision=mixed_float16", "optimizer.rate=0"),
}
"""An optimizer may well break down on numbers that are not finite, or on slots that are made up."""


@dataclass(frozen=True)
class ClassName:
    """`FILE.py:NAME` or `module:NAME`, or either without a name."""

    role: Role
    text: str

    def __str__(self) -> str:
        return f"--{self.role} {self.text}"

    def place(self) -> tuple[str, str, str, str]:
        """The module, the name in it, its file if that was given, and the folder to import from."""
        where, colon, name = self.text.rpartition(":")
        where, name = (where, name) if colon and not name.endswith(".py") else (self.text, "")
        if not where.endswith(".py"):
            parts = where.split(".")
            if not all(map(str.isidentifier, [*parts, name or "all"])):
                raise BadInput(f"{self}: it must be FILE.py:NAME, module:NAME or a module.")
            here = Path(parts[0]).is_dir() or Path(f"{parts[0]}.py").is_file()
            return where, name, "", str(Path.cwd()) if here else ""
        if not (file := Path(where).expanduser().absolute()).is_file():
            raise BadInput(f"{self}: there is no file {where}.")
        folder, parts = file.parent, [file.stem]
        while (folder / "__init__.py").is_file() and folder != folder.parent:
            folder, parts = folder.parent, [folder.name, *parts]
        return ".".join(parts), name, str(file), str(folder)


def references(given: Mapping[str, Any]) -> list[ClassName]:
    """From the settings `layers`, `models` and so on.

    Raises `BadInput` for one that is misspelt or names no file, before any worker is started.
    """
    found = [ClassName(role, text) for role in get_args(Role) for text in given.get(f"{role}s", ())]
    for reference in found:
        reference.place()
    return found


@dataclass
class UserClasses:
    """What some references amount to on one target."""

    runner: Runner
    layers: list[CatalogueEntry] = field(default_factory=list)
    algorithms: list[CatalogueEntry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """About classes of a whole module. One that was asked for by name is bad input instead."""
    _found: dict[str, UserClass] = field(default_factory=dict)

    def add(self, reference: ClassName) -> None:
        module, name, _, folder = place = reference.place()
        (reply,) = self.runner.worker.run(
            [Snippet("reset()", call(f"user_{reference.role}s", *place))]
        )
        if reply.error:
            raise BadInput(f"{reference}: {reply.error.headline}")
        if not reply.value:
            raise BadInput(
                f"{reference}: it has no {reference.role} class for {self.runner.adapter.name}."
            )
        problems = []
        for row in reply.value:
            facts = {
                key: row.pop(key)
                for key in ("name", "takes", "unregistered", "has_modes")
                if key in row
            }
            found = UserClass(module, folder=folder, **facts)
            if problem := row.get("problem") or self._enter(reference, found, row):
                problems.append(f"{found.name} ({problem})")
        if problems:
            told = f"{reference}: cannot build or train {', '.join(problems)}."
            if name or len(problems) == len(reply.value):
                raise BadInput(f"{told}\n{WHAT_TO_PASS[reference.role]}")
            self.problems.append(f"{told} {WHAT_TO_PASS[reference.role]}")

    def _enter(self, reference: ClassName, found: UserClass, row: dict[str, Any]) -> str:
        """What keeps it from taking one training step, if anything."""
        if earlier := self._found.get(found.kind):
            if earlier.module != found.module:
                raise BadInput(
                    f"{reference}: {earlier.module} has a {found.name} too. Check one at a time."
                )
            return ""
        is_layer, adapter = reference.role == "layer", self.runner.adapter
        try:
            entry = catalogue_entry(Layer if is_layer else Part, kind=found.kind, **row)
        except ValueError:
            return "its name must be of at most 43 ASCII letters, digits and underscores"
        source = adapter.user_layer(found) if is_layer else adapter.user_optimizer(found)
        adapter.imports = {**adapter.imports, found.kind: source}
        end = self.runner.run(sweep.around(entry.part).but(operations=[ops.Train()])).events[-1]
        if end.error:
            return end.error.headline
        if not all(
            np.isfinite(w.astype(float)).all() for w in select(end.state, "weight").values()
        ):
            return "its weights are not finite after one step"
        self._found[found.kind] = found
        (self.layers if is_layer else self.algorithms).append(entry)
        return ""

    def added_to(self, contract: Contract) -> Contract:
        stock = contract.catalogue
        layers, algorithms = [*stock.layers, *self.layers], [*stock.algorithms, *self.algorithms]
        return replace(contract, catalogue=replace(stock, layers=layers, algorithms=algorithms))

    def fair_part_of(self, contract: Contract) -> Contract:
        """What can be asked of classes that we know nothing about. It has no catalogue."""
        contract = replace(contract, catalogue=Catalogue())
        if not self.algorithms:
            return contract
        unfair = self.runner.adapter.routes_unfair_to_optimizers
        routes = [route for route in contract.routes if route.name not in unfair]
        return replace(contract, words=contract.words - UNFAIR_TO_OPTIMIZERS, routes=routes)

    def put_into(self, programs: Iterator[Program], seed: int) -> Iterator[Program]:
        """Each program with one of the layers in the place of one of its own, and an optimizer."""
        chance = random.Random(seed)

        def drawn(entries: Sequence[CatalogueEntry]) -> Any:
            entry = chance.choice(entries)
            options = {k: v for k, v in entry.options.items() if chance.random() < 0.2}
            return entry.part.but(options=options)

        for program in programs:
            if self.layers:
                old = chance.choice(program.model.layers)
                new = drawn(self.layers).but(
                    name=old.name, frozen=old.frozen, wrappers=old.wrappers
                )
                program = program.but(model=program.model.with_layer(new))
            if self.algorithms:
                program = program.but(optimizer=self._optimizer(drawn(self.algorithms), program))
            yield program

    def _optimizer(self, algorithm: Part, program: Program) -> OptimizerSpec:
        """The program's, without what the class has no keyword for."""
        lacking = set(self.runner.adapter.optimizer_keywords) - {*self._found[algorithm.kind].takes}
        plain = OptimizerSpec()
        reset = {f: getattr(plain, f) for f, key in KEYWORDS_OF_FIELDS.items() if key in lacking}
        return program.optimizer.but(algorithm=algorithm, **reset)
