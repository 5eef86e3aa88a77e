"""Shrinking a failing program in few executions, since each can cost seconds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Generic

from weightproof.errors import HarnessFault
from weightproof.search.subject import Examination, Failure, P, Subject

PASSES = 2
"""An edit that failed can work once others have been made, so each gets a second chance."""


@dataclass(frozen=True)
class Reduction(Generic[P]):
    program: P
    failure: Failure
    examination: Examination
    neighbour: P | None = None
    """A program one edit away from `program` that passes."""
    unsubstituted: Failure | None = None
    """The failure when nothing more could be removed, if substitutions followed."""
    executions: int = 0


def reduce(
    subject: Subject[P], start: Reduction[P], enough: Callable[[Failure], bool] = lambda _: False
) -> Reduction[P]:
    """Take the first edit that still fails in the same way, until none does or it is `enough`."""
    best, alike = start, subject.same_failure
    seen: dict[str, Examination | None] = {}

    def examine(program: P) -> Examination | None:
        key = program.model_dump_json()
        if key not in seen:
            try:
                seen[key] = subject.reexamine(program, start.failure)
            except HarnessFault:
                seen[key] = None
        return seen[key]

    def has_new_cause(failure: Failure, examination: Examination) -> bool:
        """An edit that brings in another bug would make this one look like its consequence."""
        old = best.examination.failures
        causes = takewhile(lambda other: other is not failure, examination.failures)
        return not all(any(alike(known, cause) for known in old) for cause in causes)

    def improve(tried: set[str]) -> bool:
        nonlocal best
        for edit in subject.simpler(best.program, best.failure):
            if enough(best.failure):
                return False
            if edit.label in tried or not (examination := examine(edit.program)):
                continue
            same = next((f for f in examination.failures if alike(start.failure, f)), None)
            if same and not has_new_cause(same, examination):
                before = best.unsubstituted or (best.failure if edit.substitutes else None)
                best = Reduction(edit.program, same, examination, unsubstituted=before)
                return True
            tried.add(edit.label)
            if not examination.failures and any(examination.checks.values()):
                best = replace(best, neighbour=edit.program)
        return False

    for _ in range(PASSES):
        tried: set[str] = set()
        while improve(tried):
            pass
    return replace(best, executions=len(seen))
