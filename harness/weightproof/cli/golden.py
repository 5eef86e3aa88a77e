"""`weightproof golden`"""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from weightproof import environments
from weightproof.adapters import registry
from weightproof.cli import options
from weightproof.errors import BadInput, NotInstalled, Unavailable
from weightproof.gate.settings import Settings, load
from weightproof.targets.runner import Runner
from weightproof.upgrades import golden


@click.command("golden")
@click.option("--record", is_flag=True, help="Write new checkpoints in place of the old ones.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=golden.FOLDER,
    metavar="DIR",
    help=f"Where they are kept. Default: {golden.FOLDER}.",
)
@options.named("target", "baseline", "no-baseline", "out")
@options.environment
def command(record: bool, folder: Path, **flags: Any) -> None:
    """Check that the recorded checkpoint of every optimizer still loads as it was saved."""
    settings = load(flags)
    if record:
        _record(settings, folder)
        return
    names = settings.targets or golden.recorded_targets(folder)
    if not names:
        raise BadInput(f"{folder} has no golden checkpoints. Record them with --record.")
    required = bool(settings.targets)
    requests = [golden.request(_runner(n, settings), folder, required=required) for n in names]
    whole = settings.model_copy(update={"budget": None, "programs": None, "history": None})
    sys.exit(options.search(requests, whole).results.exit_status)


def _runner(target: str, settings: Settings) -> Runner:
    adapter = registry.adapter(target)
    return Runner(adapter, environments.resolve(settings.pins, settings.python, target))


def _record(settings: Settings, folder: Path) -> None:
    recorded = 0
    for target in settings.targets or [name for name in registry.names() if name != "reference"]:
        runner = _runner(target, settings)
        with closing(runner.worker):
            try:
                outcomes = dict(golden.store(runner, folder))
            except NotInstalled as error:
                if settings.targets:
                    raise
                click.echo(f"{target}: skipped. {error}")
                continue
        names = [name for name, trouble in outcomes.items() if not trouble]
        recorded += len(names)
        click.echo(f"{target}: recorded {', '.join(names) or 'nothing'}")
        for name in outcomes.keys() - names:
            click.echo(f"{target}: left out {name}, which fails by itself: {outcomes[name]}")
    if not recorded:
        raise Unavailable("No checkpoint was recorded.")
