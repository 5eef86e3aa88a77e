"""`weightproof run`"""

import sys
from typing import Any

import click

from weightproof.cli import options
from weightproof.errors import Unavailable
from weightproof.gate import frameworks
from weightproof.gate.run import Gate
from weightproof.gate.settings import load


@click.command("run")
@options.named("target", "vocabulary", "base")
@options.named("layer", "optimizer", "model", "scheduler", "ema")
@options.environment
@options.searching
def command(**flags: Any) -> None:
    """Search frameworks for bugs in their handling of training state.

    Every option can also be set under [tool.weightproof] in pyproject.toml; flags win.
    """
    settings = load(flags)
    try:
        requests = frameworks.requests(settings)
    except Unavailable as error:
        Gate(settings).give_up(str(error))
        raise
    outcome = options.search(requests, settings, frameworks.programs(settings))
    sys.exit(outcome.results.exit_status)
