"""A checkpoint as one environment wrote it, and loading that in another."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from weightproof.program.history import Event, History
from weightproof.program.operations import Program
from weightproof.program.plan import plan
from weightproof.targets.render import processes
from weightproof.targets.runner import Runner


@dataclass(frozen=True)
class SavingRun:
    program: Program
    files: Mapping[str, bytes]
    """By path within the program's folder."""
    history: History
    """Of the whole program, with the writer reading its own files."""


def record(writer: Runner, program: Program) -> SavingRun:
    saving, loading = processes(writer.adapter, plan(program, writer.contract))
    with writer.worker.folder() as folder:
        events = writer.run_process(saving, str(folder))
        paths = sorted(filter(Path.is_file, folder.rglob("*")))
        named = {path.relative_to(folder).as_posix(): path for path in paths}
        files = {name: p.read_bytes() for name, p in named.items() if name.startswith("saved_")}
        if not events[-1].error:
            events += writer.run_process(loading, str(folder))
    return SavingRun(program, files, History(tuple(events)))


def resume(reader: Runner, recording: SavingRun) -> History:
    """The writer's events up to the save, and from there on the reader's."""
    saving, loading = processes(reader.adapter, plan(recording.program, reader.contract))
    with reader.worker.folder() as folder:
        for name, content in recording.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        events = reader.run_process(loading, str(folder))
    return History((*recording.history.events[: len(saving)], *events))


def around_load(history: History) -> tuple[Event, Event] | None:
    """The save and the load, if the run got that far. The load may have failed."""
    loaded = next((event for event in history.events if event.step.source), None)
    return (history.events[loaded.step.number - 1], loaded) if loaded else None
