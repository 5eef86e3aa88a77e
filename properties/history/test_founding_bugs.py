"""The five public bugs that weightproof exists to catch, each on the real release that had it.

The search is the ordinary one: the whole vocabulary, no stored finding, and no word of the bug.
`witnesses/` holds what it found, and `-k replay` runs only those.
"""

import os
import subprocess
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from weightproof import environments
from weightproof.adapters import registry
from weightproof.known.baseline import witness_at
from weightproof.program.operations import Program
from weightproof.report import terminal
from weightproof.results.folder import Evidence, Outcome
from weightproof.results.records import Witness
from weightproof.search.engine import Effort, Observer, Request, Search
from weightproof.search.replay import replay
from weightproof.targets.runner import Runner
from weightproof.targets.target import Target
from weightproof.upgrades.subject import Upgrade

pytestmark = pytest.mark.history

WITNESSES = Path(__file__).with_name("witnesses")
PROGRAMS = 150
"""After so many, the search counts as having missed the bug."""


@dataclass(frozen=True)
class Bug:
    name: str
    target: str
    oracle: str
    through: str
    """A feature of the witness that tells this bug from others under the same oracle."""
    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()
    """The release that mended it. If none did, `usage` says how to write the model instead."""
    usage: tuple[str, str] | None = None
    saved_by: tuple[str, ...] = ()
    """For a bug that needs two environments, the one that writes the checkpoint."""


BUGS = [
    # dmlc/keras #93: after training, get_weights and the saved file hold what was set before.
    Bug(
        "stale-weights",
        "keras-mxnet",
        "weight-round-trip",
        through="train",
        bad=("keras-mxnet==2.2.2",),
        good=("keras-mxnet==2.2.4",),
    ),
    # keras #21232, #21247: Adam's slots changed places, so older files load into the wrong ones.
    Bug(
        "slot-order",
        "keras-torch",
        "slot-order",
        through="optimizer.slots",
        saved_by=("keras==3.9.2",),
        bad=("keras-nightly==3.10.0.dev2025050103",),
        good=("keras-nightly==3.10.0.dev2025050603",),
    ),
    # A TF1 model function makes a second set of variables, unless make_template wraps it.
    Bug(
        "duplicate-variables",
        "tf1-graph",
        "structure",
        through="rebuild",
        usage=("made_by", "default"),
    ),
    # model_to_estimator drops the moving averages that a written model_fn keeps.
    Bug(
        "ema-lost-in-conversion",
        "tf-estimator",
        "ema-persistence",
        through="model.made_by=model_to_estimator",
        bad=("tensorflow-cpu==2.15.1",),
        usage=("made_by", "default"),
    ),
    # apache/singa #697: the recorded graph goes on with the tensor that was replaced.
    Bug(
        "reassignment",
        "singa",
        "reassignment",
        through="rebind_weight",
        bad=("singa==3.0.0.dev1",),
        usage=("mode", "eager"),
    ),
]


@pytest.fixture(scope="module", params=BUGS, ids=lambda bug: bug.name)
def bug(request):
    return request.param


@pytest.fixture(scope="module")
def bad(bug):
    with closing(subject(bug, bug.bad)) as opened:
        yield opened


@pytest.fixture(scope="module")
def passes_on_good(bug, bad) -> Callable[[Witness], bool]:
    """Whether a witness shows nothing at all on the good release, or with the good usage."""

    def passes(witness):
        if bug.usage:
            program = Program.model_validate(witness.program)
            mended = program.but(model=program.model.but(**dict([bug.usage])))
            witness = witness.model_copy(update={"program": mended.model_dump(mode="json")})
        result = replay(good, witness)
        return not (result.failure or result.others)

    with closing(subject(bug, bug.good) if bug.good else bad) as good:
        yield passes


def test_replay_fails_on_the_bad_side(bug, bad):
    failure = replay(bad, witness_at(str(WITNESSES / f"{bug.name}.json"))).failure
    assert failure is not None
    assert (failure.oracle, bug.through in failure.features) == (bug.oracle, True)


def test_replay_passes_on_the_good_side(bug, passes_on_good):
    assert passes_on_good(witness_at(str(WITNESSES / f"{bug.name}.json")))


def test_the_search_finds_it_and_writes_a_script_that_fails(bug, passes_on_good, tmp_path):
    def is_the_bug(witness):
        fits = witness.symptom.oracle == bug.oracle and bug.through in witness.symptom.needs
        return fits and passes_on_good(witness)

    evidence = search_until(is_the_bug, Request(bug.target, lambda: subject(bug, bug.bad)))

    (script := tmp_path / "finding.py").write_text(evidence.script, encoding="utf-8")
    place = environments.resolve(bug.bad, None, bug.target)
    variables = {**os.environ, **place.variables}
    done = subprocess.run([place.python, script], env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (1, ["BUG"]), done.stderr
    assert "expected: no error" not in done.stdout, done.stderr


def subject(bug, pins):
    def environment(chosen):
        return environments.resolve(chosen, None, bug.target)

    adapter = registry.adapter(bug.target)
    if bug.saved_by:
        return Upgrade(*(Runner(adapter, environment(side)) for side in (bug.saved_by, pins)))
    return Target(adapter, environment(pins))


def search_until(wanted: Callable[[Witness], bool], request: Request) -> Evidence:
    class Found(BaseException):
        """Not an `Exception`, which the engine would note and survive."""

    class Lookout(Observer):
        def finding(self, so_far: Outcome) -> None:
            for finding in so_far.results.failures:
                if wanted((evidence := so_far.evidence[finding.id]).witness):
                    print(terminal.explained(finding, finding.oracle).plain)
                    print(f"Found and reduced in {so_far.results.seconds} s.")
                    raise Found(evidence)

    try:
        missed = Search([request], Effort(programs=PROGRAMS, jobs=1), observer=Lookout()).run()
    except Found as found:
        return found.args[0]
    seen = [f"{finding.oracle}: {finding.summary}" for finding in missed.results.findings]
    pytest.fail("\n".join([f"Not found in {PROGRAMS} programs.", *missed.results.doubts, *seen]))
