"""The built-in targets that the settings ask for."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from weightproof import environments, targets
from weightproof.adapters import registry
from weightproof.adapters.adapter import Adapter
from weightproof.changes.subject import Change
from weightproof.environments.bases import Base
from weightproof.environments.pins import project
from weightproof.errors import BadInput, unknown
from weightproof.gate.settings import Settings
from weightproof.known import baseline
from weightproof.program.operations import Program
from weightproof.results import files
from weightproof.search.engine import Request
from weightproof.targets import users
from weightproof.targets.runner import absence
from weightproof.workers.environment import Environment

COMMIT_PROGRAMS, BASE_PROGRAMS = 20, 60


def names(settings: Settings) -> list[str]:
    """Without building any environment."""
    offered = [registry.adapter(name) for name in settings.targets or registry.names()]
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
    adapter = registry.adapter(name)
    is_elsewhere = settings.pins or settings.python
    if not (settings.targets or is_elsewhere) and absence(adapter, Environment()):
        return frozenset()
    contract = adapter.contract(defaultdict(lambda: "999"))
    has = {"replicas": contract.has_replicas, "layouts": contract.layouts, "base": settings.base}
    has |= {"rules": contract.published}
    return contract.vocabulary | contract.sweep_words | {word for word in has if has[word]}


def requests(settings: Settings) -> list[Request]:
    references = users.references(settings.layers, settings.optimizers)
    if references and not settings.targets:
        raise BadInput(f"{references[0]} needs --target, such as --target torch or keras-jax.")
    if not settings.no_baseline:
        _vet(settings.baseline)
    if settings.base and references:
        raise BadInput(f"{references[0]} cannot be combined with --base.")
    if settings.base:
        return [_against_the_base(registry.adapter(name), settings) for name in names(settings)]
    return targets.requests(
        settings.targets,
        lambda name: environments.resolve(settings.pins, settings.python, name),
        settings.vocabulary,
        # One catalogued layer can take minutes to trace, which the quick default cannot afford.
        catalogue=bool(settings.budget or settings.programs),
        references=references,
    )


def programs(settings: Settings) -> int:
    """On each target, when neither a budget nor a number is set."""
    return BASE_PROGRAMS if settings.base else COMMIT_PROGRAMS


def _against_the_base(adapter: Adapter, settings: Settings) -> Request:
    where = settings.pins, settings.python, adapter.name
    environment = environments.resolve(*where)
    absent = absence(adapter, environment)
    base = environment if absent else Base.named(settings.base).environment(*where)
    return Request(
        adapter.name,
        partial(Change, adapter, base, environment, settings.vocabulary),
        required=bool(settings.targets),
        divisible=False,
        absent=absent,
        weight=adapter.slowness,
        has_base=True,
    )


def _vet(folder: Path) -> None:
    """The search passes over a stored finding that it cannot run, so a slip has to stop it here."""
    offered = registry.names()
    for known in baseline.load(folder):
        witness, source = known.witness, f"Finding {known.id} in {folder}"
        if witness.subject != "target":
            continue
        if witness.target in offered:
            files.validate(witness.program, Program, f"{source} has a bad program")
        # Another name may be an adapter that is not installed here. The id tells that from a slip.
        elif meant := [name for name in offered if witness.symptom.id_on(name) == known.id]:
            raise BadInput(f"{source}: {unknown('target', witness.target, meant)}")
