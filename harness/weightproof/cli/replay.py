"""`weightproof replay`"""

import sys
from contextlib import closing
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from weightproof import environments
from weightproof.adapters import registry
from weightproof.errors import BadInput
from weightproof.jobs.subject import JobSubject
from weightproof.known.baseline import witness_at
from weightproof.report import terminal
from weightproof.report.wording import printable
from weightproof.results.records import Witness
from weightproof.search.replay import replay
from weightproof.search.subject import Subject
from weightproof.targets.target import Target
from weightproof.upgrades.subject import open_for


@click.command("replay")
@click.argument("witness")
@click.option("--target", metavar="T", help="Replay on this target, not the witness's own.")
@click.option("--job", metavar="FILE.py:NAME", help="The job that the witness is about.")
@click.option("--with", "pins", metavar="PIN", multiple=True, help="Run on this release.")
@click.option("--python", metavar="PATH", help="Run in this interpreter.")
@click.option("--from", "writer", metavar="PIN", multiple=True, help="An upgrade's old release.")
def command(witness: str, **flags: Any) -> None:
    """Run a witness again. WITNESS is a file, or the id of a finding that weightproof ships.

    Exit status: 1 it reproduces, 0 it does not, 2 bad input, 3 it could not be run.
    """
    stored = witness_at(witness)
    console = Console(highlight=False, soft_wrap=True)
    with closing(_subject(stored, **flags)) as subject:
        result = replay(subject, stored, witness)
        versions = ", ".join(f"{name} {v}" for name, v in subject.start().versions.items())
        where = f"{subject.name} ({versions})"
        for other in result.others:
            summary = subject.explain(result.program, other).summary
            console.print(Text(printable(f"Also {other.oracle}: {summary}"), "dim"))
        if result.failure is None:
            console.print(Text(printable(f"PASS  It does not reproduce on {where}."), "green"))
            return
        explanation = subject.explain(result.program, result.failure)
    console.print(terminal.explained(explanation, f"FAIL {result.failure.oracle}", [("on", where)]))
    sys.exit(1)


def _subject(
    witness: Witness,
    target: str | None,
    job: str | None,
    pins: tuple[str, ...],
    python: str | None,
    writer: tuple[str, ...],
) -> Subject[Any]:
    if writer and witness.subject != "upgrade":
        raise BadInput("--from is for the witness of an upgrade, and this one is not.")
    if witness.subject == "job":
        # A witness is data: only code that the user names is ever run.
        if target or not job:
            raise BadInput(f"This witness is about the job {witness.target!r}. Give --job only.")
        return JobSubject(job, environments.resolve(pins, python, None))
    if job:
        raise BadInput(f"This witness is about the target {witness.target!r}, not about a job.")
    adapter = registry.adapter(target or witness.target)
    environment = environments.resolve(pins, python, adapter.name)
    if witness.subject == "upgrade":
        return open_for(witness, target, environment, writer)
    return Target(adapter, environment)
