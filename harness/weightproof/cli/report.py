"""`weightproof report`"""

import sys
from dataclasses import replace
from pathlib import Path

import click

from weightproof.cli import options
from weightproof.gate import output
from weightproof.gate.compare import compare
from weightproof.results import folder


@click.command("report")
@click.argument("out", metavar="DIR", type=Path)
@click.option("--against", metavar="DIR", type=Path, help="An earlier run to compare with.")
def command(out: Path, against: Path | None) -> None:
    """Rebuild index.html, junit.xml and summary.md from the results in DIR.

    Nothing is run, and results.json stays as it is. The exit status is the verdict's.
    """
    outcome = folder.load(out)
    if against:
        outcome = replace(outcome, results=compare(outcome.results, [folder.load_results(against)]))
    with output.claim(out):
        output.write_views(outcome, out, shown_as=out)
    options.show(outcome.results, out)
    sys.exit(outcome.results.exit_status)
