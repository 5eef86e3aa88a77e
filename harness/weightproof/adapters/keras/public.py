"""The runtime of Keras 3 and of tf-keras in public API."""

from weightproof.adapters.public import PublicApi, uniform
from weightproof.adapters.source import block, lines
from weightproof.program.arrays import range_of, seed_of
from weightproof.program.history import OPTIMIZER_COMPONENTS, component_of


class KerasApi(PublicApi):
    def in_place_of(self, source: str) -> str | None:
        if source == "keras.backend.experimental.enable_tf_random_generator()":
            layers = self.setup.model.layers
            return None if any(x.kind == "dropout" or x.random for x in layers) else ""
        draws_nothing = self.exact and self.is_dense and not self.has_load
        is_idle = draws_nothing and source == "keras.utils.set_random_seed(0)"
        return "" if is_idle else super().in_place_of(source)

    def value(self, handle: str, name: str) -> str | None:
        component, optimizer = component_of(name), self.setup.optimizer
        if name == "structure/variables":
            return f"len({handle}.weights)"
        if name == "rate/0":
            return f"{handle}.optimizer.learning_rate.numpy()"
        scaled = optimizer.loss_scale or self.setup.model.precision == "mixed_float16"
        if name == "counter/steps" and optimizer.accumulation == 1 and not scaled:
            return f"{handle}.optimizer.iterations.numpy()"
        if component in OPTIMIZER_COMPONENTS:
            index = self.names(*OPTIMIZER_COMPONENTS).index(name)
            return f"{handle}.optimizer.variables[{index}].numpy()"
        weight = f"{handle}.weights[{self.names(component).index(name)}]"
        return {
            "weight": f"{weight}.numpy()",
            "trainable": f"any(w is {weight} for w in {handle}.trainable_weights)",
            "rng": f'[v.numpy() for v in {handle}.variables if "seed_generator" in v.path]',
        }.get(component)

    def count(self, handle: str, name: str) -> str | None:
        listed = component_of(name) in OPTIMIZER_COMPONENTS
        return f"len({handle}.optimizer.variables)" if listed else None

    def call_state(self, model: str) -> str:
        return f"{model}.get_weights()"

    def call_read(self, variable: str) -> str:
        return f"{variable}.numpy()"

    def call_infer(self, model: str, x: str) -> str:
        return f"keras.ops.convert_to_numpy({model}({x}, training=False))"

    def call_build_optimizer(self, model: str) -> str:
        build = f"{model}.optimizer.build({model}.trainable_variables)"
        return block(f"if not {model}.optimizer.built", build)

    def call_assign_all(self, model: str, variables: str, seed: int) -> str | None:
        if variables != f"{model}.weights":
            return None
        if not self.exact:
            return ""
        layers = [layer.name for layer in self.setup.model.layers if layer.kind == "Normalization"]
        updates = (f"{self.call_layer_of(model, name)}.finalize_state()" for name in layers)
        return lines(self._seeding(variables, seed), *updates)

    def _seeding(self, variables: str, seed: int) -> str:
        names = self.names("weight")
        floats = [name for name in names if "float" in self.state[name].dtype.name]
        if floats == names and len(ranges := set(map(range_of, names))) == 1:
            seeds = [seed_of(name, seed) for name in names]
            assign = f"weight.assign({uniform('seed', ranges.pop(), 'weight.shape')})"
            return block(f"for weight, seed in zip({variables}, {seeds})", assign)
        return lines(
            *(f"{variables}[{names.index(n)}].assign({self.drawn(n, seed)})" for n in floats)
        )

    def call_new_values(self, model: str, variables: str, seed: int) -> str | None:
        names = self.names("weight")
        changes = [(i, n) for i, n in enumerate(names) if "float" in self.state[n].dtype.name]
        whole = variables == f"{model}.weights"
        return self._changed("weights", "model.get_weights()", changes, seed) if whole else None

    def call_new_slots(self, optimizer: str, weights: str, seed: int) -> str:
        names = self.names(*OPTIMIZER_COMPONENTS)
        changes = [(i, name) for i, name in enumerate(names) if self.state[name].ndim]
        return self._changed("slots", f"[v.numpy() for v in {optimizer}.variables]", changes, seed)

    def _changed(self, variable: str, old: str, changes: list[tuple[int, str]], seed: int) -> str:
        new = (f'{variable}[{i}] = {self.drawn(n, seed)}.astype("float32")' for i, n in changes)
        return lines(f"{variable} = {old}", *new, variable)

    def call_layer_of(self, model: str, name: str) -> str | None:
        layer = self.setup.model.layer(name.partition("_")[0])
        if layer is None:
            return None
        # From the outside in: each name, and whether it belongs to a layer inside a `Holder`.
        names = [f"{layer.name}_in_{depth}" for depth in range(len(layer.wrappers), 0, -1)]
        names += [f"{layer.name}_block"] * (layer.catalogued or layer.kind == "conv") + [layer.name]
        held = [
            False,
            *(w not in ("sequential", "functional") for w in layer.wrappers[::-1]),
            False,
        ]
        path = zip(names[: names.index(name) + 1], held, strict=False)
        return model + "".join(".inner()" if inner else f".get_layer({n!r})" for n, inner in path)

    def call_inner_part(self, parameter: str, choice: int) -> str:
        if parameter == "equation":
            return '"ab,bc->ac"'
        layer = (
            "LSTMCell(2, seed=7" if parameter == "cell" else ("Dense(2", "GRU(2, seed=7")[choice]
        )
        return f"keras.layers.{layer}, name='inner')"

    def call_functional(self, layer: str, name: str) -> str:
        model = f"keras.Model(inputs, wrapped(inputs), name={name!r})"
        return lines(f"wrapped = {layer}", "inputs = keras.Input((4,))", model)

    def call_reshaped(
        self, layer: str, shape: tuple[int, ...], inputs: int = 1, mix: bool = False
    ) -> str:
        name = layer.rpartition("name=")[2].strip("')")
        h = "keras.layers.Flatten()(h)"
        h = f"keras.layers.Dense(4, name='{name}_mix')({h})" if mix else h
        return lines(
            "inputs = keras.Input((4,))",
            f"h = keras.layers.Reshape({shape})(inputs)",
            f"h = {layer}({', '.join(['h'] * inputs)})",
            f"keras.Model(inputs, {h}, name='{name}_block')",
        )


class TfKerasApi(KerasApi):
    def value(self, handle: str, name: str) -> str | None:
        attributes = {"scale/value": "loss_scale", "scale/good_steps": "dynamic_counter"}
        if name in attributes:
            return f"{handle}.optimizer.{attributes[name]}.numpy()"
        return None if component_of(name) == "rng" else super().value(handle, name)

    def call_infer(self, model: str, x: str) -> str:
        return f"{model}({x}, training=False).numpy()"

    def call_build_optimizer(self, model: str) -> str:
        return f"{model}.optimizer.build({model}.trainable_variables)"
