"""The `weightproof` command. Each subcommand is the function `command` of its own module."""

import importlib
import signal
import traceback
from typing import Any

import click

from weightproof.errors import BadInput, HarnessFault, Unavailable, unknown

# The summaries stand here so that --help imports no subcommand.
COMMANDS = {
    "run": "Search frameworks for bugs in their handling of training state.",
    "replay": "Run a witness again.",
    "check": "Check that your own training code resumes exactly.",
    "upgrade": "Save in one environment, then load and continue in another.",
    "bisect": "Find the release at which a witness changes its verdict.",
    "golden": "Record checkpoints today, and check them after an upgrade.",
    "accept": "Record findings as known, with a reason.",
    "merge": "Fold the results of several shards into one report.",
    "report": "Rebuild a report from its results.",
    "bug-report": "Print a finding as Markdown for an issue tracker.",
    "targets": "List the targets, and which of them are installed.",
    "environments": "List or remove the cached pinned environments.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            raise unknown("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(
            f"{__name__}.{cmd_name.replace('-', '_')}"
        ).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Python's own exit status for an exception is 1, which here means a new finding."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BadInput as error:
            status, message = 2, str(error)
        except (Unavailable, HarnessFault, OSError) as error:
            status, message = 3, str(error)
        except KeyboardInterrupt:
            status, message = 3, "Interrupted."
        except Exception:
            status, message = 3, f"weightproof's own fault:\n{traceback.format_exc()}"
        click.echo(f"Error: {message}", err=True)
        raise click.exceptions.Exit(status)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="weightproof")
def main() -> None:
    """Check that training state survives being set, trained, saved, loaded and reassigned.

    Exit status: 0 nothing new, 1 a new finding, 2 bad usage or input, 3 inconclusive.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
