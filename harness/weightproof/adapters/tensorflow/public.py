"""The runtime of plain TensorFlow in public API, for a model that is one linear layer."""

import re

from weightproof.adapters.public import PublicApi
from weightproof.adapters.source import lines
from weightproof.program.history import OPTIMIZER_COMPONENTS, component_of


class TensorFlowApi(PublicApi):
    @property
    def is_usable(self) -> bool:
        model = self.setup.model
        has_one_call = len(model.wiring) == 1 and not (model.head or self.setup.optimizer.ema)
        is_bare = not any(layer.options or layer.frozen for layer in model.layers)
        return self.is_dense and has_one_call and is_bare

    def in_place_of(self, source: str) -> str | None:
        if re.fullmatch(r"l\d = Dense\(\)", source):
            return ""
        if source == "run.model(x, training=True)":
            return "x @ run.model.kernel + run.model.bias"
        if found := re.fullmatch(r"run\.model\.blocks\['(\w+)'\]", source):
            return "run.model.counts" if found[1] == "counts" else "run.model"
        return super().in_place_of(source)

    def can_show(self, name: str) -> bool:
        return self.value("run", name) is not None

    def value(self, handle: str, name: str) -> str | None:
        if component_of(name) in OPTIMIZER_COMPONENTS and name in self.state:
            index = self.names(*OPTIMIZER_COMPONENTS).index(name)
            return f"{handle}.optimizer.variables[{index}].numpy()"
        attribute = re.sub(r"^weight/(l\d\.)?", "", name)
        return f"{handle}.model.{attribute}.numpy()" if component_of(name) == "weight" else None

    def call_net(self, blocks: str, wiring: str) -> str:
        kernel, bias = "tf.Variable(tf.random.normal((4, 4)))", "tf.Variable(tf.zeros(4))"
        return lines("model = tf.Module()", f"model.kernel, model.bias = {kernel}, {bias}", "model")

    def call_assign_all(self, model: str, arrays: str) -> str | None:
        if not (found := re.fullmatch(r"new_values\(run\.model, (\d+)\)", arrays)):
            return None
        names = [name for name in self.names("weight") if self.exact and "/l" in name]
        drawn = {name.rpartition(".")[2]: self.drawn(name, int(found[1])) for name in names}
        return lines(*(f"{model}.{role}.assign({value})" for role, value in drawn.items()))

    def call_trained(self, model: str) -> str:
        return f"[{model}.kernel, {model}.bias]"

    def call_checkpoint(self, run: str) -> str:
        return f"tf.train.Checkpoint(model={run}.model, optimizer={run}.optimizer)"
