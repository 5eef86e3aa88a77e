"""The built-in targets that the settings ask for."""

from weightproof import environments, targets
from weightproof.gate.settings import Settings
from weightproof.search.engine import Request
from weightproof.workers.environment import Environment

COMMIT_PROGRAMS = 25
"""Programs on each target when neither a budget nor a number is set."""


def names(settings: Settings) -> list[str]:
    """Without building any environment."""
    return [request.name for request in targets.requests(settings.targets, lambda _: Environment())]


def requests(settings: Settings) -> list[Request]:
    return targets.requests(
        settings.targets,
        lambda name: environments.resolve(settings.pins, settings.python, name),
        settings.vocabulary,
    )
