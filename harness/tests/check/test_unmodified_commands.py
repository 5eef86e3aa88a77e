"""A command is checked as it is, on a scratch folder."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import weightproof
from weightproof.check.linux.landlock import can_confine
from weightproof.check.run.arguments import stored_resume
from weightproof.errors import BadInput
from weightproof.results import folder

OUT = Path("reports/latest")
EXAMPLE = str(Path(__file__).parents[3] / "properties" / "commands" / "torch_script.py")
pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("this_python")


def test_a_lost_part_is_named_as_the_script_names_it(command):
    training = "--", "python", EXAMPLE, "--out", "{dir}"
    resume = "--resume", "--resume {dir}/last.pt"
    status, text = command("check", *resume, *training, "--forget", "ema")
    [finding] = folder.load(OUT).results.findings
    assert (status, finding.component) == (1, "ema")
    assert "ema (average AveragedModel, torch_script.py:25)" in finding.summary
    assert "put ema.state_dict() into the checkpoint (torch_script.py:48)" in text

    witness = str(OUT / finding.witness)
    assert "its command again" in command("replay", witness)[1]
    assert command("replay", witness, *training, "--forget", "ema")[0] == 1
    assert command("replay", witness, *training)[0] == 0


def test_a_long_command_is_stopped_and_leaves_nothing_behind(command, project):
    before = set(project.iterdir())
    status, text = command("check", "--", "python", "script.py", "endless")
    assert status == 0
    assert "was stopped after 401 steps" in text
    assert set(project.iterdir()) - before == {project / "reports"}


def test_a_child_that_has_left_its_process_group_is_ended_too(command):
    assert command("check", "--", "python", "script.py", "daemon", "98765")[0] == 0
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "98765"]
    ]


def test_a_restart_has_other_entropy(command):
    status, text = command("check", "--fail-fast", "--", "python", "script.py", "unseeded-order")
    assert status == 1
    assert "position in the data" in text
    assert "stopped at its first new finding" in text


@pytest.mark.skipif(not can_confine(), reason="This kernel has no Landlock.")
def test_a_write_outside_the_scratch_folder_is_refused(command, project):
    (kept := project / "precious.pt").write_text("weeks of work")
    status, text = command("check", "--", "python", "script.py", "elsewhere", str(kept))
    assert status in (2, 3)
    assert str(kept) in text
    assert kept.read_text() == "weeks of work"


def test_a_write_by_python_is_refused_by_name(command, project):
    Path("logger.py").write_text(f"open({str(project / 'log.txt')!r}, 'w')")
    status, text = command("check", "--", "python", "logger.py")
    assert status == 2
    assert f"kept from changing {project / 'log.txt'}" in text
    assert not Path("log.txt").exists()


@pytest.mark.parametrize(
    ("training", "reason"),
    [
        (["python", "-c", "print('Nothing to do.')"], "No training step was seen"),
        (["python", "-c", "raise KeyError('DATA')"], "raised KeyError: 'DATA'"),
        (["sh", "-c", "exit 4"], "exit status 4"),
    ],
)
def test_a_command_that_takes_no_step_is_inconclusive(command, training, reason):
    status, text = command("check", "--", *training)
    assert status == 3
    assert reason in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either FILE.py:NAME, or a command"),
        (["--", "pyhton", "script.py"], "There is no program 'pyhton'"),
        (["--", "python", "scrpit.py"], "There is no Python file at scrpit.py"),
        (["--resume", "--from {checkpoint}", "--", "true"], "{checkpoint} needs --checkpoint"),
        (["--resume", "'open", "--", "true"], "resume cannot be split into words"),
        (["--checkpoint", "/tmp/*.pt", "--", "true"], "a glob inside the scratch folder"),
        (["--tolerance", "atuo", "--", "true"], "Did you mean 'auto'?"),
        (["--resume", "x", "regression.py:job"], "are for a command"),
    ],
)
def test_bad_input_names_its_cause(command, arguments, message):
    status, text = command("check", *arguments)
    assert status == 2
    assert message in text


@pytest.mark.parametrize("stored", [["-c", "print(1)"], ["--resume", "/etc/x"], ["{dir}/../x"]])
def test_a_witness_cannot_decide_what_is_run(stored):
    with pytest.raises(BadInput, match="Give --resume again"):
        stored_resume(stored)


def test_assert_resumes_takes_a_job_that_was_made_inside_the_test(project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    import saving_loops

    def forget(run, folder):
        saving_loops.renamed({**run, "momentum": 0 * run["momentum"]}, folder)

    weightproof.assert_resumes(saving_loops.loop())
    with pytest.raises(AssertionError, match="momentum differs"):
        weightproof.assert_resumes(saving_loops.loop(forget))
    with pytest.raises(AssertionError, match="no checkpoint is left"):
        weightproof.assert_resumes(saving_loops.overwriting, crashes=True)
    with pytest.raises(AssertionError, match="Inconclusive"):
        weightproof.assert_resumes(saving_loops.noisy)


def test_a_command_can_be_named_in_a_file(command):
    Path("named.py").write_text("import weightproof\njob = weightproof.Command('sh -c \"exit 4\"')")
    assert "exit status 4" in command("check", "named.py:job")[1]


@pytest.mark.nightly
def test_observing_changes_no_result(project):
    alone = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True).stdout.strip()
    same = f'test "$(python {EXAMPLE} "$@")" = {alone}'
    weightproof.assert_resumes(
        weightproof.Command(["sh", "-c", same, "sh"], "--resume out/last.pt")
    )


@pytest.mark.nightly
@pytest.mark.parametrize("repeat", range(20))
def test_a_noisy_command_raises_no_alarm_with_a_tolerance(project, repeat):
    weightproof.assert_resumes(weightproof.Command("python script.py noisy"), tolerance="auto")
