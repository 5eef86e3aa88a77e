"""Short expressions of public API, which a script has in the place of the runtime's functions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from weightproof.adapters.source import lines
from weightproof.program.arrays import range_of, seed_of
from weightproof.program.history import State, select
from weightproof.program.plan import Setup


@dataclass(frozen=True)
class PublicApi:
    """How a framework's users would write what the runtime does at one step.

    A method `call_NAME` gets the arguments of a call of the runtime's `NAME`, and returns source to
    take its place: statements, and last the result, if there is one. If there is no such method,
    or it does not take these arguments, or it returns `None`, the script defines `NAME` instead.
    The method's name is in lower case.
    """

    setup: Setup
    state: State
    exact: bool
    """Whether weights and data must be the program's own. Otherwise any will do."""
    has_load: bool = False
    """Whether any step of the script makes a model by loading or copying."""

    @property
    def is_usable(self) -> bool:
        """Whether a short script can be written for this model and optimizer."""
        return True

    def in_place_of(self, source: str) -> str | None:
        """What to write for any other statement or expression. An empty text leaves it out."""
        is_for_workers = re.fullmatch(r"[\w.]+\.disable_traceback_filtering\(\)", source)
        adds_devices = source.startswith("tf.config.set_logical_device_configuration(")
        return "" if is_for_workers or (adds_devices and self.setup.model.ranks == 1) else None

    def batch(self, seed: object) -> str:
        """The inputs and targets that `arrays.batch` gives for a seed."""
        return f'{uniform(seed, (-1, 1), (2, 8, 4))}.astype("float32")'

    @property
    def equality(self) -> str:
        """The assertion on two variables that `value` has read."""
        return "np.testing.assert_equal(got, expected)"

    def can_show(self, name: str) -> bool:
        """Whether a short script treats this variable as the worker does."""
        return True

    def variables(self, of_adapter: Mapping[str, str]) -> Mapping[str, str]:
        """The environment variables that the script sets."""
        return of_adapter

    def framed(self, definitions: str, steps: str, assertion: str) -> str:
        """The whole script but its imports, with whatever has to be started first."""
        return lines(definitions, steps, assertion)

    def value(self, handle: str, name: str) -> str | None:
        """An expression for what `state(handle)` holds under a canonical name."""
        return None

    def in_snapshot(self, variable: str, path: list[str]) -> str:
        """An expression for one value of a checkpoint in memory."""
        return variable + "".join(f"[{key if key.isdigit() else repr(key)}]" for key in path)

    def count(self, handle: str, name: str) -> str | None:
        """An expression for the length of the list from which this name can go missing."""
        return None

    @property
    def is_dense(self) -> bool:
        """The model has nothing but weights, and draws no random numbers."""
        return all(layer.kind == "dense" for layer in self.setup.model.layers)

    @staticmethod
    def is_chain(blocks: str, wiring: str) -> bool:
        """Whether the runtime's `Net` would call each of its blocks once, one after the other."""
        names = re.findall(r"'(\w+)':", blocks)
        return wiring == "; ".join(f"{name} {index}" for index, name in enumerate(names))

    def names(self, *components: str) -> list[str]:
        return list(select(self.state, *components))

    def drawn(self, name: str, seed: int) -> str:
        """An expression for what `arrays.values` gives this variable, before it is cast."""
        return uniform(seed_of(name, seed), range_of(name), self.state[name].shape)

    def call_values(self, name: str, shape: tuple[int, ...], seed: int) -> str:
        return f'{uniform(seed_of(name, seed), range_of(name), shape)}.astype("float32")'

    def call_batch(self, seed: int, overflow: bool = False) -> str:
        drawn = f"batch({seed if self.exact else 0})"
        return lines(f"x, y = {drawn}", "y[0] = np.inf", "(x, y)") if overflow else drawn

    def call_batches(self, seed: int, count: int) -> str | None:
        return self.call_batch(seed) if count == 1 else None


def uniform(seed: object, bounds: tuple[float, float], shape: object) -> str:
    return f"np.random.RandomState({seed}).uniform({bounds[0]}, {bounds[1]}, {shape})"
