"""`weightproof replay`"""

import sys
from contextlib import closing
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from weightproof.cli import options
from weightproof.cli.witnesses import open_subject
from weightproof.known.baseline import witness_at
from weightproof.report import terminal
from weightproof.report.wording import printable
from weightproof.search.replay import replay


@click.command("replay", cls=options.TakingACommand)
@click.argument("witness", metavar="WITNESS [-- COMMAND...]", required=False)
@click.option("--target", metavar="T", help="Replay on this target, not the witness's own.")
@click.option("--job", metavar="FILE.py:NAME", help="The job that the witness is about.")
@options.named("layer", "optimizer", "model", "scheduler", "ema")
@options.named("resume", "checkpoint", "evaluate", "resume-with")
@options.named("ignore", "allow-write", "tolerance", "base")
@click.option("--with", "pins", metavar="PIN", multiple=True, help="Run on this release.")
@click.option("--python", metavar="PATH", help="Run in this interpreter.")
@click.option("--from", "writer", metavar="PIN", multiple=True, help="An upgrade's old release.")
def command(witness: str | None, words: list[str], **flags: Any) -> None:
    """Run a witness again. WITNESS is a file, or the name or id of a known bug.

    The witness of a command takes that command again, after --.

    Exit status: 1 it reproduces, 0 it does not, 2 bad input, 3 it could not be run.
    """
    if witness is None:
        if not words:
            raise click.UsageError("Missing argument 'WITNESS'.")
        witness, *words = words
    stored = witness_at(witness)
    console = Console(highlight=False, soft_wrap=True)
    with closing(open_subject(stored, words=words, **flags)) as subject:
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
