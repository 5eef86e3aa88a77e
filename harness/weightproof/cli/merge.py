"""`weightproof merge`"""

import sys
from pathlib import Path
from typing import Any

import click

from weightproof.cli import options
from weightproof.gate import output, shards
from weightproof.gate.run import Gate
from weightproof.gate.settings import load


@click.command("merge")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=Path)
@click.option(
    "--target",
    "targets",
    metavar="NAME",
    multiple=True,
    help="A target that must be among the shards. Without it, one that never started goes unseen.",
)
@options.named("history", "out")
def command(folders: tuple[Path, ...], **flags: Any) -> None:
    """Fold the results of several shards into one report.

    A finding that several of them made is listed once. A missing or damaged shard makes the run
    inconclusive.
    """
    settings = load(flags | {"no_baseline": True})  # The shards have applied theirs.
    gate = Gate(settings)
    with output.claim(settings.out):
        outcome = gate.conclude(gate.in_history(shards.merge(folders, settings.targets)))
    options.show(outcome.results, settings.out)
    sys.exit(outcome.results.exit_status)
