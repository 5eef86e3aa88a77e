"""A shipped finding is no false alarm: it names a promise, fails alone, and is a narrow case."""

from contextlib import closing

import pytest

from weightproof.adapters import registry
from weightproof.errors import NotInstalled
from weightproof.known import baseline
from weightproof.program.operations import Program
from weightproof.search.replay import replay
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

SHIPPED = [k for k in baseline.load(baseline.SHIPPED) if k.witness.subject == "target"]
TARGETS = sorted({known.witness.target for known in SHIPPED})


def test_each_has_a_reason_a_neighbour_and_a_line_in_the_manual(pytestconfig):
    manual = "".join(page.read_text() for page in (pytestconfig.rootpath / "docs").glob("*.md"))
    assert SHIPPED
    for known in SHIPPED:
        witness = known.witness
        assert known.id == witness.symptom.id_on(witness.target)
        assert len(known.reason) > 40, known.id
        assert Program.model_validate(witness.neighbour) != Program.model_validate(witness.program)
        assert known.id in manual


@pytest.mark.nightly
@pytest.mark.parametrize("name", TARGETS)
def test_each_script_fails_and_each_neighbour_passes(name):
    with closing(Target(registry.adapter(name), Environment())) as target:
        try:
            target.start()
        except NotInstalled as error:
            pytest.skip(str(error))
        wrong = []
        for known in (known for known in SHIPPED if known.witness.target == name):
            again = replay(target, known.witness)
            if again.failure is None:
                wrong.append(f"{known.id} does not reproduce")
            elif target.run_script(target.script(again.program, again.failure)) != 1:
                wrong.append(f"the script of {known.id} does not fail")
            if target.examine(Program.model_validate(known.witness.neighbour)).failures:
                wrong.append(f"the neighbour of {known.id} fails")
        assert wrong == []
