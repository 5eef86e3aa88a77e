"""The runtime of Flax in public API, for a run on one device."""

import re
from collections.abc import Mapping

import numpy as np

from weightproof.adapters.public import PublicApi
from weightproof.adapters.source import call, graph, lines
from weightproof.program.arrays import values
from weightproof.program.history import component_of, owner_of

VECTOR = "nnx.Variable(jnp.array(np.random.rand(4)))"
EXTRAS = {
    "scalar": "nnx.Variable(jnp.array(np.random.rand()))",
    "long_list": f"[{VECTOR} for _ in range(12)]",
    "integer_keys": f"{{key: {VECTOR} for key in (10, 2, -1)}}",
}


class FlaxApi(PublicApi):
    @property
    def is_usable(self) -> bool:
        model, optimizer = self.setup.model, self.setup.optimizer
        is_bare = not any(x.wrappers or x.options or x.frozen for x in model.layers)
        is_small = model.ranks == 1 and not (model.embedding or optimizer.ema or optimizer.schedule)
        return self.is_dense and is_bare and is_small and set(model.extras) <= EXTRAS.keys()

    def variables(self, of_adapter: Mapping[str, str]) -> Mapping[str, str]:
        return {}

    def in_place_of(self, source: str) -> str | None:
        found = re.fullmatch(
            r"nnx\.update\(run\.model, new_values\(.*, (\d+), awkward=True\)\)", source
        )
        if found and not self.setup.model.extras:
            return lines(*(self._awkward(name, int(found[1])) for name in self.names("weight")))
        return "run" if source == "build(0)" else None  # A new run is built just before a merge.

    def _awkward(self, name: str, seed: int) -> str:
        numbers = values(name, self.state[name].shape, seed, awkward=True)
        literal = re.sub(
            r"\s+", " ", np.array2string(numbers, separator=", ", formatter={"all": str})
        )
        return f"run.model{self._path(owner_of(name))}[...] = jnp.array({literal})"

    def can_show(self, name: str) -> bool:
        return name == "refused" or self.value("run", name) is not None

    def _path(self, owner: str) -> str:
        layer, _, role = owner.partition(".")
        if layer == "model":
            return re.sub(r"\.(-?\d+)", r"[\1]", f".{role}")
        return f".layers[{[node for node, _ in graph(self.setup.model)].index(layer)}].{role}"

    def value(self, handle: str, name: str) -> str | None:
        component = component_of(name)
        if name not in self.state or component not in ("weight", "accumulator"):
            return None
        path = self._path(owner_of(name))
        if component == "weight":
            return f"np.array({handle}.model{path}[...])"
        keys = re.sub(r"\.(\w+)", r"['\1']", path)
        is_sum = self.setup.optimizer.accumulation == 2
        return f"np.array({handle}.optimizer.opt_state.acc_grads{keys}[...])" if is_sum else None

    def call_run(self, model: str, layout: str, mesh: tuple[int, int]) -> str:
        return f"nnx.Dict(model={model})"

    def call_net(self, blocks: str, wiring: str) -> str | None:
        layers = ", ".join(re.findall(r"'(\w+)'", blocks))
        return f"nnx.Sequential({layers})" if self.is_chain(blocks, wiring) else None

    def call_add_extras(self, model: str, kinds: list[str], seed: int) -> str:
        return lines(*(f"{model}.{kind} = nnx.data({EXTRAS[kind]})" for kind in kinds))

    def call_assign_all(self, run: str, start: str, seed: int) -> str | None:
        if not self.exact:
            return "" if start == "weight/" else None
        names = [name for name in self.names("weight") if name.startswith(start)]
        paths = {name: self._path(owner_of(name)) for name in names}
        return lines(*(f"{run}.model{paths[n]}[...] = {self.drawn(n, seed)}" for n in names))

    def call_transformation(self, kind: str, rate: float, window: int = 1, **more: object) -> str:
        made = call(f"optax.{kind}", rate, **more)
        return (
            f"optax.MultiSteps({made}, {window}).gradient_transformation()" if window > 1 else made
        )

    def call_trainable(self) -> str:
        return "nnx.Param"

    def call_place(self, run: str) -> str:
        return ""

    def call_train(self, step: str, run: str, batch: str) -> str:
        return lines(
            f"x, y = {batch.removeprefix('*')}",
            "loss, grads = nnx.value_and_grad("
            f"lambda model: optax.squared_error(model(x), y).mean())({run}.model)",
            f"{run}.optimizer.update({run}.model, grads)",
            "loss",
        )

    def call_saver(self) -> str:
        return "ocp.PyTreeCheckpointer()"

    def call_finish(self) -> str:
        return ""

    def call_abstract(self, run: str) -> str:
        return f"nnx.state({run})"

    def call_pure(self, run: str) -> str:
        return f"nnx.to_pure_dict(nnx.state({run}))"

    def call_restore_pure(self, run: str, saved: str) -> str:
        filling = f"nnx.replace_by_pure_dict(filled, {saved})"
        return lines(f"filled = nnx.state({run})", filling, f"nnx.update({run}, filled)")

    def call_merge_pure(self, run: str, saved: str) -> str:
        return f"nnx.merge(nnx.graphdef({run}), {saved})"

    def call_write_msgpack(self, run: str, path: str) -> str:
        return f"pathlib.Path({path}).write_bytes(serialization.to_bytes(pure({run})))"
