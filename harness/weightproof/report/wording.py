"""The phrases that every view shares, so that they all say the same."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from weightproof.results import records
from weightproof.results.records import Change, Digest, Explanation, Finding, Results, Status

PROMISES = records.PROMISES | records.OTHER_PROMISES
AFTERMATHS = records.AFTERMATHS
STATUSES: tuple[Status, ...] = get_args(Status)
ROWS = {records.LATER_STEPS: "the steps after the restart"}
"""For the rows of a grid that are not named after a variable."""
VERDICTS = {0: "passed", 1: "failed", 3: "inconclusive"}
MEANINGS = {
    "new": "not accepted yet",
    "regressed": "back after a fix",
    "known": "accepted with a reason",
    "fixed": "its witness passes now",
    "flaky": "did not fail twice",
}

# Control characters, which drive terminals and are illegal in XML; those that reorder or break
# lines unseen; and code points that UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Text from a user or a framework, with whatever would act instead of show spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def clipped(text: str, limit: int) -> str:
    """Both ends of a long text, since a traceback's point is at its end."""
    if len(text) <= limit:
        return text
    start, end = _opening(text, limit // 2), _opening(text[::-1], limit // 2)[::-1]
    return f"{start} [... {len(text) - len(start + end):,} characters ...] {end}"


def shortened(text: str, limit: int) -> str:
    """For a text that can be read whole in another place."""
    return text if len(text) <= limit else f"{_opening(text, limit)} …"


def _opening(text: str, limit: int) -> str:
    """The first characters. It stops after a word, unless that word is very long."""
    return re.sub(r"\s+\S{0,60}$", "", text[: limit + 1])[:limit]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def headline(results: Results) -> str:
    """The verdict's reason in a few words."""
    tally = results.digest.findings
    failing = [
        count(tally[status], noun)
        for status, noun in zip(STATUSES, ("new finding", "regression"), strict=False)
        if tally.get(status)
    ]
    if failing:
        targets = list(dict.fromkeys(finding.target for finding in results.failures))
        where = " and ".join(targets) if len(targets) <= 2 else count(len(targets), "target")
        return f"{' and '.join(failing)} on {where}"
    if results.doubts:
        return "This run is incomplete" if results.digest.checks else "Nothing was checked"
    return "Nothing new"


def extent(results: Results) -> str:
    digest, ran = results.digest, sum(target.programs > 0 for target in results.targets)
    if not ran:
        return "no program ran"
    return (
        f"{count(digest.checks, 'check')} in {count(digest.programs, 'program')} "
        f"on {count(ran, 'target')}"
    )


def program(explanation: Explanation) -> tuple[tuple[str, ...], int | None]:
    """The steps, and which one failed. Some bugs need no operation beyond building the model."""
    if explanation.setup and not explanation.timeline:
        return ("build",), 0
    return explanation.timeline, explanation.failing_step


def last_pass(results: Results) -> tuple[Digest, int] | None:
    """The latest earlier run that passed, and how many runs ago that was."""
    runs = enumerate(reversed(results.earlier), 1)
    return next(((run, ago) for ago, run in runs if run.exit_status == 0), None)


def changes(listed: Iterable[Change]) -> dict[str, list[str]]:
    """Each change of a package in words, with the targets that saw it."""
    targets: dict[str, list[str]] = {}
    for change in listed:
        words = f"{change.package} {change.before or 'absent'} → {change.after or 'absent'}"
        targets.setdefault(words, []).append(change.target)
    return targets


def by_urgency(findings: Iterable[Finding]) -> list[Finding]:
    order = ("regressed", "new", "flaky", "fixed", "known")
    gravity = {aftermath: rank for rank, aftermath in enumerate(map(str, AFTERMATHS))}
    return sorted(
        findings,
        key=lambda f: (
            order.index(f.status),
            f.target,
            f.oracle,
            gravity.get(f.component, 0),
            f.id,
        ),
    )


def alike(findings: Iterable[Finding]) -> list[list[Finding]]:
    """One bug in a library shows on each of its backends, and should be read once."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.summary, finding.status, finding.since), []).append(finding)
    return list(groups.values())


def replay_command(finding: Finding, out: Path) -> str:
    witness = out / "findings" / f"{finding.id}.json"
    path = f"./{witness}" if str(witness).startswith("-") else str(witness)
    try:  # Quoted again, since these flags come from a file and end up in a shell.
        flags = shlex.split(finding.replay)
    except ValueError:
        flags = [finding.replay]
    return shlex.join(["weightproof", "replay", path, *flags])


def accept_command(finding: Finding, out: Path) -> str:
    elsewhere = [] if out == Path("reports/latest") else ["--out", str(out)]
    return shlex.join(["weightproof", "accept", finding.id, *elsewhere, "--reason"]) + ' "..."'
