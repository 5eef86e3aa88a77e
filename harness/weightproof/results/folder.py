"""The output folder: `results.json`, and a witness and a script for each finding."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from weightproof.results import files
from weightproof.results.records import Results, Witness


@dataclass(frozen=True)
class Evidence:
    witness: Witness
    script: str


@dataclass(frozen=True)
class Outcome:
    """Results, with the evidence for each finding by its id."""

    results: Results
    evidence: Mapping[str, Evidence] = field(default_factory=dict)


def store(outcome: Outcome, folder: Path) -> None:
    """`results.json` goes last, so that it never names a file that is not there."""
    for id, evidence in outcome.evidence.items():
        files.write(folder / "findings" / f"{id}.json", evidence.witness)
        files.write_text(folder / "findings" / f"{id}.py", evidence.script)
    files.write(folder / "results.json", outcome.results)
