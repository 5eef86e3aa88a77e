"""One finding as Markdown for an issue tracker. It is only ever shown, and sent nowhere."""

import re
from functools import cache

import jinja2
from markupsafe import Markup

from weightproof.report import markdown, templating, wording
from weightproof.results.folder import Outcome
from weightproof.results.records import Finding
from weightproof.results.words import in_plain_words

TITLE_LENGTH = 240
_ACCOUNT = ("lost", "changed by saving", "effect", "cause", "window", "to mend", "not saved")
_ADDRESS = r"https://[\w./#?=&%-]+"


def render(outcome: Outcome, finding: Finding) -> str:
    details, evidence = dict(finding.details), outcome.evidence.get(finding.id)
    target = next((one for one in outcome.results.targets if one.name == finding.target), None)
    versions = target.versions if target else {}
    address = details.get("reported at", "")
    return _template().render(
        finding=finding,
        details=details,
        title=title(finding),
        versions=[f"{package} {version}" for package, version in versions.items()],
        script=evidence.script if evidence and evidence.has_script else "",
        account=[line for line in finding.details if line[0] in _ACCOUNT],
        report=Markup(address) if re.fullmatch(_ADDRESS, address) else address,
        repair=details.get("repair first", "") + details.get("repair", "") or finding.diff,
    )


def title(finding: Finding) -> str:
    """A known bug has one already. Another is named by the function in which it shows."""
    if known := dict(finding.details).get("the bug"):
        return wording.shortened(known.partition(". ")[0].removesuffix("."), TITLE_LENGTH)
    text = in_plain_words(finding.summary)
    return wording.shortened(f"`{finding.call}`: {text}" if finding.call else text, TITLE_LENGTH)


def _prose(value: object) -> str:
    """What stands between backticks stays code, and nothing else acts."""
    if isinstance(value, Markup):
        return value
    parts = re.split(r"`([^`]+)`", " ".join(wording.printable(str(value)).split()))
    return "".join(
        f"`{part}`" if n % 2 else markdown.ACTIVE.sub(r"\\\g<0>", part)
        for n, part in enumerate(parts)
    )


@cache
def _template() -> jinja2.Template:
    templates = templating.environment(_prose, autoescape=False)
    templates.filters |= {"fenced": markdown.fenced, "code": "`{}`".format}
    return templates.get_template("bug.md")
