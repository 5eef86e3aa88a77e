"""From a witness and the flags of `replay` or `bisect` to the subject that can run it."""

from collections.abc import Sequence
from typing import Any

from weightproof import environments
from weightproof.adapters import registry as adapters
from weightproof.check.forms import Command
from weightproof.check.program import JobProgram
from weightproof.check.run.arguments import stored_resume
from weightproof.check.subject import JobSubject, Scope
from weightproof.environments.bases import Base
from weightproof.errors import BadInput
from weightproof.gate import frameworks
from weightproof.gate.settings import Vocabulary
from weightproof.models import registry
from weightproof.models.subject import WholeModels
from weightproof.results import files
from weightproof.results.records import BEHAVIOUR, Witness
from weightproof.search.subject import Subject
from weightproof.targets import users
from weightproof.targets.runner import Runner
from weightproof.targets.target import Target
from weightproof.upgrades.models import UpgradedModels
from weightproof.upgrades.subject import Upgrade, sides_of
from weightproof.workers.environment import Environment


def open_subject(
    witness: Witness,
    target: str | None,
    job: str | None,
    pins: Sequence[str],
    python: str | None,
    writer: Sequence[str],
    words: Sequence[str] = (),
    resume: str | None = None,
    checkpoint: str | None = None,
    tolerance: str | None = None,
    ignore: Sequence[str] = (),
    allow_write: Sequence[str] = (),
    evaluate: Sequence[str] = (),
    resume_with: str | None = None,
    base: Sequence[str] = (),
    **own_code: Sequence[str],
) -> Subject[Any]:
    """Of an upgrade, `target` and `pins` choose the side that loads, and `writer` the other."""
    if writer and witness.subject != "upgrade":
        raise BadInput("--from is for the witness of an upgrade, and this one is not.")
    is_of_a_target = witness.subject in ("target", "model")
    if (references := users.references(own_code)) and not is_of_a_target:
        raise BadInput(f"{references[0]} is for the witness of a target, and this one is not.")
    if base and not is_of_a_target:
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
        sides = (saving, writer), (target or loading, pins)
        old, new = (environments.resolve(chosen, python, name) for name, chosen in sides)
        return upgrade(saving, target or loading, old, new)
    name = target or witness.target
    family = registry.family(name, references)
    if witness.subject == "model" and family is None:
        own = witness.program.get("model")
        raise BadInput(f"This witness is about your own {own}. Give --model FILE.py:{own} again.")
    environment = environments.resolve(pins, python, name)
    if base:
        before = Base.named(base).environment(pins, python, name)
        return frameworks.change(registry.platform(name), before, environment)
    if family:
        return WholeModels(family, environment)
    return Target(adapters.adapter(name), environment, references=references)


def upgrade(
    writing: str, reading: str, old: Environment, new: Environment, vocabulary: Vocabulary = "full"
) -> Subject[Any]:
    families = registry.family(writing), registry.family(reading)
    if families[0] and writing == reading:
        return UpgradedModels(families[0], old, new)
    if any(families):
        raise BadInput(f"{reading} cannot load what {writing} saves.")
    runners = Runner(adapters.adapter(writing), old), Runner(adapters.adapter(reading), new)
    return Upgrade(*runners, vocabulary)
