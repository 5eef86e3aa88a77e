"""From a witness and the flags of `replay` or `bisect` to the subject that can run it."""

from collections.abc import Sequence
from typing import Any

from weightproof import environments
from weightproof.adapters import registry
from weightproof.changes.subject import Change
from weightproof.check.forms import Command
from weightproof.check.program import JobProgram
from weightproof.check.run.arguments import stored_resume
from weightproof.check.subject import JobSubject, Scope
from weightproof.environments.bases import Base
from weightproof.errors import BadInput
from weightproof.results import files
from weightproof.results.records import BEHAVIOUR, Witness
from weightproof.search.subject import Subject
from weightproof.targets import users
from weightproof.targets.runner import Runner
from weightproof.targets.target import Target
from weightproof.upgrades.subject import Upgrade, sides_of


def open_subject(
    witness: Witness,
    target: str | None,
    job: str | None,
    pins: Sequence[str],
    python: str | None,
    writer: Sequence[str],
    layers: Sequence[str] = (),
    optimizers: Sequence[str] = (),
    words: Sequence[str] = (),
    resume: str | None = None,
    checkpoint: str | None = None,
    tolerance: str | None = None,
    ignore: Sequence[str] = (),
    allow_write: Sequence[str] = (),
    evaluate: Sequence[str] = (),
    resume_with: str | None = None,
    base: Sequence[str] = (),
) -> Subject[Any]:
    """Of an upgrade, `target` and `pins` choose the side that loads, and `writer` the other."""
    if writer and witness.subject != "upgrade":
        raise BadInput("--from is for the witness of an upgrade, and this one is not.")
    if (references := users.references(layers, optimizers)) and witness.subject != "target":
        raise BadInput(f"{references[0]} is for the witness of a target, and this one is not.")
    if base and witness.subject != "target":
        raise BadInput("--base is for the witness of a target, and this one is not.")
    if witness.symptom.oracle == BEHAVIOUR and not base:
        raise BadInput("This witness is about a difference from a base. Give --base again.")
    if witness.subject == "job":
        # A witness is data: only code that the user names is ever run.
        if target or bool(job) == bool(words):
            raise BadInput(
                f"This witness is about your own code, {witness.target!r}. "
                "Give --job for a job, or its command again after --, and no --target."
            )
        program = files.validate(witness.program, JobProgram, "The witness has a bad program")
        arguments = stored_resume(program.resume) if resume is None and words else resume or ()
        checked = job or Command(
            words,
            arguments,
            checkpoint or program.checkpoint or None,
            evaluate=evaluate,
            resume_with=resume_with or (),
        )
        scope = Scope(
            crashes=program.crash is not None,
            tolerance=tolerance,
            ignore=tuple(ignore),
            allow_write=tuple(allow_write),
        )
        return JobSubject(checked, environments.resolve(pins, python, None), scope)
    if job or words:
        raise BadInput(f"This witness is about the target {witness.target!r}, not about a job.")
    if witness.subject == "upgrade":
        saving, loading = sides_of(witness.target)
        return Upgrade(_runner(saving, writer, python), _runner(target or loading, pins, python))
    adapter = registry.adapter(target or witness.target)
    environment = environments.resolve(pins, python, adapter.name)
    if base:
        return Change(
            adapter, Base.named(base).environment(pins, python, adapter.name), environment
        )
    return Target(adapter, environment, references=references)


def _runner(target: str, pins: Sequence[str], python: str | None) -> Runner:
    return Runner(registry.adapter(target), environments.resolve(pins, python, target))
