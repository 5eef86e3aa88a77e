"""The files that show one run to people and to CI systems."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from weightproof.report import html, junit, markdown
from weightproof.results.folder import Outcome


class View(NamedTuple):
    render: Callable[[Outcome, Path], str]
    """Takes the outcome, and the folder that replay commands should name."""
    signature: str
    """Stands near the top of the file, and tells it from somebody else's of the same name."""

    def wrote(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return self.signature.encode() in file.read(1000)


VIEWS = {
    "index.html": View(html.render, '<meta name="generator" content="weightproof">'),
    "junit.xml": View(junit.render, '<testsuites name="weightproof"'),
    "summary.md": View(markdown.render, "<!-- weightproof -->"),
}
