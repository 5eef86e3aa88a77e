"""Running a stored witness again."""

from dataclasses import dataclass
from typing import Generic

from weightproof.errors import Unavailable
from weightproof.results import files
from weightproof.results.records import Witness
from weightproof.search.subject import Failure, P, Subject


@dataclass(frozen=True)
class Replay(Generic[P]):
    program: P
    failure: Failure | None
    """The witness's own failure, if it is still there."""
    others: list[Failure]


def replay(subject: Subject[P], witness: Witness, source: str = "The witness") -> Replay[P]:
    """Raises `Unavailable` if the program does not get far enough to tell."""
    program = files.validate(witness.program, subject.program_type, f"{source} has a bad program")
    subject.start()
    examination = subject.examine(program)
    symptoms = {(s.oracle, s.component) for s in witness.symptoms}
    # Another release or backend may crash in another place, or lose something else first.
    alike = [f for f in examination.failures if f.oracle == witness.symptom.oracle]
    exact = [f for f in examination.failures if (f.oracle, f.component) in symptoms]
    failure = next(iter(exact or [f for f in alike if f.oracle in ("no-crash", "resume")]), None)
    if failure is None and (examination.forgone or not any(examination.checks.values())):
        causes = [subject.explain(program, other).summary for other in examination.failures]
        raise Unavailable(f"The program did not run to its end here. {' '.join(causes)}".strip())
    return Replay(program, failure, [f for f in examination.failures if f is not failure])
