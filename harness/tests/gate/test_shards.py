from pathlib import Path

import pytest

from weightproof.gate.fold import fold
from weightproof.results import folder
from weightproof.results.folder import Evidence, Outcome


@pytest.fixture
def merge(cli):
    def run(*arguments):
        result = cli("merge", *arguments, "--out", "merged")
        merged = folder.load(Path("merged")).results
        assert result.exit_code == merged.exit_status
        return merged

    return run


def test_two_shards_search_different_programs_and_merge_into_one_report(gate, toy, merge):
    one = gate(toy("load"), shard="1/2", out="a")
    two = gate(toy("load", "save"), shard="2/2", out="b")
    assert gate(toy("load"), shard="2/2").targets[0].operations != one.targets[0].operations

    merged = merge("a", "b")
    assert merged.doubts == []
    assert merged.targets[0].programs == 40
    assert merged.targets[0].checks == {"resume": 40, "structure": 0, "no-crash": 40}
    assert sorted(finding.component for finding in merged.findings) == ["load", "save"]
    assert sum(f.occurrences for f in merged.findings) == sum(
        f.occurrences for f in (*one.findings, *two.findings)
    )
    assert all(Path("merged", f.script).is_file() for f in merged.findings)
    assert "2 new findings on toy" in Path("merged/index.html").read_text()


def test_a_missing_shard_is_noticed_for_each_target(gate, toy, merge):
    gate(toy(), shard="1/2", out="a")
    gate(toy(), shard="2/2", out="b")
    gate(toy(name="other"), shard="1/2", out="c")
    assert merge("a", "b").exit_status == 0
    assert merge("a", "b", "c").doubts == ["Shard 2/2 is missing for other."]
    assert merge("a", "b", "--target", "toy,other").doubts == [
        "No shard ran other, which is required."
    ]


def test_a_shard_named_twice_does_not_stand_in_for_another(gate, toy, merge):
    gate(toy(), shard="1/2", out="a")
    merged = merge("a", "a")
    assert (merged.exit_status, merged.targets[0].programs) == (3, 20)


def test_a_damaged_shard_does_not_cost_the_findings_of_the_others(gate, toy, merge):
    gate(toy("load"), shard="1/2", out="a")
    gate(toy(), shard="2/2", out="b")
    Path("b/results.json").write_text("{")
    merged = merge("a", "b")
    assert merged.exit_status == 1
    assert "b/results.json" in merged.doubts[0]


def test_a_folder_that_is_not_there_is_bad_usage(cli):
    result = cli("merge", "shards/*", "--out", "merged")
    assert result.exit_code == 2
    assert "shards/* is not a folder" in result.output


def test_a_bug_that_one_shard_saw_is_not_fixed(gate, toy, merge, cli):
    cli("accept", gate(toy("load")).findings[0].id, "--reason", "Reported.")
    gate(toy(version="2"), shard="1/2", out="a")
    gate(toy("load"), shard="2/2", out="b")
    merged = merge("a", "b")
    assert [finding.status for finding in merged.findings] == ["known"]
    assert merged.notices == ("The shards of toy differ in toy: 1 and 2.",)


def test_shards_read_the_history_and_the_merge_adds_one_run_to_it(gate, toy, merge):
    def night(*bugs):
        for number in (1, 2):
            gate(toy(*bugs), shard=f"{number}/2", history="nights", out=f"s{number}")
        merged = merge("s1", "s2", "--history", "nights")
        assert merge("s1", "s2", "--history", "nights").findings == merged.findings
        return [finding.status for finding in merged.findings]

    assert [night("load"), night(), night("load")] == [["new"], ["fixed"], ["regressed"]]
    assert len(list(Path("nights").iterdir())) == 3


def test_a_finding_that_was_reduced_less_far_folds_into_the_general_one(gate, toy):
    (finding,) = gate(toy("load")).findings
    general = folder.load(Path("reports/latest"))
    witness = general.evidence[finding.id].witness

    def variant(**symptom):
        narrower = witness.model_copy(
            update={"symptom": witness.symptom.model_copy(update=symptom)}
        )
        other = finding.model_copy(update={"id": "0000aaaa"})
        return Outcome(
            general.revised(findings=(other,)).results, {other.id: Evidence(narrower, "")}
        )

    assert [f.id for f in fold([variant(needs=("ema",)), general]).results.findings] == [finding.id]
    assert len(fold([variant(component="other"), general]).results.findings) == 2
