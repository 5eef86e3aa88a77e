"""`summary.md`: the verdict in brief, for a CI job's summary page or a pull request."""

import re
from pathlib import Path

from markupsafe import Markup

from weightproof.report import cells, templating, terminal, wording
from weightproof.results.folder import Outcome

FINDINGS_SHOWN = 20
"""GitHub drops a summary that is larger than 1 MiB."""

ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#!$@]|:(?=//)|(?<=www)\.")


def render(outcome: Outcome, out: Path) -> str:
    results = outcome.results
    failures = wording.by_urgency(results.failures)[:FINDINGS_SHOWN]
    template = templating.environment(_inline, autoescape=False).get_template("summary.md")
    return template.render(
        results=results,
        accounts=[
            (f, fenced(wording.clipped(terminal.account(f, out).plain, 5000))) for f in failures
        ],
        oracles=cells.oracles(results),
        matrix=cells.matrix(results),
        shown=FINDINGS_SHOWN,
    )


def _inline(value: object) -> str:
    if isinstance(value, Markup):
        return value
    line = " ".join(wording.printable(wording.clipped(str(value), 500)).split())
    return ACTIVE.sub(r"\\\g<0>", line)


def fenced(text: str, language: str = "text") -> Markup:
    """The fence is longer than any in the text, which therefore cannot end it."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return Markup(f"{fence}{language}\n{wording.printable(text).removesuffix(chr(10))}\n{fence}")
