"""`weightproof accept`"""

from typing import Any

import click

from weightproof.cli import options
from weightproof.errors import BadInput
from weightproof.gate.accept import accepted
from weightproof.gate.settings import load
from weightproof.known import baseline
from weightproof.report.wording import printable


@click.command("accept")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", required=True, help="Why it should not fail the gate.")
@click.option("--out", metavar="DIR", help="The run that found it. Default: reports/latest.")
@options.named("baseline")
def command(ids: tuple[str, ...], reason: str, **flags: Any) -> None:
    """Record findings as known, with a reason. Commit the files that this writes.

    Accepting a fixed finding records the fix, so that its return is a regression.
    """
    settings = load(flags)
    for known in accepted(ids, reason, settings.out):
        try:
            path = baseline.save(known, settings.baseline)
        except (FileExistsError, NotADirectoryError) as error:
            raise BadInput(f"The baseline {settings.baseline} is not a folder.") from error
        status = "fixed" if known.fixed else "known"
        click.echo(printable(f"{known.id} is now {status}, in {path}: {known.summary}"))
