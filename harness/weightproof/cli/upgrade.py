"""`weightproof upgrade`"""

import sys
from functools import partial
from typing import Any

import click

from weightproof import environments
from weightproof.cli import options
from weightproof.cli.witnesses import upgrade
from weightproof.environments.pins import overridden
from weightproof.errors import BadInput, Unavailable
from weightproof.gate.run import Gate
from weightproof.gate.settings import Settings, load
from weightproof.models import registry
from weightproof.search.engine import Request
from weightproof.upgrades.subject import name_of

PROGRAMS = 40
"""When nothing else is set: every optimizer, and then about as many random programs again."""


@click.command("upgrade")
@click.option("--from", "old", multiple=True, metavar="PIN", help="The release that saves.")
@click.option("--to", "new", multiple=True, metavar="PIN", help="The release that loads.")
@click.option("--to-target", metavar="NAME", help="Load on this target, such as another backend.")
@options.named("target", "vocabulary")
@options.environment
@options.searching
def command(
    old: tuple[str, ...], new: tuple[str, ...], to_target: str | None, **flags: Any
) -> None:
    """Save in one environment, then load and continue in another.

    A side without a pin is the current environment. --with and --python apply to both.
    """
    settings = load(flags)
    if not settings.targets:
        raise BadInput("Name the framework with --target, such as --target keras-torch.")
    if not (old or new or to_target):
        raise BadInput("Say what changes, with --from, --to or --to-target.")
    pairs = [(target, to_target or target) for target in dict.fromkeys(settings.targets)]
    try:
        requests = [_request(*pair, old, new, settings) for pair in pairs]
    except Unavailable as error:
        Gate(settings).give_up(str(error))
        raise
    sys.exit(options.search(requests, settings, PROGRAMS).results.exit_status)


def _request(
    writing: str, reading: str, old: tuple[str, ...], new: tuple[str, ...], settings: Settings
) -> Request:
    before, after = (
        environments.resolve(
            overridden(settings.pins, pins), settings.python, registry.platform(name).name
        )
        for name, pins in ((writing, old), (reading, new))
    )
    open_upgrade = partial(upgrade, writing, reading, before, after, settings.vocabulary)
    # Every thread would start with the same round of all optimizers.
    return Request(name_of(writing, reading), open_upgrade, divisible=False, upgrade=True)
