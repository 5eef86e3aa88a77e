"""`index.html`: one file that needs no network and no other file."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import resources
from pathlib import Path

import jinja2
from markupsafe import Markup

from weightproof.report import (
    bug_report,
    cards,
    cells,
    charts,
    layouts,
    markup,
    pictures,
    routes,
    templating,
    wording,
)
from weightproof.results.folder import Outcome
from weightproof.results.records import Results

DETAIL_ALLOWANCE = 6 << 20
"""Once the findings take this many characters, the rest go without picture and inline script."""
SCRIPTS = ("findings.js", "sharing.js", "scrolling.js")


def render(outcome: Outcome, out: Path) -> str:
    results, script = outcome.results, "".join(map(_asset, SCRIPTS))
    return (
        _templates()
        .get_template("index.html")
        .render(
            results=results,
            runs=[*results.earlier, results.digest],
            oracles=cells.oracles(results),
            matrix=cells.matrix(results),
            cards=list(_cards(outcome, out)),
            survival=routes.tables(results),
            layouts=layouts.tables(results),
            everywhere=_common_gaps(results),
            style=Markup(_asset("page.css") + _asset("findings.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _cards(outcome: Outcome, out: Path) -> Iterator[Markup]:
    template, size = _templates().get_template("finding.html"), 0
    for index, finding in enumerate(wording.by_urgency(outcome.results.findings)):
        card = template.render(
            finding=finding,
            evidence=outcome.evidence.get(finding.id),
            started=outcome.results.started,
            hiding=cards.hiding(outcome, finding),
            bug_report=bug_report.render(outcome, finding) if size < DETAIL_ALLOWANCE else "",
            out=out,
            opened=index == 0 and finding.fails,
            in_full=size < DETAIL_ALLOWANCE,
        )
        size += len(card)
        yield Markup(card)


def _common_gaps(results: Results) -> list[str]:
    gaps = [target.not_checked for target in results.targets if target.programs]
    return [gap for gap in gaps[0] if all(gap in other for other in gaps)] if gaps[1:] else []


@cache
def _templates() -> jinja2.Environment:
    templates = templating.environment(_printable, autoescape=True)
    templates.globals |= {"charts": charts, "pictures": pictures, "card": cards, "cells": cells}
    templates.globals |= {"link_to": markup.link_to, "filtering": markup.filtering}
    templates.filters |= {"prose": markup.prose, "diff": markup.diff}
    return templates


def _printable(value: object) -> object:
    return wording.printable(value) if type(value) is str else value


def _asset(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")
