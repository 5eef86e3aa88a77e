"""A job's checkpoint, kept with its state and continuation, to be resumed after an upgrade."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from weightproof.errors import BadInput, Unavailable, unknown
from weightproof.jobs.judge import Difference, Moment
from weightproof.jobs.life import Cue, Life
from weightproof.jobs.program import Beat
from weightproof.jobs.snapshot import Snapshot, State
from weightproof.jobs.stage import Description, Stage
from weightproof.jobs.twins import Twins, beats_of
from weightproof.results import files
from weightproof.results.records import FORMAT, Record

CONTINUATION = 3
SHARE = 0.01
"""How far from the record a continuation may be, as a share of how far training moved it."""
ROUNDING = 8 * 2.0**-24


class Golden(Record):
    format: int = FORMAT
    versions: dict[str, str]
    seed: int
    position: int
    trace: tuple[Snapshot, ...]
    """The uninterrupted run at the cut, and after each of the next steps."""


def names(job: Description) -> list[str]:
    return (
        sorted(path.parent.name for path in job.golden.glob("*/golden.json")) if job.golden else []
    )


def record(stage: Stage, twins: Twins, job: Description, seed: int) -> Path:
    """Add a golden checkpoint, named by today's versions. One that is there is never replaced."""
    if job.golden is None:
        raise BadInput('The job names no folder to record into. Give it golden="some/folder".')
    packages = [f"{name}-{version}" for name, version in job.versions.items() if name != "python"]
    target = job.golden / "_".join(packages)
    if target.exists():
        raise BadInput(f"{target} exists already. Rename or remove it to record another.")
    cuts = [position for position in twins.shape.cuts if position < twins.shape.steps]
    position = cuts[len(cuts) // 2]
    job.golden.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=job.golden, prefix=".draft-") as scratch:
        draft = Path(scratch, "record").absolute()
        cues = [beat.cue._replace(read=False) for beat in beats_of((None,) * position)]
        run = stage.live(Life([*cues, Cue("save", str(draft / "checkpoint"), False)], seed))
        if run.crash:
            raise Unavailable(f"{run.crash.headline}\n{run.crash.traceback}")
        trace = tuple(twins.control[position : position + CONTINUATION + 1])
        golden = Golden(versions=job.versions, seed=seed, position=position, trace=trace)
        files.write(draft / "golden.json", golden)
        draft.rename(target)
    return target


def read(job: Description, name: str) -> Golden:
    if job.golden is None or name not in names(job):  # So a witness cannot lead to other files.
        raise unknown("golden checkpoint", name, names(job))
    golden = files.read(job.golden / name / "golden.json", Golden)
    if len(golden.trace) < 2 or golden.position < 0 or not 0 <= golden.seed < 2**31:
        raise BadInput(f"{job.golden / name / 'golden.json'} holds no valid continuation.")
    if not (job.golden / name / "checkpoint").is_dir():
        raise BadInput(f"{job.golden / name} has lost its checkpoint folder.")
    return golden


def beats(golden: Golden) -> list[Beat]:
    lineages = [(None,) * (golden.position + n) for n in range(len(golden.trace))]
    steps = [Beat(Cue("step"), lineage, 1, n) for n, lineage in enumerate(lineages[1:])]
    return [Beat(Cue("load"), lineages[0]), *steps]


def copy_checkpoint(job: Description, name: str, folder: Path) -> Path:
    """The job loads a copy, so that nothing it does can damage the record."""
    assert job.golden
    return Path(shutil.copytree(job.golden / name / "checkpoint", folder / "checkpoint"))


def thread(golden: Golden, snapshots: Sequence[Snapshot]) -> list[Moment]:
    """What was loaded must match exactly. What is computed from it may be rounded otherwise."""
    twin = [golden.trace[0]] * golden.position + list(golden.trace)
    moments = [Moment.of(*pair, twin) for pair in zip(beats(golden), snapshots, strict=False)]
    if not moments:
        return []
    loaded_wrong = {d.path for d in moments[0].state() if not _one_sided_setting(d)}
    start = golden.trace[0].state or {}
    return [_forgiving(moment, start, loaded_wrong) for moment in moments]


def _one_sided_setting(difference: Difference) -> bool:
    """Releases add and drop options, such as the keys of an optimizer's groups."""
    _, got, expected = difference
    option = ".param_groups." in difference.path or difference.leaf.role == "other"
    return option and None in (got, expected)


def _forgiving(moment: Moment, start: State, loaded_wrong: set[str]) -> Moment:
    """The moment with every tolerable difference taken back."""
    state, output = dict(moment.got.state or {}), dict(moment.got.output)
    computed = defaultdict(list)
    for difference in moment.state():
        if _one_sided_setting(difference):
            _take_back(state, difference)
        elif difference.path not in loaded_wrong and not moment.beat.interrupts:
            computed[difference.leaf.component].append(difference)
    for group in computed.values():
        # Most elements and not all: Adam turns rounding in a gradient near 0 into a whole step.
        votes = [_is_close(difference, start) for difference in group]
        comparable = [(d, vote) for d, vote in zip(group, votes, strict=True) if vote.size]
        if comparable and np.concatenate(votes).mean() > 0.5:
            for difference, vote in comparable:
                if difference.leaf.layout or vote.all():
                    _take_back(state, difference)
    for difference in moment.outputs():
        if (vote := _is_close(difference, {}, share=SHARE / 10)).size and vote.mean() > 0.5:
            _take_back(output, difference)
    got = replace(moment.got, state=moment.got.state and state, output=output)
    return replace(moment, got=got)


def _is_close(difference: Difference, start: State, share: float = SHARE) -> np.ndarray:
    """For each sampled element. Empty where no rounding can be to blame."""
    path, got, expected = difference
    if not (got and expected) or got.layout != expected.layout:
        return np.empty(0, bool)
    whole = expected.value.lstrip("-").isdigit() and got.value.lstrip("-").isdigit()
    new, old = got.numbers, expected.numbers
    if new.shape != old.shape or "int" in got.layout or (whole and not got.layout):
        return np.empty(0, bool)
    origin = start[path].numbers if path in start else np.zeros(0)
    moved = np.abs(old - origin) if origin.shape == old.shape else np.abs(old)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(new - old) <= share * moved + ROUNDING * np.abs(old))


def _take_back(state: State, difference: Difference) -> None:
    state.pop(difference.path, None)
    if difference.expected:
        state[difference.path] = difference.expected
