"""Stored findings: one JSON file each, named by id."""

from pathlib import Path

from pydantic import AwareDatetime

from weightproof.results import files
from weightproof.results.records import FORMAT, Id, Kind, Record, Witness

SHIPPED = Path(__file__).with_name("findings")


class Known(Record):
    format: int = FORMAT
    id: Id
    kind: Kind = "defect"
    summary: str
    reason: str
    """The promise that is broken, and why the finding does not fail the gate."""
    accepted: AwareDatetime | None = None
    fixed: bool = False
    """It was accepted as mended, so that its return is a regression."""
    witness: Witness


def load(*folders: Path) -> list[Known]:
    """The findings in these folders. Of two with one id, the later folder's counts."""
    # macOS leaves a hidden file beside each one that it copies.
    paths = [path for folder in folders for path in sorted(folder.glob("[!.]*.[jJ][sS][oO][nN]"))]
    return list({known.id: known for known in (files.read(p, Known) for p in paths)}.values())


def witness_at(name: str) -> Witness:
    """The witness in a file of either kind, or that of the shipped finding with this id."""
    path = Path(name)
    if not path.exists() and (shipped := SHIPPED / f"{path.name}.json").exists():
        path = shipped
    is_known = "witness" in files.read_data(path, "witness")
    return files.read(path, Known).witness if is_known else files.read(path, Witness)


def save(known: Known, folder: Path) -> Path:
    path = folder / f"{known.id}.json"
    files.write(path, known)
    return path
