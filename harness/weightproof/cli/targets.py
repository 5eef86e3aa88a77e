"""`weightproof targets`"""

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from weightproof.models import registry


@click.command("targets")
def command() -> None:
    """List the targets, and which of them are installed. No framework is imported."""
    table = Table("target", "installed", "how to get it", box=None, pad_edge=False)
    for adapter in map(registry.platform, registry.names()):
        if adapter.absent_package():
            table.add_row(adapter.name, Text("no", "yellow"), Text(adapter.install))
        else:
            table.add_row(adapter.name, Text("yes", "green"))
    Console(highlight=False).print(table)
