"""An upgrade as the engine's subject: one environment writes, and another reads."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

from weightproof.errors import BadInput, HarnessFault, Unavailable
from weightproof.program import describe, words
from weightproof.program.contract import Contract
from weightproof.program.history import History
from weightproof.program.operations import Program
from weightproof.results.records import ORACLES, Explanation, TargetResult
from weightproof.search.subject import Edit, Examination, Failure, SubjectInfo
from weightproof.targets import generator, script
from weightproof.targets.failure import Observation
from weightproof.targets.host import is_ours
from weightproof.targets.runner import Runner
from weightproof.targets.subject import FrameworkSubject
from weightproof.upgrades import judge, sides
from weightproof.upgrades import programs as upgrade_programs
from weightproof.upgrades.recording import SavingRun, around_load, record, resume

GOLDEN = " golden"
"""After a target's name, it says that the writer is a folder of recordings."""


@dataclass(frozen=True)
class Crossing(Observation):
    """Its history is the writer's up to the save, and the reader's from there on."""

    recording: SavingRun
    alone: History
    """The reader on its own files."""

    def failure(self, oracle: str) -> Failure:
        events, program = self.history.events[: self.violation.step + 1], self.recording.program
        if (error := events[-1].error) and is_ours(error):
            raise HarnessFault(f"in {describe.sequence(program)}\n{error.traceback}")
        failure = super().failure(oracle)
        # Unlike on a target, a crash in the load and one in a later step are two findings.
        incidental = words.incidental([event.step for event in events], failure.component)
        return replace(failure, features=failure.features | {"upgrade"}, incidental=incidental)


class Reader(FrameworkSubject):
    """Loads recordings and judges what it gets. Where they come from is up to a subclass."""

    kind = "upgrade"
    _unwritten = ""
    """The last error that kept the writer from saving."""

    @abstractmethod
    def recording(self, program: Program) -> SavingRun: ...

    @abstractmethod
    def origin(self) -> tuple[Mapping[str, str], Sequence[str]]:
        """The versions that wrote, and the pins that would give them again."""

    def start(self) -> SubjectInfo:
        written_by, pins = self.origin()
        versions = {f"from {package}": version for package, version in written_by.items()}
        replay = [
            *(word for pin in pins for word in ("--from", pin)),
            *self.runner.environment.flags,
        ]
        oracles = [oracle for oracle in ORACLES if oracle in judge.ORACLES]
        return SubjectInfo({**self.runner.versions, **versions}, oracles, replay)

    def examine(self, program: Program, *, fresh: bool = False) -> Examination:
        if fresh:
            self.runner.worker.refresh()
        recording = self.recording(program)
        if around_load(recording.history) is None:
            if error := recording.history.events[-1].error:
                self._unwritten = error.headline
            return Examination()  # The writer never got as far as a checkpoint.
        crossing = resume(self.runner, recording)
        alone = cache(lambda: record(self.runner, program).history)
        verdicts = judge.judge(crossing, recording.history, alone, self.runner.contract)
        failures: dict[tuple[str, str], Failure] = {}
        for oracle, violation in verdicts:
            if violation:
                seen = Crossing(violation, crossing, recording, alone())
                failures.setdefault((oracle, violation.component), seen.failure(oracle))
        checks = Counter(oracle for oracle, _ in verdicts)
        return Examination(list(failures.values()), checks, crossing.carried_out)

    def annotate(self, result: TargetResult) -> TargetResult:
        gap = f"The writing side could not run some programs: {self._unwritten}"
        gaps = [gap] if self._unwritten else []
        return result.model_copy(update={"not_checked": (*result.not_checked, *gaps)})

    def in_fast_mode(self, program: Program) -> Program:
        """A recording was made in one mode, and stays in it."""
        return program

    in_default_mode = in_fast_mode

    def same_failure(self, original: Failure, other: Failure) -> bool:
        """A witness that shows whose values went where is worth an operation more."""
        less_telling = original.violation.violation.moves and not other.violation.violation.moves
        return super().same_failure(original, other) and not less_telling

    def explain(self, program: Program, failure: Failure) -> Explanation:
        seen: Crossing = failure.violation
        told = super().explain(program, failure)
        versions = self.origin()[0], self.runner.versions
        details = sides.details(versions, seen.recording.history, seen.alone)
        return told.model_copy(update={"details": (*details, *told.details)})

    def script(self, program: Program, failure: Failure, *, verify: bool = False) -> str:
        seen: Crossing = failure.violation
        stored = sides.unpacking(seen.recording, self.origin()[0])
        parts = self.runner.adapter, self.runner.versions, seen.history, seen.violation
        return script.write(*parts, stored=stored)


class Upgrade(Reader):
    def __init__(
        self, writer: Runner, reader: Runner, vocabulary: generator.Vocabulary = "full"
    ) -> None:
        super().__init__(name_of(writer.adapter.name, reader.adapter.name), writer, reader)
        self.writer = writer
        self._vocabulary = vocabulary

    def origin(self) -> tuple[Mapping[str, str], Sequence[str]]:
        return self.writer.versions, self.writer.environment.pins

    def start(self) -> SubjectInfo:
        """Importing takes most of a short run, so both sides do it at once."""
        with ThreadPoolExecutor() as pool:
            pool.submit(self.runner.worker.start)  # If it fails, the second attempt says why.
            self.origin()
        return super().start()

    def programs(self, seed: int) -> Iterator[Program]:
        contract = self.contract(catalogued=self._vocabulary == "full")
        if not contract.routes or "load.into=process" not in contract.words:
            raise Unavailable("There is no kind of file that one side writes and the other reads.")
        return upgrade_programs.programs(contract, self._vocabulary, seed)

    def recording(self, program: Program) -> SavingRun:
        if not upgrade_programs.crosses(program, self.require_support(program)):
            raise BadInput("An upgrade's program has one save, then a load in a new process.")
        return record(self.writer, program)

    def simpler(self, program: Program, failure: Failure) -> Iterator[Edit[Program]]:
        contract = self.contract_for(program)
        for edit in self.edits(program, failure):
            if edit.program != program and upgrade_programs.crosses(edit.program, contract):
                yield edit

    def contract(self, *, catalogued: bool) -> Contract:
        shared = upgrade_programs.shared(self.writer.contract, self.runner.contract)
        return replace(shared, catalogue=super().contract(catalogued=catalogued).catalogue)


def name_of(writer: str, reader: str) -> str:
    return writer if writer == reader else f"{writer} to {reader}"


def sides_of(name: str) -> tuple[str, str]:
    """The targets that wrote and read, from the name of an upgrade or of golden checkpoints."""
    writer, _, reader = name.removesuffix(GOLDEN).partition(" to ")
    return writer, reader or writer
