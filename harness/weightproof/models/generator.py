"""What to try on whole models: the sweep, and then random sequences."""

import random
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from weightproof.models.families import Family
from weightproof.models.program import PLAIN_NAMES, ModelProgram, Operation, Recipe, Setup
from weightproof.models.program import operations as parse

LONGEST = 10
FURTHER_CLASSES = 3
"""How many classes of a kind are tried before it counts as one that cannot be built."""

Recipes = Callable[[ModelProgram], Recipe | str]
"""A text says why there is none."""


class _Turn(NamedTuple):
    kind: str
    with_option: ModelProgram | None = None


class Sweep:
    """Every kind comes before any option. All loops that search one target share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[_Turn] = deque()
        self.catalogue: Mapping[str, Sequence[str]] = {}
        self.built: dict[str, Recipe] = {}
        self.unbuilt: dict[str, str] = {}
        """Each kind with the reason."""
        self.refused_options: list[str] = []

    def plan(self, catalogue: Mapping[str, Sequence[str]], order: Sequence[str]) -> None:
        with self._lock:
            if not self.catalogue:
                self.catalogue = catalogue
                self._waiting += map(_Turn, order)

    def programs(self, family: Family, recipes: Recipes, seed: int) -> Iterator[ModelProgram]:
        while turn := self._next():
            if turn.with_option is None:
                program, texts = self._first_that_builds(turn.kind, recipes), family.sequences
            else:
                program, texts = turn.with_option, family.sequences_of_options
            if program is None:
                continue
            if isinstance(recipe := recipes(program), str):
                self.refused_options.append(program.setup)
                continue
            module = random.Random(f"{seed} {turn.kind}").choice(recipe.modules or [""])
            for text in texts:
                for route in recipe.routes if "{route}" in text else [""]:
                    yield program.but(operations=parse(text.format(module=module, route=route)))

    def _next(self) -> _Turn | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def _first_that_builds(self, kind: str, recipes: Recipes) -> ModelProgram | None:
        reasons = []
        for name in self.catalogue[kind][:FURTHER_CLASSES]:
            if isinstance(recipe := recipes(program := ModelProgram(model=name)), str):
                reasons.append(recipe)
            elif recipe.kind == kind:
                self.built[kind] = recipe
                options = [{key: v} for key, values in recipe.choices.items() for v in values]
                with self._lock:
                    self._waiting += (_Turn(kind, program.but(options=one)) for one in options)
                return program
        self.unbuilt[kind] = [*reasons, "its classes are those of another type"][0]
        return None


def drawn(sweep: Sweep, recipes: Recipes, seed: int) -> Iterator[ModelProgram]:
    """Any class of a kind that was built, with up to two options, through any sequence."""
    chance = random.Random(seed)
    while kinds := sorted(sweep.built):
        kind = chance.choice(kinds)
        choices = sweep.built[kind].choices
        keys = chance.sample(sorted(choices), min(len(choices), chance.choice([0, 1, 1, 2])))
        program = ModelProgram(
            model=chance.choice(sweep.catalogue[kind]),
            options={key: chance.choice(choices[key]) for key in keys},
        )
        if not isinstance(recipe := recipes(program), str):
            yield program.but(operations=tuple(_sequence(recipe, chance)))


def _sequence(recipe: Recipe, chance: random.Random) -> Iterator[Operation]:
    """Each is one that can be carried out. A load is likelier than any other."""
    names = [*PLAIN_NAMES, *chance.sample(recipe.modules, min(1, len(recipe.modules)))]
    offered = [f"reload:{route}" for route in recipe.routes] * 2
    for op in recipe.operations:
        offered += (
            [f"{op}:{name}" for name in names] if "{adapter" in recipe.operations[op] else [op]
        )
    setup = Setup.at_first(recipe)
    yield Operation(op="set_weights")
    for number in range(chance.randint(2, LONGEST)):
        possible = [(op, setup.after(op, number)) for op in parse(" ".join(offered))]
        if choices := [(op, after) for op, after in possible if after]:
            operation, setup = chance.choice(choices)
            yield operation
