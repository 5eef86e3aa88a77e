"""The runtime of torch in public API."""

import re

from weightproof.adapters.public import PublicApi, uniform
from weightproof.adapters.source import block, graph, lines
from weightproof.program.arrays import range_of, seed_of
from weightproof.program.history import component_of, owner_of

SLOT_KEYS = {
    "sgd": {"momentum": "momentum_buffer"},
    **{
        kind: {"momentum": "exp_avg", "velocity": "exp_avg_sq", "product": "mu_product"}
        for kind in ("adam", "adamw", "nadam")
    },
}
ATTRIBUTES = {"kernel": "weight", "gamma": "weight", "embeddings": "weight", "beta": "bias"}
ATTRIBUTES |= {"moving_mean": "running_mean", "moving_variance": "running_var"}


class TorchApi(PublicApi):
    @property
    def _only_parameters(self) -> bool:
        """The model has no buffers, and draws no random numbers."""
        kinds = {layer.kind for layer in self.setup.model.layers}
        return kinds <= {"dense", "conv", "layer_norm"} and not self.setup.model.extras

    @property
    def is_stock(self) -> bool:
        return not any(layer.catalogued for layer in self.setup.model.layers)

    @property
    def counts_steps(self) -> bool:
        return self.setup.optimizer.accumulation > 1

    @property
    def _needs_no_numpy(self) -> bool:
        return not (self.exact or self.setup.model.data)

    def batch(self, seed: object) -> str:
        return "torch.rand(2, 8, 4)" if self._needs_no_numpy else super().batch(seed)

    @property
    def equality(self) -> str:
        return (
            "assert got == expected, (got, expected)" if self._needs_no_numpy else super().equality
        )

    def _copied(self, tensor: str) -> str:
        return f"{tensor}.tolist()" if self._needs_no_numpy else f"np.array({tensor}.tolist())"

    def parts(self) -> list[str]:
        optimizer = self.setup.optimizer
        extras = {
            "scheduler": optimizer.schedule,
            "ema": optimizer.ema,
            "scaler": optimizer.loss_scale,
        }
        return ["model", "optimizer", *(name for name, there in extras.items() if there)]

    def in_place_of(self, source: str) -> str | None:
        if self._only_parameters and source == "run.model.train()":
            return ""
        if self.setup.model.precision == "float32" and source == "output.float()":
            return "output"
        if self._needs_no_numpy and source == "torch.from_numpy(y)":
            return "y"
        if self.is_dense and source == "weights_of(run.model).items()":
            return "run.model.named_parameters()"
        # A layer that is not inside another module need not be looked for.
        found = re.fullmatch(r"next\(\(m for m in (\w+)\.modules\(\) .*", source)
        return found[1] if found and self.call_layer_of("", found[1]) else None

    def can_show(self, name: str) -> bool:
        return name != "counter/steps" or self.counts_steps

    def tensor(self, model: str, owner: str) -> str | None:
        layer, _, role = owner.partition(".")
        if holder := model if layer == "model" else self.call_layer_of(model, layer):
            return f"{holder}.{ATTRIBUTES.get(role, role)}"
        index = self.names("weight").index(f"weight/{owner}")
        return f"list({model}.parameters())[{index}]" if self._only_parameters else None

    def held(self, handle: str, name: str) -> str | None:
        """An expression for the tensor itself."""
        component = component_of(name)
        is_of_weight = component in ("weight", "slot", "accumulator") and name in self.state
        if not (tensor := is_of_weight and self.tensor(f"{handle}.model", owner_of(name))):
            return None
        if component == "slot":
            keys = SLOT_KEYS.get(self.setup.optimizer.algorithm.kind, {})
            key = keys.get(name.rpartition("/")[2])
            return key and f"{handle}.optimizer.state[{tensor}][{key!r}]"
        return tensor if component == "weight" else f"{tensor}.grad"

    def value(self, handle: str, name: str) -> str | None:
        if not (tensor := self.held(handle, name)):
            return None
        if component_of(name) != "accumulator":
            return self._copied(tensor)
        is_scaled = self.setup.optimizer.loss_scale
        return None if is_scaled else f"0 if {tensor} is None else {self._copied(tensor)}"

    def in_snapshot(self, variable: str, path: list[str]) -> str:
        return self._copied(super().in_snapshot(variable, path))

    def count(self, handle: str, name: str) -> str | None:
        tensor = component_of(name) == "slot" and self.tensor(f"{handle}.model", owner_of(name))
        return f"len({handle}.optimizer.state.get({tensor}, {{}}))" if tensor else None

    def call_inputs(self, model: str, x: str) -> str | None:
        is_cast = self.setup.model.precision == "bfloat16" and not self.setup.model.embedding
        tensor = x if self._needs_no_numpy else f"torch.from_numpy({x})"
        return f"{tensor}.bfloat16()" if is_cast else tensor

    def call_infer(self, run: str, x: str) -> str:
        return self.call_predict(f"{run}.model", x)

    def call_predict(self, model: str, x: str) -> str:
        predicting = f"output = {model}.eval()(inputs({model}, {x})).float().numpy()"
        return lines(block("with torch.no_grad()", predicting), "output")

    def call_layer_of(self, model: str, name: str) -> str | None:
        spec, layer = self.setup.model, self.setup.model.layer(name)
        is_bare = layer and not (layer.wrappers or layer.catalogued or layer.kind == "conv")
        if not (name == "head" or (layer and is_bare and not layer.options.get("activation"))):
            return None
        index = [node for node, _ in graph(spec)].index(name)
        return f"{model}[{index}]" if spec.style == "sequential" else f"{model}.{name}"

    def call_tied(self, layer: str) -> str | None:
        sharing = f"other.weight, other.bias = {layer}.weight, {layer}.bias"
        is_only_tie = len(self.setup.model.wiring) == 2
        return lines("other = nn.Linear(4, 4)", sharing, "other") if is_only_tie else None

    def call_net(self, blocks: str, wiring: str) -> str | None:
        layers = ", ".join(f"{name}={name}" for name in re.findall(r"'(\w+)'", blocks))
        return f"nn.Sequential(OrderedDict({layers}))" if self.is_chain(blocks, wiring) else None

    def call_assign_all(self, model: str, part: str, seed: int) -> str | None:
        if part != model or not self.is_stock:
            return None
        seeds = [seed_of(name, seed) for name in self.names("weight")]
        seeding = block(
            f"for weight, seed in zip({model}.parameters(), {seeds})",
            f"weight.data.copy_(torch.tensor({uniform('seed', range_of(''), 'weight.shape')}))",
        )
        return "" if not self.exact else seeding if self._only_parameters else None

    def call_new_value(self, name: str, old: str, seed: int) -> str:
        return lines(f"drawn = {self.drawn(name, seed)}", f"torch.tensor(drawn).to({old}.dtype)")

    def call_checkpoint(self, run: str) -> str | None:
        parts = [f"{name!r}: {run}.{name}.state_dict()" for name in self.parts()]
        steps = [f"'steps': {run}.steps"] if self.counts_steps else []
        return f"{{{', '.join([*steps, *parts])}}}" if self.is_stock else None

    def call_restore(self, run: str, saved: str) -> str | None:
        # The route `assign` has loaded the model by itself, and passes the rest as `saved`.
        parts, variable = (
            self.parts()[saved == "saved" :],
            saved if saved.isidentifier() else "saved",
        )
        source = lines(
            f"{variable} = {saved}",
            self.counts_steps and f"{run}.steps = {variable}['steps']",
            *(f"{run}.{name}.load_state_dict({variable}[{name!r}])" for name in parts),
        )
        return source if self.is_stock else None
