"""Findings and verdicts for a terminal. `.plain` is the same text without colour."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from weightproof.report import wording
from weightproof.report.wording import printable
from weightproof.results.records import VERIFIED_DIFF, Explanation, Finding, Results, TargetResult

GAPS_SHOWN = 8
REMARK_LENGTH = 600

_LABELS = {"new": "FAIL", "regressed": "REGRESSED"}
_COLOURS = {"new": "red", "regressed": "red", "fixed": "green", "flaky": "yellow", "known": "blue"}
_VERDICT_COLOURS = {0: "green", 1: "red", 3: "yellow"}


def account(finding: Finding, out: Path, *, with_diff: bool = True) -> Text:
    """One finding in full, ending with how to see it again."""
    where = f"{finding.target}, finding {finding.id}"
    closing = [("on", where + (", a documented hazard" if finding.kind == "hazard" else ""))]
    if finding.was and finding.since:
        closing.append((f"{finding.status} since", f"{finding.since:%Y-%m-%d %H:%M %Z}"))
    closing += [("changed", change) for change in wording.changes(finding.changes)]
    closing.append(("accepted", finding.reason))
    if finding.reproduced:
        closing.append(("script", str(out / "findings" / f"{finding.id}.py")))
    if finding.diff:
        closing.append(
            ("apply", f"git apply {shlex.quote(str(out / 'findings' / finding.id))}.diff")
        )
    closing.append(("replay", wording.replay_command(finding, out)))
    label = _LABELS.get(finding.status, finding.status.upper())
    details = tuple(one for one in finding.details if with_diff or one[0] != VERIFIED_DIFF)
    shown = finding.model_copy(update={"details": details})
    return explained(shown, f"{label} {finding.oracle}", closing, _COLOURS[finding.status])


def explained(
    explanation: Explanation,
    title: str,
    closing: Iterable[tuple[str, str]] = (),
    colour: str = "red",
) -> Text:
    """A title with the program beside it, then what went wrong as labelled lines."""
    timeline, step = wording.program(explanation)
    marked = step if explanation.losing_step is None else explanation.losing_step
    text = Text.assemble((printable(title), f"bold {colour}"), "  ")
    text += Text(" > ").join(
        Text(printable(operation), f"bold {colour}" if index == marked else "bold")
        for index, operation in enumerate(timeline)
    )
    before_the_end = step is not None and 0 <= step < len(timeline) - 1
    repeated = any(explanation.summary in value for _, value in explanation.details)
    lines = [
        ("what", "" if repeated else explanation.summary),
        ("at", f"step {step + 1}, {timeline[step]}" if step is not None and before_the_end else ""),
        ("got", explanation.got),
        ("expected", explanation.expected),
        ("setup", explanation.setup),
        *(detail for detail in explanation.details if detail[0] != VERIFIED_DIFF),
        *closing,
    ]
    shown = [
        (printable(label), printable(wording.clipped(value, 4000)).rstrip())
        for label, value in lines
        if value
    ]
    width = max((len(label) for label, _ in shown), default=0) + 2
    for label, value in shown:
        text.append(f"\n  {label:<{width}}", "dim")
        text.append(value.replace("\n", "\n  " + " " * width))
    if diff := dict(explanation.details).get(
        VERIFIED_DIFF
    ):  # Unindented, so that it can be copied.
        text.append(
            "\n  Verified: with this change, a copy of the script no longer fails in this way.\n",
            "dim",
        )
        text.append(printable(diff).removesuffix("\n"))
    return text


def brief(finding: Finding) -> Text:
    summary = printable(" ".join(finding.summary.split()))
    return Text.assemble(
        (f"{finding.status:<9} ", _COLOURS[finding.status]),
        (f"{finding.id}  ", "dim"),
        printable(f"{finding.target}  {finding.oracle}  "),
        summary if len(summary) <= 120 else f"{summary[:117]}...",
    )


def everything(results: Results, out: Path) -> Iterator[RenderableType]:
    """The end of a run, with what matters most last, where the eye is."""
    if any(target.programs for target in results.targets):
        yield _targets(results)
    for target in results.targets:
        yield from _remarks(target, alone=len(results.targets) == 1)
    if others := [
        f for f in wording.by_urgency(results.findings) if f.status in ("fixed", "flaky")
    ]:
        yield Text("\n").join([Text(), *map(brief, others)])
    failures = wording.by_urgency(results.failures)
    for number, finding in enumerate(
        failures, 1
    ):  # One diff may mend several, and follows the last.
        is_repeated = any(later.diff == finding.diff for later in failures[number:])
        yield Text("\n") + account(finding, out, with_diff=not is_repeated)
    yield Text("\n") + verdict(results, out)


def verdict(results: Results, out: Path) -> Text:
    status, tally = results.exit_status, results.digest.findings
    lines = [_labelled("Notice", notice, "dim") for notice in results.notices]
    lines += [
        _labelled("Changed", f"{change} on {', '.join(targets)}", "dim")
        for change, targets in wording.changes(results.changes).items()
    ]
    lines += [_labelled("Inconclusive", doubt, "yellow") for doubt in results.doubts]
    facts = [
        wording.extent(results),
        *(f"{tally[s]} {s}" for s in ("known", "fixed", "flaky") if tally.get(s)),
        *(["canary caught"] if results.canary and results.canary.caught else []),
        f"seed {results.seed}",
        wording.duration(results.seconds),
    ]
    title = f"{wording.VERDICTS[status].upper()}  {printable(wording.headline(results))}"
    lines.append(
        Text.assemble((title, f"bold {_VERDICT_COLOURS[status]}"), f"  ({', '.join(facts)})")
    )
    lines.append(_labelled("Report", str(out / "index.html"), "dim"))
    return Text("\n").join(lines)


def _labelled(label: str, text: str, style: str) -> Text:
    return Text.assemble((f"{label}: ", style), printable(text).rstrip().replace("\n", "\n  "))


def _targets(results: Results) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("target", overflow="fold")
    for title in ("programs", "checks", "failing", "known"):
        table.add_column(title, justify="right")
    table.add_column("not exercised")
    for target in results.targets:
        if target.skipped:
            continue
        findings = [f for f in results.findings if f.target == target.name]
        failing = sum(f.fails for f in findings)
        idle = [oracle for oracle, checks in target.checks.items() if not checks]
        table.add_row(
            Text(printable(target.name)),
            f"{target.programs:,}",
            f"{sum(target.checks.values()):,}",
            Text(str(failing), "bold red" if failing else ""),
            str(sum(f.status == "known" for f in findings)),
            Text(printable(", ".join(idle)) or "-", "yellow" if idle else "dim"),
        )
    return table


def _remarks(target: TargetResult, *, alone: bool) -> Iterator[Text]:
    """With several targets, notes and gaps would bury the verdict; the report has them all."""
    if target.skipped:
        yield _labelled("Skipped", f"{target.name}: {target.skipped}", "dim")
    if alone:
        yield from (_labelled("Compared", line, "dim") for line in target.compared)
        yield from (_remark("Note", note) for note in target.notes)
        gaps = list(target.not_checked[:GAPS_SHOWN])
        if rest := target.not_checked[GAPS_SHOWN:]:
            gaps.append(f"{len(rest)} more, which the report lists.")
        yield from (_remark("Not checked", gap) for gap in gaps)


def _remark(label: str, text: str) -> Text:
    return _labelled(label, wording.clipped(text, REMARK_LENGTH), "dim")
