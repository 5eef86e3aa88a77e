"""`weightproof bug-report`"""

from typing import Any

import click

from weightproof.cli import options
from weightproof.errors import unknown
from weightproof.gate.settings import load
from weightproof.report import bug_report
from weightproof.results import folder


@click.command("bug-report")
@click.argument("id")
@options.named("out")
def command(id: str, **flags: Any) -> None:
    """Print a finding of the last run as Markdown for an issue tracker. Nothing is sent anywhere.

    ID is the finding's id, or the name of a known bug.
    """
    outcome = folder.load(load(flags).out)
    findings = sorted(outcome.results.findings, key=lambda finding: finding.reproduced)
    by_name = {dict(f.details).get("known bug", f.id): f for f in findings}
    by_name |= {finding.id: finding for finding in findings}
    if id not in by_name:
        raise unknown("finding", id, list(by_name))
    click.echo(bug_report.render(outcome, by_name[id]).encode(), nl=False)
