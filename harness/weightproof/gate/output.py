"""Writing the output folder without harm to an earlier run, or to files that are not ours."""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from weightproof.errors import BadInput
from weightproof.report import views
from weightproof.results import files, folder
from weightproof.results.folder import Outcome
from weightproof.results.records import Results

PREVIOUS = "previous"
_DRAFT = ".weightproof-draft"


@contextlib.contextmanager
def claim(out: Path) -> Iterator[list[str]]:
    """Keep other runs out of a folder, after making sure that we may write there. Gives notices."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        handle = os.open(out, os.O_RDONLY)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise BadInput(f"Cannot use {out} as the output folder: {error.strerror}.") from error
    try:
        _lock(handle, out)
        if not os.access(out, os.W_OK):
            raise BadInput(f"Cannot use {out} as the output folder: it is not writable.")
        notices = [*_set_aside_damage(out), *_set_aside_damage(out / PREVIOUS)]
        if foreign := [*_foreign(out), *_foreign(out / PREVIOUS)]:
            raise BadInput(
                f"{foreign[0]} is damaged or was not written by weightproof, and would be "
                "overwritten. Move it away, or use --out."
            )
        yield notices
    finally:
        os.close(handle)


def publish(outcome: Outcome, out: Path) -> None:
    """Write results and reports into a claimed folder. An earlier run moves to `previous/`.

    Everything is drafted first and then only renamed, so a full disk changes nothing.
    """
    draft = out / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        folder.store(outcome, draft)
        write_views(outcome, draft, shown_as=out)
        (out / "findings").mkdir(exist_ok=True)
        there = _results_in(out)
        if there and there.started != outcome.results.started:
            (out / PREVIOUS / "findings").mkdir(parents=True, exist_ok=True)
            if older := _results_in(out / PREVIOUS):
                _remove(_names(older), out / PREVIOUS)
            _move(_names(there), out, out / PREVIOUS)
        _move(_names(outcome.results), draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_views(outcome: Outcome, out: Path, *, shown_as: Path) -> None:
    for name, view in views.VIEWS.items():
        files.write_text(out / name, view.render(outcome, shown_as))


def _lock(handle: int, out: Path) -> None:
    """A lock on the folder itself leaves no file behind, however we end."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise BadInput(f"Another run is writing to {out}. Wait, or use --out.") from error
    except OSError:
        pass  # Network file systems may have no such lock, which is no reason not to run.


def _set_aside_damage(out: Path) -> Iterator[str]:
    """Unreadable results beside our own report are ours, and must not stop every later night."""
    results = out / "results.json"
    ours = any(view.wrote(out / name) for name, view in views.VIEWS.items())
    if ours and results.is_file() and _results_in(out) is None:
        kept = results.rename(out / f"results.unreadable-{uuid.uuid4().hex[:8]}.json")
        yield f"The earlier {results} could not be read, and was kept as {kept.name}."


def _names(results: Results) -> list[str]:
    """The files of a run. `results.json` is last, so that it never names one that is not there."""
    evidence = [f"findings/{f.id}.{suffix}" for f in results.findings for suffix in ("json", "py")]
    return [*evidence, *views.VIEWS, "results.json"]


def _move(names: list[str], source: Path, destination: Path) -> None:
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            (source / name).replace(destination / name)


def _remove(names: list[str], out: Path) -> None:
    for name in reversed(names):
        (out / name).unlink(missing_ok=True)


def _results_in(out: Path) -> Results | None:
    try:
        return folder.load_results(out)
    except BadInput:
        return None


def _foreign(out: Path) -> Iterator[Path]:
    """What stands where we would write, and is not ours."""
    for path in (out, out / "findings"):
        if path.exists() and not path.is_dir():
            yield path
    if (out / "results.json").exists() and _results_in(out) is None:
        yield out / "results.json"
    for name, view in views.VIEWS.items():
        path = out / name
        if path.exists() and not view.wrote(path):
            yield path
