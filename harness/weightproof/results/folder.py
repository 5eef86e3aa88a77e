"""The output folder: `results.json`, and a witness and a script for each finding."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from weightproof.errors import BadInput
from weightproof.results import files
from weightproof.results.records import Results, Witness


@dataclass(frozen=True)
class Evidence:
    witness: Witness
    script: str

    @property
    def has_script(self) -> bool:
        """A finding that did not reproduce has only a remark in its file."""
        return not self.script.startswith('"""No script: ')


@dataclass(frozen=True)
class Outcome:
    """Results, with the evidence for each finding by its id."""

    results: Results
    evidence: Mapping[str, Evidence] = field(default_factory=dict)

    def revised(self, **fields: Any) -> "Outcome":
        """A copy with other values in these fields of its results."""
        return replace(self, results=self.results.model_copy(update=fields))

    def doubted(self, *errors: str) -> "Outcome":
        return self.revised(errors=(*self.results.errors, *errors))

    def noting(self, *notices: str) -> "Outcome":
        return self.revised(notices=tuple(dict.fromkeys((*self.results.notices, *notices))))


def store(outcome: Outcome, folder: Path) -> None:
    """`results.json` goes last, so that it never names a file that is not there."""
    for id, evidence in outcome.evidence.items():
        files.write(folder / "findings" / f"{id}.json", evidence.witness)
        files.write_text(folder / "findings" / f"{id}.py", evidence.script)
    for finding in (finding for finding in outcome.results.findings if finding.diff):
        files.write_text(folder / "findings" / f"{finding.id}.diff", finding.diff)
    files.write(folder / "results.json", outcome.results)


def load(folder: Path) -> Outcome:
    """What `store` wrote. A finding whose files are damaged stays, without its evidence."""
    results = load_results(folder)
    evidence, notices = {}, []
    for finding in results.findings:
        try:
            evidence[finding.id] = load_evidence(folder, finding.id)
        except BadInput as error:
            notices.append(f"Finding {finding.id} has lost its witness or script. {error}")
    return Outcome(results, evidence).noting(*notices)


def load_results(folder: Path) -> Results:
    return files.read(folder / "results.json", Results)


def load_witness(folder: Path, id: str) -> Witness:
    """Found by id, so that a path in somebody's results cannot lead out of their folder."""
    return files.read(folder / "findings" / f"{id}.json", Witness)


def load_evidence(folder: Path, id: str) -> Evidence:
    witness = load_witness(folder, id)
    script = folder / "findings" / f"{id}.py"
    try:
        return Evidence(witness, script.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise BadInput(f"Cannot read {script}: {error.strerror}.") from error
