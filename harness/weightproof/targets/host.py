"""A worker that has imported one framework, and can repair its known bugs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from typing import Any

from weightproof import environments
from weightproof.adapters.platform import ONE_THREAD, Platform
from weightproof.errors import HarnessFault, NotInstalled, RepairDoesNotApply, Unavailable
from weightproof.known.bugs import SourceEdit
from weightproof.program.history import Error
from weightproof.targets import repairs
from weightproof.workers.environment import Environment
from weightproof.workers.worker import Reply, Snippet, Worker

QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONHASHSEED": "0"}
PYTHON_MISTAKES = {
    "NameError",
    "UnboundLocalError",
    "AttributeError",
    "TypeError",
    "KeyError",
    "IndexError",
}
PYTHON_MISTAKES |= {"StopIteration", "ImportError"}


class Host:
    def __init__(self, platform: Platform, environment: Environment) -> None:
        self.platform, self.environment = platform, environment
        preloads = [f"preload({module!r})" for module in platform.preload]
        prelude = Snippet(
            "\n".join([platform.library.whole(), platform.prelude, *preloads]), "versions()"
        )
        variables = {**ONE_THREAD, **QUIET, **platform.variables}
        self.worker = Worker(environment, prelude, variables, fork=platform.fork)
        # Not `cached_property`, whose one lock in Python 3.11 would make all workers start in turn.
        self._versions, self.source_of = cache(self._start), cache(self._read_source)
        self._patch = repairs.Patch()

    @property
    def versions(self) -> Mapping[str, str]:
        """Of what the worker really imported. Asking starts it."""
        return self._versions()

    def _start(self) -> Mapping[str, str]:
        if reason := absence(self.platform, self.environment):
            raise NotInstalled(reason)
        try:
            versions: dict[str, str] = self.worker.start()
        except Unavailable as error:
            raise Unavailable(f"{self.platform.name} could not be started. {error}") from error
        environments.verify(self.environment, versions)
        return versions

    @contextmanager
    def repaired(self, edits: Sequence[SourceEdit]) -> Iterator[None]:
        """Programs and scripts run on the framework with these edits, and with no others."""
        before, self._patch = self._patch, repairs.patch(edits, self.source_of)
        try:
            yield
        finally:
            self._patch = before

    def try_repair(
        self, edits: Sequence[SourceEdit], beside: Sequence[SourceEdit] = ()
    ) -> dict[str, str]:
        """Its details for a reader. Raises `RepairDoesNotApply` unless it goes with the others."""
        files = {edit.file for edit in edits}
        with self.repaired([*(edit for edit in beside if edit.file in files), *edits]):
            (reply,) = self.worker.run([Snippet(self._repairing())])
            if reply.error:
                raise RepairDoesNotApply(reply.error.headline)
        patch = repairs.patch(edits, self.source_of)
        places = dict.fromkeys(".".join(filter(None, [f.owner, f.name])) for f in patch.functions)
        return {"at fault": ", ".join(places), "repair": patch.diff}

    def _read_source(self, module: str) -> str:
        (reply,) = self.worker.run([Snippet("", f"module_source({module!r})")])
        if reply.error:
            raise RepairDoesNotApply(reply.error.headline)
        return str(reply.value)

    def _repairing(self) -> str:
        return f"use_repairs({[asdict(function) for function in self._patch.functions]!r})"

    def preparation(self, *, quickly: bool) -> str:
        """The source that makes the worker ready for a program or a script."""
        return f"{self._repairing()}\nreset()\ncompile_quickly({quickly})"

    def carry_out(self, snippets: Sequence[Snippet]) -> list[Reply]:
        """The replies to all but the first snippet, which prepares the worker."""
        prepared, *replies = self.worker.run(snippets)
        if prepared.error and prepared.error.type == "ProcessDied":  # before anything of ours ran
            prepared, *replies = self.worker.run(snippets)
        if prepared.error:
            raise HarnessFault(f"The worker could not be reset: {prepared.error.headline}")
        if (error := replies[-1].error) and "No space left on device" in error.message:
            raise Unavailable("The disk for temporary files is full.")
        return replies

    def ask(self, expression: str) -> Any:
        """The value of an expression in the worker, on the stock framework."""
        # The last program may have left a setting behind, such as a 16-bit policy.
        (reply,) = self.worker.run([Snippet("use_repairs([])\nreset()", expression)])
        if reply.error:
            raise HarnessFault(f"{expression} failed:\n{reply.error.traceback}")
        return reply.value


def absence(platform: Platform, environment: Environment) -> str:
    """What to say if the framework is not installed. Nothing else lets a target be skipped."""
    if packages := environment.lacks(platform.packages, platform.variables):
        return f"{packages[0]} is not installed. To install it: {platform.install}"
    with suppress(ModuleNotFoundError):
        if find_spec(platform.runtime):
            return ""
    raise Unavailable(f"The runtime module of {platform.name}, {platform.runtime}, was not found.")


def is_in_repair(error: Error) -> bool:
    return error.file.startswith("<repair") and error.type in PYTHON_MISTAKES


def is_ours(error: Error) -> bool:
    """A mistake of the kind that Python itself reports, in a line that we wrote."""
    ours = error.file.startswith(("<cell", "<read", "<runtime"))
    ours = ours and "pickle" not in error.message  # which is written in C, and so has no frame
    return (ours and error.type in PYTHON_MISTAKES) or error.function == "compiled"
