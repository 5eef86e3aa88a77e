"""What an adapter is. `docs/adapters.md` shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from weightproof.adapters.platform import Platform
from weightproof.adapters.public import PublicApi
from weightproof.adapters.source import Code, block, call, lines
from weightproof.adapters.users import UserClass
from weightproof.program import operations as ops
from weightproof.program.contract import Contract, Route, UsageEntry
from weightproof.program.plan import Checkpoint, Setup, Step


class Adapter(Platform, ABC):
    """Writes each operation as source, which both workers and standalone scripts run.

    For every operation in its contract it has a method of that name, which takes the operation and
    its `Step`. `train` leaves the loss in `loss`; `predict` and `swap_ema` leave any predictions in
    `output`; `set_weights` with `keep` leaves the caller's arrays in `arrays`.

    The runtime module defines `state(handle)`, `infer(handle, x)` and `versions()`, and where it
    needs them `reset()`, `missing()` and `catalogue()`.
    """

    chatter: tuple[str, ...] = ()
    """Parts of warnings that the framework gives on every program, and that warn of no loss."""
    public_api: ClassVar[type[PublicApi] | None] = None
    """How short scripts say in public API what the runtime does. Without it, scripts are long."""
    handle: ClassVar[str] = "model"
    """The variable that holds what is being trained."""
    reads_replicas: ClassVar[bool] = False
    """The runtime has `replicas(handle)`: the state, with any value that another rank disputes."""
    closing: ClassVar[str] = ""
    """The source that a process ends with, such as waiting for a save in the background."""
    quick_sweep: int = 0
    """How many programs of the sweep the commit profile has time for."""
    imports: Mapping[str, str] = {}
    """By kind, the source that defines each of the user's own classes."""
    optimizer_keywords: tuple[str, ...] = ()
    """The keywords that programs may pass to an optimizer's constructor."""
    routes_unfair_to_optimizers: tuple[str, ...] = ()
    """The routes that the framework does not ask a user's own optimizer to support."""

    @abstractmethod
    def contract(self, versions: Mapping[str, str]) -> Contract: ...

    @abstractmethod
    def definitions(self, setup: Setup) -> str:
        """The function `build(seed)`, which returns a new handle, and any that steps call."""

    def ranks(self, setup: Setup) -> int:
        """How many processes run each step together, or 0 if the worker runs it by itself.

        A runtime that has such processes defines `in_pool` for workers and `on_ranks` for scripts.
        """
        return 0

    def user_layer(self, found: UserClass) -> str:
        """Source that makes it callable by its kind, like one of the framework's own."""
        return found.imported()

    def user_optimizer(self, found: UserClass) -> str:
        return found.imported()

    def render(self, step: Step) -> str:
        source: str = getattr(self, step.op.op)(step.op, step)
        return source

    def build(self, op: ops.Build, step: Step) -> str:
        return self.fresh(step)

    def fresh(self, step: Step) -> str:
        """Each new model has other weights, so that one that loads nothing is noticed."""
        return f"{self.handle} = build({10000 + step.number})"

    def save(self, op: ops.Save, step: Step) -> str:
        checkpoint = step.after.checkpoints[-1]
        return checkpoint.route.save.format(saved=self.place(checkpoint))

    def load(self, op: ops.Load | ops.Copy, step: Step) -> str:
        assert step.source
        live = isinstance(op, ops.Load) and op.into == "live"
        return lines(
            step.after.previous and not live and f"previous = {self.handle}",
            not (live or step.source.route.makes_model) and self.fresh(step),
            self.restore(step.source, self.place(step.source)),
        )

    def copy(self, op: ops.Copy, step: Step) -> str:
        return self.load(op, step)

    def restore(self, checkpoint: Checkpoint, place: str) -> str:
        route = checkpoint.route
        return (route.load_unbuilt if checkpoint.unbuilt else route.load).format(saved=place)

    def load_damaged(self, op: ops.LoadDamaged, step: Step) -> str:
        assert step.source
        saved, place = step.source.setup, self.place(step.source)
        if op.damage == "truncated":
            place = call("truncated", Code(place))
        else:
            saved = Setup(saved.model.but(head=3 if saved.model.head == 2 else 2), saved.optimizer)
        builds = not step.source.route.makes_model
        attempt = block(
            "def load_damaged()",
            builds and self.definitions(saved),
            builds and self.fresh(step),
            self.restore(step.source, place),
        )
        return lines(attempt, "refused = raises(load_damaged)")

    def usage(self, op: ops.Usage, step: Step) -> str:
        return f"seen = observed({self.call_of_usage(op, step)})"

    def call_of_usage(self, op: ops.Usage, step: Step) -> str:
        given = self.makers(step.before) | {"folder": Code("folder")}
        return call(f"usage_{op.name}", *(given[name] for name in self.usages[op.name].parameters))

    @cached_property
    def usages(self) -> Mapping[str, UsageEntry]:
        return self.library.usages()

    def makers(self, setup: Setup) -> dict[str, Code]:
        """What a usage can be given, by the name of its parameter."""
        return {}

    def overwrite_arrays(self, op: ops.OverwriteArrays, step: Step) -> str:
        return block("for array in arrays", "array[...] = 7")

    def thaw(self, op: ops.Thaw, step: Step) -> str:
        source: str = getattr(self, "freeze")(op, step)  # noqa: B009  (not every adapter has it)
        return source

    @staticmethod
    def place(checkpoint: Checkpoint) -> str:
        """The expression for a checkpoint's path, or the variable that holds it."""
        route: Route = checkpoint.route
        name = f"saved_{checkpoint.path_of or checkpoint.step}"
        return name if route.medium == "memory" else f'folder + "/{name}{route.suffix}"'
