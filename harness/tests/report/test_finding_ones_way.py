"""What a reader does on the page: following links, filtering, folding and copying a report."""

import pytest

from weightproof.results.records import (
    ORACLES,
    VERIFIED_DIFF,
    Resharding,
    Survival,
    TargetResult,
)

DIFF = "--- a/train.py\n+++ b/train.py\n@@ -1 +1,2 @@\n save(model)\n+save(ema)\n"


def wait_for_focus(page, text):
    page.locator(":focus", has_text=text).wait_for()


def test_a_link_of_the_matrix_takes_the_focus_along_and_back_returns_it(visit, finding, outcome):
    page = visit(outcome(*(finding(n, status="known") for n in range(2, 40)), finding(1)))
    cell = page.locator("#matrix").get_by_role("link", name="1 failing")
    cell.focus()
    page.keyboard.press("Enter")
    wait_for_focus(page, "Findings 1 of 39")

    page.go_back()
    wait_for_focus(page, "1 failing")
    assert 0 < cell.bounding_box()["y"] < page.viewport_size["height"]
    assert len(page.shown()) == 39


def test_a_status_that_is_typed_matches_only_findings_with_that_status(visit, finding, outcome):
    page = visit(outcome(finding(1), finding(2, status="known", summary="a new model is stale")))
    page.get_by_label("Filter by any text").fill("new")
    assert page.shown() == [1]


def test_what_was_unfolded_can_be_folded_again(visit, outcome):
    gap = "; ".join(f"choice number {n}" for n in range(200))
    gaps = visit(outcome(targets=[TargetResult(name="t", not_checked=[gap])])).locator("#gaps")
    gaps.get_by_text("Show all").click()
    gaps.get_by_text("Show less").click()
    assert "number 199" not in gaps.inner_text()


def test_on_a_phone_the_failing_cell_is_in_view(visit, finding, outcome):
    target = TargetResult(name="torch", programs=5, checks=dict.fromkeys(ORACLES, 3))
    page = visit(outcome(finding(oracle=ORACLES[-1]), targets=[target]), phone=True)
    box = page.locator("#matrix .failed").bounding_box()
    assert 0 < box["x"] < box["x"] + box["width"] <= 360


def test_a_long_title_and_a_long_cause_can_be_read_to_their_end(visit, finding, outcome):
    summary, cause = (" ".join(f"{word}{n}" for n in range(300)) for word in ("title", "cause"))
    page = visit(outcome(finding(summary=summary, details=[("cause", cause)])))
    assert "characters ...]" not in page.locator("main").inner_text()
    page.unfold()
    text = page.card(1).inner_text()
    assert (summary in text, cause in text) == (True, True)


def test_a_pair_of_layouts_leads_to_its_finding_even_if_no_program_had_it(visit, finding, outcome):
    rows = [Resharding(saved="fsdp 4", loaded="tp 2", exact=3, lossy=0)]
    run = outcome(
        finding(1, layouts=("fsdp 4", "tp 2")),
        finding(2, layouts=("data 2", "data 2"), status="known"),
        targets=[TargetResult(name="torch", programs=3, resharding=rows)],
    )
    table = (page := visit(run)).locator("#layouts table")
    assert table.locator(".passed").count() == 0
    table.get_by_role("link", name="1 known").click()
    assert 2 in page.opened()
    table.get_by_role("link", name="1 failing").click()
    assert page.opened() == [1]


def test_each_loss_on_a_route_leads_to_a_finding_or_to_the_documentation(visit, finding, outcome):
    lost = {"route": "state_tree", "kept": 0, "lost": 2}
    counts = [
        Survival(component="slot", promised=True, findings=["00000001"], **lost),
        Survival(component="trainable", promised=False, excuse="get_state_tree: values", **lost),
    ]
    target = TargetResult(name="torch", programs=2, survival=counts)
    page = visit(outcome(finding(1, route="keras"), finding(2), targets=[target]))
    row = page.locator("#routes tr", has_text="state_tree")
    row.get_by_role("link", name="1 failing").click()
    assert page.opened() == [1]
    row.get_by_role("link", name="dropped").click()
    assert page.locator(":target").inner_text() == "get_state_tree: values"


def test_every_mark_of_a_long_history_is_named(visit, finding, outcome):
    runs = outcome(), outcome(finding()), outcome(errors=["It hung."])
    page = visit(outcome(earlier=([run.results.digest for run in runs] * 10)[:29]))
    assert page.locator(".streak span i").count() == 30
    legend = " ".join(page.locator(".streak small").inner_text().split())
    assert legend == "Last 30 runs: passed failed inconclusive"
    assert page.locator("#trends figure").count() == page.locator("#trends figcaption").count()


@pytest.mark.parametrize("address", [None, "http://reports.example/index.html"])
def test_a_bug_report_is_copied_as_markdown(visit, finding, outcome, address):
    details = [("promise", "A load brings back every slot."), ("repair", DIFF)]
    run = outcome(finding(call="model.load_weights", got="0", expected="1", details=details))
    card = (page := visit(run, address=address)).card(1)
    card.get_by_text("Bug report in Markdown").click()
    card.get_by_label("Copy the bug report").click()
    page.get_by_role("status").filter(has_text="Copied").wait_for(state="attached")
    page.set_content("<textarea></textarea>")
    page.locator("textarea").press("Control+V")
    report = page.locator("textarea").input_value()
    assert report.startswith("# `model.load_weights`: bug number 1\n")
    for part in ("```python\nimport torch\n```", "brings back every slot", f"```diff\n{DIFF}```"):
        assert part in report


def test_what_a_check_compared_and_its_verified_diff_are_shown(visit, finding, outcome):
    target = TargetResult(name="torch", programs=1, compared=["model, optimizer and ema"])
    page = visit(outcome(finding(details=[(VERIFIED_DIFF, DIFF)]), targets=[target]))
    assert "model, optimizer and ema" in page.locator("#ran").inner_text()
    page.card(1).get_by_label("Copy the diff of the verified diff").click()
    assert page.clipboard() == DIFF


def test_hundreds_of_model_types_take_one_line_until_they_are_asked_for(visit, outcome):
    models = [f"type_{n}" for n in range(500)]
    unbuilt = [f"type_{n} could not be built: it needs timm" for n in range(500, 600)]
    target = TargetResult(name="transformers", programs=9, models=models, not_checked=unbuilt)
    page = visit(outcome(targets=[target]), phone=True)
    assert "type_499" not in page.locator("main").inner_text()
    page.get_by_text("500 were checked").click()
    page.get_by_text("94 more").click()
    text = page.locator("main").inner_text()
    assert ("type_499" in text, "type_599" in text) == (True, True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
