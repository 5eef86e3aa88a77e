"""Golden checkpoints: recordings on disk, so that checking an upgrade needs one environment."""

import base64
import io
import lzma
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from weightproof.errors import BadInput
from weightproof.program.contract import Contract
from weightproof.program.history import Event, History
from weightproof.program.operations import Program
from weightproof.program.plan import plan
from weightproof.results import files
from weightproof.results.records import FORMAT, Record
from weightproof.search.engine import Request
from weightproof.search.subject import Edit, Examination, Failure
from weightproof.targets.runner import Runner
from weightproof.upgrades import programs as upgrade_programs
from weightproof.upgrades.recording import SavingRun, record
from weightproof.upgrades.subject import GOLDEN, Reader
from weightproof.workers import wire

FOLDER = Path("reports/golden")


class Golden(Record):
    """One optimizer's checkpoint, in `<target>/<optimizer>.json`."""

    format: int = FORMAT
    versions: dict[str, str]
    program: Program
    recording: str
    """The framework's files and the state at each step: a wire frame, in xz and Base64."""


def store(writer: Runner, folder: Path) -> Iterator[tuple[str, str]]:
    """Record every optimizer. Yields each one's name, and why it was left out if it was."""
    contract = upgrade_programs.shared(writer.contract, writer.contract)
    for program in upgrade_programs.every_optimizer(replace(contract, catalogue=writer.catalogue)):
        optimizer, recording = program.optimizer, record(writer, program)
        name = "loss_scale" if optimizer.loss_scale else optimizer.algorithm.kind.lower()
        if error := recording.history.events[-1].error:
            yield name, error.headline
            continue
        golden = Golden(
            versions=dict(writer.versions), program=program, recording=_packed(recording)
        )
        files.write(folder / writer.adapter.name / f"{name}.json", golden)
        yield name, ""


def recorded_targets(folder: Path) -> list[str]:
    return sorted({path.parent.name for path in folder.glob("*/*.json")})


def request(reader: Runner, folder: Path, *, required: bool) -> Request:
    subject = GoldenCheckpoints(reader, folder)
    return Request(subject.name, lambda: subject, required, divisible=False, upgrade=True)


class GoldenCheckpoints(Reader):
    def __init__(self, reader: Runner, folder: Path) -> None:
        target = reader.adapter.name
        super().__init__(target + GOLDEN, reader)
        self._stored = {p: files.read(p, Golden) for p in sorted((folder / target).glob("*.json"))}
        if not self._stored:
            raise BadInput(
                f"{folder} has no golden checkpoints of {target}. "
                f"Record them with `weightproof golden --record --target {target}`."
            )

    def origin(self) -> tuple[Mapping[str, str], Sequence[str]]:
        versions = next(iter(self._stored.values())).versions
        package, version = next(iter(versions.items()))
        return versions, [f"{package}=={version.partition('+')[0]}"]

    def programs(self, seed: int) -> Iterator[Program]:
        return (golden.program for golden in self._stored.values())

    def recording(self, program: Program) -> SavingRun:
        for path, golden in self._stored.items():
            if golden.program == program:
                return _unpacked(golden, self.runner.contract, path)
        raise BadInput("No golden checkpoint was recorded for this program.")

    def examine(self, program: Program, *, fresh: bool = False) -> Examination:
        """Averages and accumulators are no algorithm's own, so their fate is one finding."""
        examination = super().examine(program, fresh=fresh)
        own = ("algorithm=", f"{program.optimizer.algorithm.kind}.", "optimizer.slots")
        failures = [
            replace(f, incidental=f.incidental | {w for w in f.features if w.startswith(own)})
            if f.component in ("ema", "accumulator")
            else f
            for f in examination.failures
        ]
        return replace(examination, failures=failures)

    def features(self, program: Program) -> frozenset[str]:
        return frozenset()  # An accepted finding keeps its symptom, which may name no algorithm.

    def simpler(self, program: Program, failure: Failure) -> Iterator[Edit[Program]]:
        return iter(())  # The writer is gone, so there is no other checkpoint to be had.


def _packed(recording: SavingRun) -> str:
    content = {name: np.frombuffer(data, np.uint8) for name, data in recording.files.items()}
    views = [event.views for event in recording.history.events]
    return base64.b64encode(lzma.compress(wire.encode({"files": content, "views": views}))).decode()


def _unpacked(golden: Golden, contract: Contract, source: Path) -> SavingRun:
    try:
        packed = base64.b64decode(golden.recording, validate=True)
        frame = lzma.LZMADecompressor().decompress(packed, files.MAX_BYTES)
        content = wire.decode(io.BytesIO(frame).read)
        steps = plan(golden.program, contract)
        events = tuple(Event(*pair) for pair in zip(steps, content["views"], strict=True))
        saved = {name: data.tobytes() for name, data in content["files"].items()}
    except Exception as error:  # Each of the layers has its own ways of saying "damaged".
        raise BadInput(f"{source} is damaged ({error}). Restore it, or record it again.") from error
    for name in saved:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise BadInput(f"{source} holds a file named {name!r}, which is outside its folder.")
    return SavingRun(golden.program, saved, History(events))
