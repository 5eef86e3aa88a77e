"""The usual ways of resuming a torch loop wrongly, each traced to its component."""

import pytest

pytestmark = pytest.mark.nightly


def test_one_mistake_does_not_hide_the_others(check):
    findings = check("torch_mistakes.py:three_at_once", programs=2).findings
    summaries = {finding.component: finding.summary for finding in findings}
    assert summaries.keys() == {"optimizer", "scaler", "ema.buffers"}
    assert (
        "[model.1.weight] holds what belongs in optimizer.exp_avg[model.1.bias]"
        in summaries["optimizer"]
    )
    assert "scaler._growth_tracker is 0, was 1" in summaries["scaler"]
    assert "ema.n_averaged is 0, was 1" in summaries["ema.buffers"]


@pytest.mark.parametrize(
    ("mistake", "components"),
    [
        ("no_optimizer", {"optimizer", "optimizer.param_groups"}),
        ("no_scheduler", {"scheduler"}),
        ("no_scaler", {"scaler"}),
        ("no_ema", {"ema"}),
        ("no_rng", {"random.torch"}),
        ("no_ema_counter", {"ema.buffers"}),
        ("no_statistics", {"model.buffers"}),
        ("swapped_slots", {"optimizer"}),
        ("late_scheduler", {"optimizer.param_groups"}),
        ("repeated_step", {"step"}),
    ],
)
def test_a_mistake_is_blamed_on_its_component_and_on_no_other(check, mistake, components):
    results = check(f"torch_mistakes.py:{mistake}")
    assert {finding.component for finding in results.failures} == components


def test_a_crash_after_a_load_says_what_was_wrong_before_it(check):
    [finding] = check("torch_mistakes.py:orphaned_optimizer", programs=2).findings
    assert finding.summary.startswith("step raised AssertionError")
    assert "optimizer no longer updates model.0.weight" in dict(finding.details)["before that"]
