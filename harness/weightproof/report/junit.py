"""`junit.xml`: a suite for each target, and a case for each property."""

from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from weightproof.report import cells, terminal
from weightproof.report.cells import Cell
from weightproof.report.wording import printable
from weightproof.results.folder import Outcome


def render(outcome: Outcome, out: Path) -> str:
    results, document = outcome.results, JUnitXml("weightproof")
    for target, row in cells.matrix(results):
        suite = TestSuite(printable(target.name))
        for package, version in target.versions.items():
            suite.add_property(printable(package), printable(version))
        shown = [_case(cell, out) for cell in row if cell.state not in ("inconclusive", "not run")]
        suite.add_testcases(
            [*shown, _ran(target.name, target.errors, target.skipped, target.seconds)]
        )
        document.add_testsuite(suite)
    whole = TestSuite("gate")
    whole.add_testcase(_ran("gate", results.errors, "", 0.0))
    document.add_testsuite(whole)
    document.update_statistics()
    del document._elem.attrib["skipped"]  # Jenkins's schema allows it only on a suite.
    xml: bytes = document.tostring()
    return xml.decode() + "\n"


def _case(cell: Cell, out: Path) -> TestCase:
    case = TestCase(printable(cell.oracle or ""), printable(cell.target.name), 0.0)
    if cell.failures:
        failure = Failure(printable("; ".join(finding.summary for finding in cell.failures)))
        failure.text = "\n\n".join(terminal.account(f, out).plain for f in cell.failures)
        case.result = [failure]
    elif cell.reason:
        case.result = [Skipped(printable(cell.reason))]
    return case


def _ran(name: str, errors: tuple[str, ...], skipped: str, seconds: float) -> TestCase:
    """The case that keeps an inconclusive run from looking green."""
    case = TestCase("conclusive", printable(name), seconds)
    if errors:
        case.result = [Error(printable("\n".join(errors)))]
    elif skipped:
        case.result = [Skipped(printable(skipped))]
    return case
