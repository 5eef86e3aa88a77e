import subprocess
from pathlib import Path

import pytest

from weightproof.results import folder

SUITE = """
import pytest
from toy import toy_request

def requests():
    with open("searches", "a") as log:
        log.write("x")
    return [
        toy_request({bugs}),
        toy_request(name="absent", installed=False, required=False),
    ]

@pytest.mark.parametrize("oracle", ["resume", "no-crash", "structure", "slot-order"])
@pytest.mark.parametrize("target", ["toy", "absent"])
def test_property(weightproof_session, target, oracle):
    weightproof_session.judge(weightproof_session.search("toys", requests, 20), target, oracle)

def test_another_search(weightproof_session):
    outcome = weightproof_session.search("job", lambda: [toy_request(name="job")], 5)
    weightproof_session.judge(outcome, "job")
"""


@pytest.fixture
def run_pytest(toy_module, project, tmp_path):
    python, environment = toy_module
    scratch = tmp_path / "scratch"
    scratch.mkdir()

    def run(source, *flags):
        Path("test_it.py").write_text(source)
        finished = subprocess.run(
            [*python, "-m", "pytest", "-ra", "-p", "no:cacheprovider", *flags],
            env=environment | {"TMPDIR": str(scratch), "COLUMNS": "200"},
            capture_output=True,
            text=True,
        )
        assert not list(scratch.glob("weightproof*"))
        return finished.returncode, finished.stdout + finished.stderr

    return run


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_a_session_searches_once_and_writes_what_the_command_line_would(
    run_pytest, gate, toy, flags
):
    status, text = run_pytest(SUITE.format(bugs='"load"'), *flags)
    assert status == 1
    assert "1 failed, 2 passed, 6 skipped" in text
    for line in (
        "FAIL resume  load",
        "weightproof replay reports/latest/findings/",
        "Not exercised",
        "toy does not support slot-order",
        "pip install absent",
        "FAILED  1 new finding on toy",
    ):
        assert line in text
    assert Path("searches").read_text() == "x"

    results, direct = folder.load(Path("reports/latest")).results, gate(toy("load"), out="direct")
    targets = {target.name: target for target in results.targets}
    assert targets.keys() == {"toy", "absent", "job"}
    assert targets["toy"].operations == direct.targets[0].operations
    assert [f.id for f in results.findings] == [f.id for f in direct.findings]
    assert not Path("reports/latest/previous").exists()


def test_known_findings_are_expected_failures_and_flags_reach_the_search(
    run_pytest, gate, toy, cli
):
    cli("accept", gate(toy("load")).findings[0].id, "--reason", "Reported upstream.")
    flags = ["--weightproof-programs=7", "--weightproof-out=elsewhere", "--weightproof-history=h"]
    status, text = run_pytest(SUITE.format(bugs='"load"'), *flags)
    assert (status, "1 xfailed" in text, "Reported upstream." in text) == (0, True, True)
    assert folder.load_results(Path("elsewhere")).targets[0].programs == 7
    assert len(list(Path("h").iterdir())) == 1


def test_a_session_that_only_skipped_is_not_green(run_pytest):
    source = SUITE.replace("toy_request({bugs}),", "")
    status, text = run_pytest(source, "-k", "absent")
    assert (status, "4 skipped" in text, "INCONCLUSIVE" in text) == (1, True, True)


def test_a_bad_flag_is_named(run_pytest):
    status, text = run_pytest(SUITE.format(bugs=""), "--weightproof-budget=soon")
    assert status != 0
    assert "'soon' is not a duration" in text
    assert "INTERNALERROR" not in text


def test_the_plugin_is_silent_and_light_where_nobody_asks_for_it(run_pytest):
    Path("pyproject.toml").write_text("[tool.weightproof]\nnonsense = 1\n")
    source = (
        "import sys\ndef test_it(): assert not {'pydantic', 'numpy', 'rich'} & set(sys.modules)"
    )
    status, text = run_pytest(source, "-q")
    assert (status, "weightproof" in text) == (0, False), text
    assert not Path("reports").exists()
