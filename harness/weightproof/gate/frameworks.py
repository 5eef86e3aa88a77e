"""The built-in targets that the settings ask for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from weightproof import environments, targets
from weightproof.adapters.adapter import Adapter
from weightproof.adapters.platform import Platform
from weightproof.changes.models import ChangedModels
from weightproof.changes.subject import Change
from weightproof.environments.bases import Base
from weightproof.environments.pins import project
from weightproof.errors import BadInput, unknown
from weightproof.gate.settings import Settings, Vocabulary
from weightproof.known import baseline
from weightproof.models import registry
from weightproof.models.families import Family
from weightproof.models.generator import Sweep
from weightproof.models.program import ModelProgram
from weightproof.models.subject import WholeModels
from weightproof.program.operations import Program
from weightproof.results import files
from weightproof.search.engine import Request
from weightproof.search.subject import Subject
from weightproof.targets import users
from weightproof.targets.host import absence
from weightproof.workers.environment import Environment

COMMIT_PROGRAMS, BASE_PROGRAMS = 20, 60


def names(settings: Settings) -> list[str]:
    """Without building any environment."""
    offered = [registry.platform(name) for name in settings.targets or registry.names()]
    if settings.base:
        projects = Base.named(settings.base).projects
        changed = [one for one in offered if not projects.isdisjoint(map(project, one.packages))]
        if not changed or (settings.targets and changed != offered):
            others = ", ".join(one.name for one in offered if one not in changed)
            raise BadInput(f"--base has {', '.join(sorted(projects))}, and no package of {others}.")
        offered = changed
    return list(dict.fromkeys(adapter.name for adapter in offered))


def offers(name: str, settings: Settings) -> frozenset[str]:
    """The words that the newest release of a target has, or none if it is neither there nor named.

    No worker is started for this, and no environment built.
    """
    adapter = registry.platform(name)
    is_elsewhere = settings.pins or settings.python
    if not (settings.targets or is_elsewhere) and absence(adapter, Environment()):
        return frozenset()
    if not isinstance(adapter, Adapter) or settings.models or settings.schedulers or settings.emas:
        return frozenset({"whole models", *["base"] * bool(settings.base)})
    contract = adapter.contract(defaultdict(lambda: "999"))
    has = {"replicas": contract.has_replicas, "layouts": contract.layouts, "base": settings.base}
    has |= {"rules": contract.published, "usage": contract.usages}
    return contract.vocabulary | contract.sweep_words | {word for word in has if has[word]}


def requests(settings: Settings) -> list[Request]:
    references = users.references(dict(settings))
    if references and not settings.targets:
        raise BadInput(f"{references[0]} needs --target, such as --target torch or keras-jax.")
    if not settings.no_baseline:
        _vet(settings.baseline)
    if settings.base and references:
        raise BadInput(f"{references[0]} cannot be combined with --base.")
    if settings.base:
        return [_against_the_base(registry.platform(name), settings) for name in names(settings)]
    return [_alone(name, references, settings) for name in names(settings)]


def _alone(name: str, references: Sequence[users.ClassName], settings: Settings) -> Request:
    family, is_named = registry.family(name, references), bool(settings.targets)
    environment = environments.resolve(settings.pins, settings.python, name)
    is_limited = bool(settings.budget or settings.programs)
    if family is None:
        # One catalogued layer can take minutes to trace, which the quick default cannot afford.
        (request,) = targets.requests(
            [name],
            lambda _: environment,
            settings.vocabulary,
            catalogue=is_limited,
            references=references,
        )
        return replace(request, required=is_named, replays_every_bug=is_named or is_limited)
    is_whole = is_named and not is_limited
    return Request(
        name,
        partial(WholeModels, family, environment, Sweep(), whole=is_whole),
        required=is_named,
        divisible=not references,
        absent=absence(family, environment),
        weight=family.slowness,
        replays_every_bug=is_named or is_limited,
        whole_models=True,
        has_one_order=not is_whole,
    )


def programs(settings: Settings) -> int:
    """On each target, when neither a budget nor a number is set."""
    return BASE_PROGRAMS if settings.base else COMMIT_PROGRAMS


def _against_the_base(adapter: Platform, settings: Settings) -> Request:
    where = settings.pins, settings.python, adapter.name
    environment = environments.resolve(*where)
    absent = absence(adapter, environment)
    base = environment if absent else Base.named(settings.base).environment(*where)
    return Request(
        adapter.name,
        partial(change, adapter, base, environment, settings.vocabulary),
        required=bool(settings.targets),
        divisible=False,
        absent=absent,
        weight=adapter.slowness,
        has_base=True,
        whole_models=isinstance(adapter, Family),
    )


def change(
    target: Platform, base: Environment, environment: Environment, vocabulary: Vocabulary = "full"
) -> Subject[Any]:
    if isinstance(target, Family):
        return ChangedModels(target, base, environment)
    assert isinstance(target, Adapter)
    return Change(target, base, environment, vocabulary)


def _vet(folder: Path) -> None:
    """The search passes over a stored finding that it cannot run, so a slip has to stop it here."""
    offered = registry.names()
    for known in baseline.load(folder):
        witness, source = known.witness, f"Finding {known.id} in {folder}"
        if witness.subject not in ("target", "model"):
            continue
        if witness.target in offered:
            kind = ModelProgram if witness.subject == "model" else Program
            files.validate(witness.program, kind, f"{source} has a bad program")
        # Another name may be an adapter that is not installed here. The id tells that from a slip.
        elif meant := [name for name in offered if witness.symptom.id_on(name) == known.id]:
            raise BadInput(f"{source}: {unknown('target', witness.target, meant)}")
