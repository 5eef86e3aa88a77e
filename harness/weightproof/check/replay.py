"""What the script of a finding calls."""

import contextlib
from collections.abc import Sequence

from weightproof.check.forms import Command
from weightproof.check.program import JobProgram
from weightproof.check.subject import JobSubject, Scope
from weightproof.workers.environment import Environment


def reproduce(
    spec: str | Command,
    program: dict[str, object],
    tolerance: str | None = None,
    ignore: Sequence[str] = (),
    allow_write: Sequence[str] = (),
) -> int:
    """Print what differs, and return the exit status."""
    witness = JobProgram.model_validate(program)
    scope = Scope(
        witness.crash is not None, tolerance, tuple(ignore), allow_write=tuple(allow_write)
    )
    with contextlib.closing(JobSubject(spec, Environment(), scope)) as subject:
        subject.start()
        failures = subject.examine(witness).failures
        for failure in failures:
            print("expected: the same as an uninterrupted run\ngot:")
            for label, text in subject.explain(witness, failure).details:
                print(f"  {label}: {text}")
    return int(bool(failures))
