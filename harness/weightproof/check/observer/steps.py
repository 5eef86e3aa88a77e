"""The steps of this process, as a `Watch` or the hooks in a library announce them."""

import atexit
import contextlib
import json
import os
import socket
import sys
import threading
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, partial
from multiprocessing.util import Finalize
from typing import Any

from weightproof.check.observer import places, startup
from weightproof.check.observer.reader import StateReader
from weightproof.check.observer.tracing import trace_generators
from weightproof.check.recording import Fact, Reading
from weightproof.check.start import UserCall
from weightproof.state import arrays, support, variables
from weightproof.state.discovery import Discovery
from weightproof.state.leaf import State
from weightproof.state.support import FactKind
from weightproof.state.variables import Variable
from weightproof.state.walk import Walk


class Steps:
    """A step is announced twice: when it may be beginning, and when it is certain that it has.

    The state is read the first time. The second time it is sent to the controller, and training
    waits until that has looked at the folder, or has ended the run. The beginning of a step is the
    one point which an uninterrupted run and a restarted one have in common.
    """

    after_import = staticmethod(startup.after_import)

    def __init__(self, readers: Mapping[type, Callable[[Any], Any]]) -> None:
        plan = startup.read_plan()
        self._calls = [UserCall(*call) for call in plan["calls"]]
        self._reader = StateReader(Discovery(plan["ignore"], readers), plan["seed"], plan["reseed"])
        self._familiar = set(plan["familiar"])
        self._unreported: set[str] = set()
        """The familiar paths that the controller does not know yet."""
        self._process = os.getpid()
        self._line: Any = None
        self._finished = False
        self._taken = 0
        self._pending: Reading | None = None
        self._output: State = {}
        self._next_output: State = {}
        self._run: Any = None
        self._variables: list[Variable] = []
        self._earlier_variables = self._variables
        self._called: Mapping[str, Any] = {}
        self._arguments: set[str] = set()
        self._trained: Container[str] = ()
        self._at_save: dict[str, list[str]] = {}
        self._facts: list[tuple[FactKind, Callable[[], Sequence[object]], str, Any]] = []
        self._paths: Mapping[Any, str] = {}
        self._rows: list[str] = []
        self._next_rows: list[str] = []
        self.takes_notes, self.evaluates = plan["takes_notes"], plan["evaluates"]
        self._notes_rows = plan["notes_rows"]
        self.is_open = False
        places.on_write.append(self._note_save)
        if plan["traces_generators"]:
            places.on_read.append(
                cache(partial(trace_generators, self._generators, startup.report))
            )

    def begin(self, run: Any) -> None:
        """A loop says itself that a step begins, and what its state is."""
        self._run = run
        self._read_next()
        self.has_begun()

    def may_begin(
        self, called: Mapping[str, Any] | None = None, arguments: Mapping[str, Any] | None = None
    ) -> None:
        if self._is_active():
            trainer, parts, callbacks = support.calling_trainer()
            self._earlier_variables, self._arguments = self._variables, set(arguments or ())
            self._variables = variables.gather(parts | callbacks, arguments or {})
            self._called = called or {}
            self._read_next().trainer = trainer

    def has_begun(self, trained: Container[str] | None = None) -> None:
        reading, self._pending, self._earlier_variables = self._pending, None, []
        self.is_open = places.has_stepped = True
        if reading is None or not self._is_active():
            return
        self._trained = trained or ()
        for key, leaf in list((reading.state or {}).items()):
            if leaf.variable in self._arguments and leaf.variable not in self._trained:
                path = f"output.batch.{leaf.path}"
                given = leaf._replace(
                    path=path, component="output", kind="position", role="declared"
                )
                self._next_output[path] = given
                del (reading.state or {})[key]
        self._send(reading, last=False)
        self._output, self._rows, self._taken = self._next_output, self._next_rows, self._taken + 1

    def never_began(self) -> None:
        self._pending, self._variables = None, self._earlier_variables

    def has_returned(self, arguments: Mapping[str, Any]) -> None:
        """This is what there is to read if no step follows."""
        self.is_open = False
        self._variables = [
            variable._replace(value=arguments.get(variable.name, variable.value))
            for variable in self._variables
            if variable.name in arguments or variable.name not in self._arguments
        ]

    def output(self, **values: Any) -> None:
        """Add to what the step that is open, or that may be beginning, is compared by."""
        if self._is_active() and (self._pending or self.is_open):
            output = self._next_output if self._pending else self._output
            if self._notes_rows:
                (self._next_rows if self._pending else self._rows).extend(
                    _rows(values.get("batch"))
                )
            for path, leaf in self._reader.read_output(values).items():
                while path in output:  # Gradients are accumulated over several batches.
                    path += "'"
                output[path] = leaf._replace(path=path)

    def note(self, kind: FactKind, about: Callable[[], Sequence[object]], value: str = "") -> None:
        if self._is_active():
            self._facts.append((kind, about, value, places.here()))

    def infer(self, called: Mapping[str, Any], arguments: Mapping[str, Any] | None = None) -> None:
        self.note("called", lambda: list(called.values()))
        self.may_begin(called, arguments)
        self.has_begun(trained=arguments)
        self.is_open = False

    def _generators(self) -> dict[str, str]:
        return self._reader.discovery.of_generators()

    def _note_save(self) -> None:
        if threading.current_thread() is threading.main_thread() and self._is_active():
            for path, value in self._generators().items():
                self._at_save.setdefault(path, []).append(value)

    def _is_active(self) -> bool:
        """The workers of a data loader inherit the hooks, but are no part of the training."""
        return not self._finished and (self._line is None or self._process == os.getpid())

    def _call(self, ahead: int = 0) -> UserCall:
        return self._calls[min(self._taken + ahead, len(self._calls) - 1)]

    def _read_next(self) -> Reading:
        if self._line is None and self._run is None:  # An earlier process may have taken steps.
            self._taken = int(startup.scratch("taken").read_text())
        call = self._call()
        # The batch may be among the arguments, and that is never left out.
        self._pending = self._read(call._replace(read=call.read or bool(self._arguments)))
        self._next_output, self._next_rows = {}, []
        self._reader.prepare(self._call(1))
        return self._pending

    def _read(self, call: UserCall) -> Reading:
        reading = self._reader.read(call, self._walk, _rank()[0])
        if reading.state is not None:
            reading.places = {one.name: one.place for one in self._variables if one.place}
            reading.dormant = [one.name for one in self._variables if one.dormant]
        return reading

    def _walk(self) -> Walk:
        if self._run is not None:
            return self._reader.discovery.of_run(self._run)
        walk = self._reader.discovery.of_variables(self._variables, self._called, self._familiar)
        self._unreported |= set(walk.paths.values()) - self._familiar
        self._familiar |= self._unreported
        self._paths = {**walk.paths, **walk.names}
        return walk

    def _send(self, reading: Reading, *, last: bool) -> None:
        reading.at_save, reading.rows, self._at_save = self._at_save, self._rows, {}
        while self._facts:
            kind, about, value, lines = self._facts.pop(0)
            with contextlib.suppress(AttributeError):  # What it was about may be gone by now.
                paths = [self._paths.get(id(one), "") for one in about()]
                reading.facts.append(Fact(kind, paths, value, lines))
        reading.output, state = self._output, reading.state or {}
        for key, leaf in state.items() if self._trained else ():
            if leaf.variable in self._trained and (leaf.role, leaf.kind) == ("held", "array"):
                state[key] = leaf._replace(role="declared", kind="weight", aliases=())
        message = {"reading": vars(reading), "last": last, "naming": list(self._unreported)}
        self._unreported.clear()
        try:
            if self._line is None:
                self._connect()
            print(json.dumps(message), file=self._line, flush=True)
            self._finished = last or not self._line.readline()
        except OSError:  # The controller has stopped following this process.
            self._finished = True

    def _connect(self) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(startup.scratch("steps")))
        self._line, self._process = connection.makefile("rw"), os.getpid()
        rank, ranks = _rank()
        greeting = {"rank": rank, "ranks": ranks, "process": self._process}
        print(json.dumps(greeting | {"versions": startup.imported_versions()}), file=self._line)
        startup.report_imports()
        atexit.register(self._end)
        Finalize(None, self._end, exitpriority=0)  # A forked rank ends without `atexit`.

    def _end(self) -> None:
        if self._is_active():
            startup.report_imports()
            self._send(self._read(self._call()._replace(read=True, overrides=())), last=True)


@cache
def of_this_process() -> Steps:
    return Steps({})


def _rows(batch: Any) -> list[str]:
    """Those of the first array in it. One that has a gradient is no data, but made from it."""
    if arrays.is_array(batch):
        return arrays.rows(batch) if batch.ndim and not getattr(batch, "requires_grad", 0) else []
    parts = batch.values() if isinstance(batch, Mapping) else batch
    return next(
        filter(None, map(_rows, parts if isinstance(batch, Mapping | list | tuple) else ())), []
    )


def _rank() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
