import re
import shlex
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from weightproof.cli.options import show
from weightproof.report import cells, charts, html, junit, markdown, pictures, terminal, wording
from weightproof.results.records import (
    Change,
    CodeCoverage,
    Curves,
    Finding,
    Grid,
    HeatMap,
    Permutation,
    Resharding,
    Results,
    Survival,
    TargetResult,
)

OUT = Path("reports/latest")
MARKUP = (
    "</script></pre><img src=x onerror=alert(1)>\"'&amp; ]]> {{ 7*7 }} [red]x[/] \x1b[2J\x00\u202e"
    "\n```\n# title\n| a | b |\n![x](x.png) *y* `z` $(touch gotcha) \udc80"
)


def elements(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, *dict(attributes)))
    parser.feed(page)
    return found


@pytest.fixture
def saying(finding, outcome):
    """A run with this text wherever text can come from a user or a framework."""

    def make(text):
        change = Change(target=text, package=text, before=text, after=text)
        target = TargetResult(
            name=text,
            versions={text: text},
            programs=1,
            operations={text: 1},
            checks={text: 1},
            errors=[text],
            notes=[text],
            not_checked=[text],
            survival=[Survival(route=text, component=text, promised=True, kept=1, lost=1)],
            grid=Grid(cuts=[0], rows={text: ["differs"]}),
        )
        shown = [
            HeatMap(name=text, got=[[1]], expected=[[2]]),
            Permutation(expected=[text, "b"], got=["b", text]),
            Curves(name=text, steps=[text], series={text: [1], "b": [2]}),
        ]
        texts = dict.fromkeys(("target", "oracle", "summary", "setup", "got", "expected"), text)
        texts |= {"reason": text, "replay": text, "timeline": [text], "route": text}
        texts |= {"differences": [text], "details": [(text, text), ("repair", text)]}
        texts["details"] += [(label, text) for label in ("to mend", "hidden by", "reported at")]
        findings = [finding(n, picture=p, changes=[change], **texts) for n, p in enumerate(shown)]
        run = {"targets": [target], "errors": [text], "notices": [text], "changes": [change]}
        run["left_out"] = [text]
        earlier = [outcome().results.digest]
        return outcome(
            *findings, script=text, profile=text, earlier=earlier, unseen=findings, **run
        )

    return make


def test_text_stays_text_in_html(saying):
    page = html.render(saying(MARKUP), OUT)
    assert elements(page) == elements(html.render(saying("two\n`lines`"), OUT))
    assert "{{ 7*7 }}" in page
    assert not re.search("[\x00\x1b\u202e]", page)


def test_text_stays_text_in_markdown(saying):
    def rendered(text):
        source = markdown.render(saying(text), OUT)
        return elements(MarkdownIt("commonmark").enable("table").render(source))

    assert rendered(MARKUP) == rendered("plain")
    assert ("table",) in rendered(MARKUP)


def test_text_stays_text_in_xml(saying):
    root = ElementTree.fromstring(junit.render(saying(MARKUP), OUT))
    assert "<img src=x onerror=alert(1)>" in root.find(".//failure").text
    assert root.find(".//img") is None


def test_text_stays_text_in_the_terminal(saying, capsys):
    show(saying(MARKUP).results, OUT)
    printed = capsys.readouterr().out
    assert "[red]x[/] \\x1b[2J\\x00\\u202e" in printed
    assert "\x1b[2J" not in printed


def test_a_command_to_copy_is_one_command_whatever_the_results_hold(finding):
    command = wording.replay_command(finding(replay="--with 'keras<3'; $(id)"), Path("my runs"))
    assert command == (
        "weightproof replay 'my runs/findings/00000001.json' --with 'keras<3;' '$(id)'"
    )
    assert shlex.split(command)[2] == "my runs/findings/00000001.json"


def test_the_account_of_a_finding(finding):
    it = finding(
        summary="ema.n_averaged is 0, was 5",
        replay="",
        details=[("first difference", "at load: ema.n_averaged is 0, was 5"), ("warning", "a\nb")],
    )
    assert terminal.account(it, OUT).plain.splitlines() == [
        "FAIL resume  train(2) > save > load",
        "  first difference  at load: ema.n_averaged is 0, was 5",
        "  warning           a",
        "                    b",
        "  on                torch, finding 00000001",
        "  script            reports/latest/findings/00000001.py",
        "  replay            weightproof replay reports/latest/findings/00000001.json",
    ]


def test_passed_not_exercised_and_not_supported_are_three_things(finding, outcome):
    results = outcome(finding(), finding(2, target="tensorflow", status="known")).results
    assert [[cell.state for cell in row] for _, row in cells.matrix(results)] == [
        ["not exercised", "failed", "passed"],
        ["not supported", "known", "passed"],
    ]


@pytest.mark.parametrize(
    ("statuses", "fields", "failures", "errors"),
    [
        (["known", "fixed", "flaky"], {}, 0, 0),
        (["regressed"], {}, 1, 0),
        ([], {"errors": ["Shard 2/2 is missing."]}, 0, 1),
        ([], {"targets": [TargetResult(name="torch", errors=["It did not start."])]}, 0, 1),
    ],
)
def test_junit_is_green_only_if_the_gate_is(finding, outcome, statuses, fields, failures, errors):
    run = outcome(*(finding(n, status=s) for n, s in enumerate(statuses)), **fields)
    root = ElementTree.fromstring(junit.render(run, OUT))
    assert (int(root.get("failures")), int(root.get("errors"))) == (failures, errors)
    assert (run.results.exit_status == 0) == (failures + errors == 0)


def test_a_large_heat_map_shows_its_worst_element():
    expected = [[0.0] * 40 for _ in range(40)]
    got = [row.copy() for row in expected]
    got[30][35], got[0][0] = 7.0, 0.5
    panels = pictures.panels(HeatMap(name="kernel", got=got, expected=expected))
    assert panels.caption == "2 of 1,600 elements differ. Shown: [26:34, 32:38]."
    assert panels.tiles["Got"][4][3].text == "7"


def test_a_permutation_leads_from_where_a_slot_belongs():
    rows = pictures.positions(Permutation(expected=["a", "b", "c"], got=["a", "c", "b", "d"]))
    assert [row.source for row in rows] == [0, 2, 1, None]


NUMBERS = st.lists(st.none() | st.floats(), max_size=5)


@settings(derandomize=True, deadline=None)
@given(st.lists(NUMBERS, max_size=3), st.lists(NUMBERS, max_size=3))
def test_any_numbers_can_be_drawn(got, expected):
    tiles = pictures.panels(HeatMap(name="", got=got, expected=expected)).tiles
    shades = {tile.shade for rows in tiles.values() for row in rows for tile in row}
    assert all(re.fullmatch("[pnd][0-5]|nan", shade) for shade in shades)
    chart = charts.curves(Curves(name="", steps=[], series=dict(zip("abc", got, strict=False))))
    assert not re.search(r"\b(nan|inf)", chart or "", re.IGNORECASE)


def test_five_hundred_heavy_findings_stay_under_ten_megabytes(finding, outcome):
    tensor = [[row + column / 7 for column in range(8)] for row in range(8)]
    heavy = {
        "picture": HeatMap(name="kernel", got=tensor, expected=tensor[::-1]),
        "details": [("traceback", '  File "<string>", line 1\n' * 200)],
    }
    run = outcome(*(finding(n, **heavy) for n in range(500)), script='print("x")\n' * 2000)
    page = html.render(run, OUT)
    assert len(page.encode()) < 10_000_000
    assert page.count("weightproof replay") == 500
    assert len(markdown.render(run, OUT).encode()) < 1 << 20


def test_the_verdict_tells_a_bug_once_for_all_its_targets_and_what_was_fixed(finding, outcome):
    findings = [
        finding(1, summary="slots are swapped"),
        finding(2, summary="slots are swapped", target="tensorflow"),
        finding(3, summary="mended tonight", status="fixed", was="new"),
        finding(4, summary="mended long ago", status="fixed", was="fixed"),
    ]
    page = html.render(outcome(*findings), Path("out"))
    verdict = page.partition('<section class="verdict')[2].partition("</section>")[0]
    assert verdict.count("slots are swapped") == 1
    assert "tensorflow, torch" in verdict
    assert ("mended tonight" in verdict, "mended long ago" in verdict) == (True, False)


@pytest.mark.parametrize(
    ("found_by", "states"),
    [
        ("slot-order/loading", ["failed", "passed", "not exercised"]),
        ("a check of an earlier release", ["failed", "failed", "failed"]),
    ],
)
def test_each_named_check_has_a_standing_of_its_own(found_by, states):
    named = {"slot-order/loading": 2, "slot-order/layout": 3, "slot-order/setting": 0}
    target = TargetResult(name="t", programs=1, checks={"slot-order": 5}, named_checks=named)
    found = Finding(
        **{"id": "0000aaaa", "target": "t", "oracle": "slot-order", "status": "new"},
        **{"summary": "", "witness": "", "script": "", "details": [("check", found_by)]},
    )
    results = Results(started="2026-01-01T00:00:00Z", targets=[target], findings=[found])
    assert [cells.cell(results, target, name).state for name in named] == states


def test_layouts_show_what_was_loaded_into_what(visit, outcome):
    rows = [
        Resharding(saved="fsdp 4", loaded="data 2", exact=3, lossy=0),
        Resharding(saved="fsdp 4", loaded="tp 2", exact=2, lossy=1),
        Resharding(saved="zero 2", loaded="data 2", exact=1, lossy=0),
    ]
    alone = [Resharding(saved="data 1", loaded="data 1", exact=9, lossy=0)]
    targets = [
        TargetResult(name="torch-distributed", programs=7, resharding=rows),
        TargetResult(name="keras-jax", programs=9, resharding=alone),
    ]
    table = visit(outcome(targets=targets)).locator("#layouts table")
    assert [" ".join(row.split()) for row in table.locator("tr").all_inner_texts()] == [
        "Loaded into →",
        "Saved from ↓ replicated on 2 tensor parallel on 2",
        "FSDP on 4 ✓ 3 ✕ 1 of 3",
        "ZeRO on 2 ✓ 1",
    ]


def test_the_lines_that_ran_are_given_by_file(visit, outcome):
    code = [
        CodeCoverage(file="optim/adam.py", digest="a", lines=300, reached=120),
        CodeCoverage(file="optim/lbfgs.py", digest="b", lines=200, reached=0),
    ]
    page = visit(outcome(targets=[TargetResult(name="torch", programs=7, code=code)]))
    page.get_by_text("120 of 500 lines ran").click()
    assert "optim/lbfgs.py 0 of 200" in " ".join(page.locator("#ran").inner_text().split())
