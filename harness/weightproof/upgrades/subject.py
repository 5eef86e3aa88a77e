"""An upgrade as the engine's subject: one environment writes, and another reads."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

from weightproof.errors import BadInput, HarnessFault, Unavailable
from weightproof.oracles.violation import Violation
from weightproof.program import describe, words
from weightproof.program.contract import Contract
from weightproof.program.history import History
from weightproof.program.operations import Program
from weightproof.results.records import ORACLES, Explanation
from weightproof.search.subject import Edit, Examination, Failure, Profile, Subject
from weightproof.targets import explain, generator, script, simplify
from weightproof.targets.runner import Runner, is_ours
from weightproof.upgrades import account, crossings, judge
from weightproof.upgrades.recording import Recording, around_load, record, resume

GOLDEN = " golden"
"""After a target's name, it says that the writer is a folder of recordings."""


@dataclass(frozen=True)
class Sighting:
    violation: Violation
    recording: Recording
    crossing: History
    alone: History
    """The reader on its own files."""


class Reader(Subject[Program]):
    """Loads recordings and judges what it gets. Where they come from is up to a subclass."""

    kind = "upgrade"
    program_type = Program

    def __init__(self, name: str, reader: Runner) -> None:
        self.name = name
        self.reader = reader

    @abstractmethod
    def recording(self, program: Program) -> Recording: ...

    @abstractmethod
    def origin(self) -> tuple[Mapping[str, str], Sequence[str]]:
        """The versions that wrote, and the pins that would give them again."""

    def start(self) -> Profile:
        written_by, pins = self.origin()
        versions = {f"from {package}": version for package, version in written_by.items()}
        replay = [
            *(word for pin in pins for word in ("--from", pin)),
            *self.reader.environment.flags,
        ]
        oracles = [oracle for oracle in ORACLES if oracle in judge.ORACLES]
        return Profile({**self.reader.versions, **versions}, oracles, replay)

    def examine(self, program: Program, *, fresh: bool = False) -> Examination:
        if fresh:
            self.reader.worker.refresh()
        recording = self.recording(program)
        if around_load(recording.history) is None:
            return Examination()  # The writer never got as far as a checkpoint.
        crossing = resume(self.reader, recording)
        alone = cache(lambda: record(self.reader, program).history)
        verdicts = judge.judge(crossing, recording.history, alone, self.reader.contract)
        failures: dict[tuple[str, str], Failure] = {}
        for oracle, violation in verdicts:
            if violation:
                sighting = Sighting(violation, recording, crossing, alone())
                failures.setdefault((oracle, violation.component), _failure(oracle, sighting))
        checks = Counter(oracle for oracle, _ in verdicts)
        return Examination(list(failures.values()), checks, crossing.carried_out)

    def same_failure(self, original: Failure, other: Failure) -> bool:
        """A witness that shows whose values went where is worth an operation more."""
        less_telling = original.violation.violation.moves and not other.violation.violation.moves
        return super().same_failure(original, other) and not less_telling

    def explain(self, program: Program, failure: Failure) -> Explanation:
        seen: Sighting = failure.violation
        told = explain.explain(program, seen.crossing, failure.oracle, seen.violation)
        sides = self.origin()[0], self.reader.versions
        details = account.details(sides, seen.recording.history, seen.alone)
        return told.model_copy(update={"details": (*details, *told.details)})

    def script(self, program: Program, failure: Failure, *, verify: bool = False) -> str:
        seen: Sighting = failure.violation
        stored = account.unpacking(seen.recording, self.origin()[0])
        parts = self.reader.adapter, self.reader.versions, seen.crossing, seen.violation
        return script.write(*parts, stored=stored)

    def abort(self) -> None:
        self.reader.worker.abort()

    def close(self) -> None:
        self.reader.worker.close()


class Upgrade(Reader):
    def __init__(
        self, writer: Runner, reader: Runner, vocabulary: generator.Vocabulary = "full"
    ) -> None:
        super().__init__(name_of(writer.adapter.name, reader.adapter.name), reader)
        self.writer = writer
        self._vocabulary = vocabulary

    def origin(self) -> tuple[Mapping[str, str], Sequence[str]]:
        return self.writer.versions, self.writer.environment.pins

    def start(self) -> Profile:
        """Importing takes most of a short run, so both sides do it at once."""
        with ThreadPoolExecutor() as pool:
            pool.submit(self.reader.worker.start)  # If it fails, the second attempt says why.
            self.origin()
        return super().start()

    def programs(self, seed: int) -> Iterator[Program]:
        contract = self._contract(catalogued=self._vocabulary == "full")
        if not contract.routes or "load.into=process" not in contract.words:
            raise Unavailable("There is no kind of file that one side writes and the other reads.")
        return crossings.programs(contract, self._vocabulary, seed)

    def recording(self, program: Program) -> Recording:
        contract = self._contract_for(program)
        if lacking := words.unsupported(program, contract):
            raise BadInput(f"{self.name} cannot run this program: it has no {', '.join(lacking)}.")
        if not crossings.crosses(program, contract):
            raise BadInput("An upgrade's program has one save, then a load in a new process.")
        return record(self.writer, program)

    def simpler(self, program: Program, failure: Failure) -> Iterator[Edit[Program]]:
        seen: Sighting = failure.violation
        failing = seen.crossing.events[seen.violation.step].step.index
        contract = self._contract_for(program)
        for edit in simplify.edits(program, failing, contract):
            if edit.program != program and crossings.crosses(edit.program, contract):
                yield edit

    def abort(self) -> None:
        super().abort()
        self.writer.worker.abort()

    def close(self) -> None:
        super().close()
        self.writer.worker.close()

    def _contract_for(self, program: Program) -> Contract:
        return self._contract(catalogued=any(part.catalogued for part in program.parts))

    def _contract(self, *, catalogued: bool) -> Contract:
        contract = crossings.shared(self.writer.contract, self.reader.contract)
        return replace(contract, catalogue=self.writer.catalogue) if catalogued else contract


def _failure(oracle: str, seen: Sighting) -> Failure:
    events, component = seen.crossing.events[: seen.violation.step + 1], seen.violation.component
    if (error := events[-1].error) and is_ours(error):
        raise HarnessFault(f"in {describe.sequence(seen.recording.program)}\n{error.traceback}")
    steps = [event.step for event in events]
    features = words.features(steps) | {"upgrade"}
    return Failure(oracle, component, features, seen, incidental=words.incidental(steps, component))


def name_of(writer: str, reader: str) -> str:
    return writer if writer == reader else f"{writer} to {reader}"


def sides_of(name: str) -> tuple[str, str]:
    """The targets that wrote and read, from the name of an upgrade or of golden checkpoints."""
    writer, _, reader = name.removesuffix(GOLDEN).partition(" to ")
    return writer, reader or writer
