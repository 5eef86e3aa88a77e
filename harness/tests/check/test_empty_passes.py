"""A job that was not checked, or only in part, never passes."""

import subprocess
import sys
from pathlib import Path

import pytest

from weightproof.check.subject import JobSubject, request
from weightproof.errors import BadInput, NotInstalled
from weightproof.results import folder
from weightproof.search.engine import Effort, Observer, Search
from weightproof.workers.environment import Environment

USE_FOLDER = "Write the whole checkpoint into the folder that is passed in"


def start(files):
    for name, source in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(source)
    subject = JobSubject("train.py:job", Environment())
    try:
        subject.start()
    finally:
        subject.close()


def test_a_job_may_skip_itself(project):
    with pytest.raises(NotInstalled, match="skips itself"):
        start({"train.py": "import pytest\npytest.importorskip('not_installed')"})


BROKEN_IMPORTS = {
    "not installed": ({"train.py": "import not_installed"}, "named 'not_installed'"),
    "a framework": ({"train.py": "import sys\nsys.modules['jax'] = None\nimport jax"}, "jax"),
    "renamed": ({"train.py": "from net import Net", "nets.py": "class Net: ..."}, "named 'net'"),
    "submodule": ({"train.py": "import numpy.gone"}, "named 'numpy.gone'"),
    "no name": ({"train.py": "raise ModuleNotFoundError('Build it first.')"}, "Build it first."),
    "another kind": ({"train.py": "from numpy import gone"}, "cannot import name 'gone'"),
}


@pytest.mark.parametrize("case", BROKEN_IMPORTS)
def test_any_failed_import_is_shown_as_it_is(project, case):
    files, error = BROKEN_IMPORTS[case]
    with pytest.raises(BadInput, match=error):
        start(files)


def test_a_renamed_module_fails_under_pytest(project):
    Path("test_job.py").write_text("import weightproof\ntest = weightproof.suite('lossy.py:late')")
    Path("regression.py").rename("linear.py")
    done = subprocess.run([sys.executable, "-m", "pytest", "test_job.py"], capture_output=True)
    assert done.returncode == 1
    assert b"No module named 'regression'" in done.stdout


@pytest.mark.parametrize(
    ("job", "status", "programs"), [("lossy.py:late", 1, 9 + 1), ("loops.py:correct", 0, 4 + 1)]
)
def test_a_number_of_programs_counts_what_follows_the_sweep(command, job, status, programs):
    assert command("check", job, "--programs", "1")[0] == status
    assert folder.load(Path("reports/latest")).results.targets[0].programs == programs


def test_a_budget_that_ends_inside_the_sweep_names_the_cuts_left_out(project, monkeypatch):
    class Clock(Observer):
        now = 0.0

        def program(self, name, programs):
            self.now += 100

    clock = Clock()
    monkeypatch.setattr("time.monotonic", lambda: clock.now)
    wanted = request("lossy.py:late", Environment(), endless=True)
    results = Search([wanted], Effort(budget=450, jobs=1), observer=clock).run().results
    assert results.exit_status == 3
    assert "The cuts after 4, 5, 6 steps were not tried" in " ".join(results.doubts)


def test_a_lost_random_state_needs_the_sweep_that_sees_past_it(check):
    doubts = " ".join(check("lossy.py:globally", programs=5).doubts)
    assert "the cuts after 5, 6 steps were not tried again with reseeding" in doubts


def test_a_save_that_leaves_its_folder_empty_cannot_be_accepted_into_a_pass(check):
    [doubt] = check("lossy.py:overwriting", programs=1).doubts
    assert f"`save` wrote nothing into its folder. {USE_FOLDER}" in doubt


@pytest.mark.parametrize("job", ["lossy.py:half_in_folder", "lossy.py:in_memory"])
def test_a_checkpoint_that_is_not_all_in_its_folder_fails_with_the_remedy(check, job):
    findings = check(job, programs=1).failures
    assert any(USE_FOLDER in text for finding in findings for _, text in finding.details)


@pytest.mark.parametrize("job", ["fixed_path", "fixed_backup"])
def test_a_loop_that_keeps_its_checkpoint_elsewhere_is_told_so(command, job):
    status, text = command("check", f"loops.py:{job}", "--programs", "1")
    assert status
    assert USE_FOLDER in " ".join(text.split())
