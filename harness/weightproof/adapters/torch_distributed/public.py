"""The runtime of torch.distributed in public API."""

import sys
from collections.abc import Mapping

from weightproof.adapters.source import Code, block, call, graph, lines
from weightproof.adapters.torch.public import TorchApi

STYLES = "ColwiseParallel(output_layouts=Replicate())", "RowwiseParallel(input_layouts=Replicate())"
EXTRAS = {
    "scalar": "torch.rand(())",
    "integer": "torch.randint(99, (16,))",
    "boolean": "torch.rand(16) < 0.5",
    "double": "torch.rand(3, dtype=torch.float64)",
    "empty": "torch.zeros(0, 2)",
}


class DistributedApi(TorchApi):
    @property
    def _ranks(self) -> int:
        return self.setup.model.ranks

    @property
    def _has_only_model_and_optimizer(self) -> bool:
        return len(self.parts()) == 2 and not self.counts_steps

    def variables(self, of_adapter: Mapping[str, str]) -> Mapping[str, str]:
        return {**of_adapter, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}

    def framed(self, definitions: str, steps: str, assertion: str) -> str:
        """Forks draw the same first weights. The state of the first rank is what counts."""
        if self._ranks == 1:
            joining = (
                'dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)'
            )
            return lines(definitions, joining, steps, assertion)
        joining = (
            'dist.init_process_group("gloo", f"file://{folder}/ranks", rank=rank, world_size=%d)'
        )
        main = block(
            "def main(rank, folder)",
            joining % self._ranks,
            steps.replace("folder = tempfile.mkdtemp()\n", ""),
            assertion and block("if rank == 0", assertion),
        )
        starting = f'main, [tempfile.mkdtemp()], {self._ranks}, start_method="fork"'
        return lines(definitions, main, f"torch.multiprocessing.start_processes({starting})")

    def in_place_of(self, source: str) -> str | None:
        parts = self.setup.model.batch_parts
        is_idle = source.startswith("run.shards = ") or (
            self.is_dense and source.startswith("torch.manual_seed(")
        )
        if is_idle:
            return ""
        if parts > 1 and self.exact:
            return super().in_place_of(source)
        if source.startswith("x, y, share = "):
            part = "rank" if parts == self._ranks else f"rank * {parts} // {self._ranks}"
            return "" if parts == 1 else f"x, y = x[{part}::{parts}], y[{part}::{parts}]"
        plain = {"loss * share": "loss", "mean_over_ranks(loss * share)": "loss"}
        if not self.counts_steps:
            plain["dict(parts_of(run), steps=run.steps)"] = self.call_parts_of("run")
        return plain.get(source) or super().in_place_of(source)

    def held(self, handle: str, name: str) -> str | None:
        layout, tensor = self.setup.model.layout, super().held(handle, name)
        is_sharded = layout in ("fsdp", "hsdp") and self.is_dense and not self.setup.model.extras
        if tensor and is_sharded and self.state[name].ndim:
            return f"{tensor}.full_tensor()"
        return tensor if layout == "data" else None

    def count(self, handle: str, name: str) -> str | None:
        return None if self.setup.model.layout == "zero" else super().count(handle, name)

    def call_lay_out(self, model: str, layout: str) -> str | None:
        spec = self.setup.model
        if layout in ("data", "zero"):
            return ""
        if not all(self.call_layer_of(model, layer.name) for layer in spec.layers):
            return None
        names = [name for name, _ in graph(spec)]
        dense = [layer.name for layer in spec.layers if layer.kind == "dense"]
        linears = [self.call_layer_of(model, name) for name in names if name in (*dense, "head")]
        mesh = f'init_device_mesh("cpu", ({self._ranks},))'
        if layout in ("hsdp", "fsdp_tp"):
            mesh = f'init_device_mesh("cpu", {spec.grid}, mesh_dim_names=("rows", "columns"))'
        rows, columns = ("mesh['rows']", "mesh['columns']") if layout == "fsdp_tp" else ["mesh"] * 2
        splits = (
            f"parallelize_module({linear}, {columns}, {STYLES[index % 2]})"
            for index, linear in enumerate(linears if "tp" in layout else ())
        )
        shards = layout != "tp" and f"fsdp.fully_shard({model}, mesh={rows})"
        return lines(f"mesh = {mesh}", *splits, shards)

    def call_add_buffers(self, model: str, kinds: list[str], seed: int) -> str | None:
        added = (f"{model}.register_buffer('{kind}_buffer', {EXTRAS[kind]})" for kind in kinds)
        return None if self.exact else lines(*added)

    def call_finish(self) -> str | None:
        return None if any(c.route.name == "async" for c in self.setup.checkpoints) else ""

    def call_checkpoint(self, run: str) -> str | None:
        return None if self.setup.model.layout == "zero" else super().call_checkpoint(run)

    def call_on_first_rank(self, function: str, *arguments: str) -> str | None:
        called = call(function, *arguments)
        if self._ranks == 1:
            return f"({function})()" if function.startswith("lambda") else called
        is_collective = "(run" in called or function.startswith("lambda")
        return None if is_collective else lines(block("if rank == 0", called), "dist.barrier()")

    def call_read_on_first_rank(self, path: str) -> str | None:
        reading = f"torch.load({path})" + (" if rank == 0 else {}" if self._ranks > 1 else "")
        return reading if self._has_only_model_and_optimizer else None

    def call_canonical(self, run: str, **options: bool) -> str | None:
        source = lines(
            _made(options),
            f"weights, slots = get_state_dict({run}.wrapped, {run}.optimizer{_passed(options)})",
            "{'model': weights, 'optimizer': slots}",
        )
        return source if self._has_only_model_and_optimizer else None

    def call_set_canonical(self, run: str, saved: str, **options: bool) -> str | None:
        weights, slots = "saved['model']", "saved['optimizer']"
        if options.get("broadcast_from_rank0") or saved.startswith("saved_"):
            weights, slots = "dict(saved.get('model', {}))", "saved.get('optimizer', {})"
        given = f"model_state_dict={weights}, optim_state_dict={slots}{_passed(options)}"
        setting = f"set_state_dict({run}.wrapped, {run}.optimizer, {given})"
        source = lines(f"saved = {saved}", _made(options), setting)
        return source if self._has_only_model_and_optimizer else None

    def call_load_in_place(self, run: str, path: str, **options: bool) -> str:
        return lines(
            f"saved = {call('canonical', run, **options)}",
            f"dcp.load(saved, checkpoint_id={path})",
            call("set_canonical", run, Code("saved"), **options),
        )

    def call_parts_of(self, run: str) -> str:
        return f"{{{', '.join(f'{name!r}: {run}.{name}' for name in self.parts())}}}"

    def call_load_objects(self, run: str, path: str) -> str | None:
        return None if self.counts_steps else f"dcp.load(parts_of({run}), checkpoint_id={path})"


def _made(options: Mapping[str, bool]) -> str:
    return f"options = {call('StateDictOptions', **options)}" if options else ""


def _passed(options: Mapping[str, bool]) -> str:
    return ", options=options" if options else ""
