"""Writing the output folder without harm to an earlier run, or to files that are not ours."""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from weightproof.errors import BadInput
from weightproof.gate.settings import Settings
from weightproof.report import views
from weightproof.results import files, folder
from weightproof.results.folder import Outcome
from weightproof.results.records import Results
from weightproof.search.engine import INTERRUPTED

PREVIOUS = "previous"
PARTIAL = "interrupted"
UNFINISHED = "This run has not finished. It is still going on, or it was interrupted."
_DRAFT = ".weightproof-draft"
_UNDO = ".weightproof-undo"
"""Holds the files that a placeholder has displaced, until the run has results of its own."""


@contextlib.contextmanager
def claim(out: Path) -> Iterator[list[str]]:
    """Lock the folder against other runs, and check that we may write there. Yields notices."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        handle = os.open(out, os.O_RDONLY)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise BadInput(f"Cannot use {out} as the output folder: {error.strerror}.") from error
    try:
        _lock(handle, out)
        if not os.access(out, os.W_OK):
            raise BadInput(f"Cannot use {out} as the output folder: it is not writable.")
        places = (out, out / PREVIOUS, out / PARTIAL)
        notices = [notice for place in places for notice in _set_aside_damage(place)]
        if placeholder := _placeholder_in(out):
            notices += placeholder.notices
        if foreign := [path for place in places for path in _foreign(place)]:
            raise BadInput(
                f"{foreign[0]} is damaged or was not written by weightproof, and would be "
                "overwritten. Move it away, or use --out."
            )
        yield notices
    finally:
        os.close(handle)


def announce(settings: Settings, started: datetime) -> None:
    """Put an inconclusive placeholder where the last verdict is, in case this run is killed."""
    out = settings.out
    if not any(os.path.exists(out / name) for name in _names(None)):
        return
    results = Results(
        started=started,
        seed=settings.seed,
        profile=settings.profile,
        shard=settings.shard,
        errors=(UNFINISHED,),
    )
    # If the disk is full, the run goes on, and says so when it cannot write its results.
    with claim(out) as notices, contextlib.suppress(OSError):
        _replace(Outcome(results).noting(*notices), out)


def withdraw(out: Path, started: datetime) -> None:
    """Undo `announce`, unless the run or another one has written results since."""
    undo = out / _UNDO
    if not undo.is_dir():
        return
    with contextlib.suppress(BadInput), claim(out):
        placeholder = _placeholder_in(out)
        if not placeholder or placeholder.started != started:
            return
        for name in _names(placeholder):
            (out / name).unlink(missing_ok=True)
        _move_run(undo, out)
        for name in (PREVIOUS, PARTIAL):
            if (undo / name).is_dir():
                _move_run(out / name, out)
                _move_run(undo / name, out / name)
                with contextlib.suppress(OSError):
                    (out / name / "findings").rmdir()
                with contextlib.suppress(OSError):
                    (out / name).rmdir()
        shutil.rmtree(undo)


@contextlib.contextmanager
def announced(settings: Settings) -> Iterator[None]:
    """`announce` a run. If its input turns out to be bad, the folder is put back as it was."""
    started = datetime.now(UTC)
    announce(settings, started)
    try:
        yield
    except BadInput:
        withdraw(settings.out, started)
        raise


def publish(outcome: Outcome, out: Path) -> None:
    """Write results and reports into a claimed folder. An earlier run moves to `previous/`."""
    _replace(outcome, out)
    shutil.rmtree(out / _UNDO, ignore_errors=True)


def write_views(outcome: Outcome, out: Path, *, shown_as: Path) -> None:
    for name, view in views.VIEWS.items():
        files.write_text(out / name, view.render(outcome, shown_as))


def _replace(outcome: Outcome, out: Path) -> None:
    """Everything is drafted first and then only renamed, so a full disk changes nothing."""
    draft, undo = out / _DRAFT, out / _UNDO
    for leftover in (draft, undo):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        folder.store(outcome, draft)
        write_views(outcome, draft, shown_as=out)
        (out / "findings").mkdir(exist_ok=True)
        there = _results_in(out)
        if there is None or _placeholder_in(out):
            _move_run(out, undo)
        elif there.started != outcome.results.started:
            # An interrupted run has a place of its own, so that the last finished one is kept.
            name = PARTIAL if INTERRUPTED in there.errors else PREVIOUS
            _move_run(out / name, undo / name)
            _move_run(out, out / name)
        _move_run(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _lock(handle: int, out: Path) -> None:
    """The folder itself is locked, so that a killed run leaves no lock file behind."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise BadInput(f"Another run is writing to {out}. Wait, or use --out.") from error
    except OSError:
        pass  # Network file systems may have no such lock, which is no reason not to run.


def _set_aside_damage(out: Path) -> Iterator[str]:
    """Rename a damaged `results.json` of ours, which would otherwise stop every later run."""
    results = out / "results.json"
    ours = any(view.wrote(out / name) for name, view in views.VIEWS.items())
    if ours and results.is_file() and _results_in(out) is None:
        kept = results.rename(out / f"results.unreadable-{uuid.uuid4().hex[:8]}.json")
        yield f"The earlier {results} could not be read, and was kept as {kept.name}."


def _names(results: Results | None) -> list[str]:
    """The files of a run. `results.json` is last, so that it never names one that is not there."""
    findings = results.findings if results else ()
    evidence = [f"findings/{f.id}.{suffix}" for f in findings for suffix in ("json", "py", "diff")]
    return [*evidence, *views.VIEWS, "results.json"]


def _move_run(source: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for name in _names(_results_in(source)):
        if (source / name).exists():
            (destination / name).parent.mkdir(exist_ok=True)
            (source / name).replace(destination / name)


def _placeholder_in(out: Path) -> Results | None:
    results = _results_in(out)
    return results if results and UNFINISHED in results.errors and not results.targets else None


def _results_in(out: Path) -> Results | None:
    try:
        return folder.load_results(out)
    except BadInput:
        return None


def _foreign(out: Path) -> Iterator[Path]:
    """The files that we would overwrite, although weightproof did not write them."""
    for path in (out, out / "findings"):
        if path.exists() and not path.is_dir():
            yield path
    if (out / "results.json").exists() and _results_in(out) is None:
        yield out / "results.json"
    for name, view in views.VIEWS.items():
        path = out / name
        if path.exists() and not view.wrote(path):
            yield path
