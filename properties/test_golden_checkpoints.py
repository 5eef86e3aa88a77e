"""Checkpoints from an earlier day still load as they were saved.

A round trip within one release cannot show a new slot order, since writer and reader change
together. So `reports/golden/` keeps a checkpoint of every built-in optimizer, with the state that
went into it, and no two slots alike.

- Each slot, average and counter comes back to its own weight and role, bit for bit.
- The loaded model computes what the saved one did.
- What a release also loses from its own files is left to the other properties.

`weightproof golden --record` writes them anew.
"""

from pathlib import Path

import pytest

from weightproof import environments
from weightproof.adapters import registry
from weightproof.targets.runner import Runner
from weightproof.upgrades import golden
from weightproof.upgrades.subject import GOLDEN

FOLDER = Path(__file__).parents[1] / golden.FOLDER


@pytest.fixture(scope="module")
def loaded(request, weightproof_session):
    """One search for the targets of all selected tests, so that they share the cores."""
    settings = weightproof_session.settings
    tests = [test for test in request.session.items if "loaded" in test.fixturenames]
    selected = [test.callspec.params["target"] for test in tests]

    def reading(target):
        environment = environments.resolve(settings.pins, settings.python, target)
        reader = Runner(registry.adapter(target), environment)
        return golden.request(reader, FOLDER, required=bool(settings.targets))

    wanted = [target for target in selected if target in (settings.targets or selected)]
    return weightproof_session.search("golden", lambda: [reading(target) for target in wanted])


@pytest.mark.parametrize("target", golden.recorded_targets(FOLDER))
def test_golden_checkpoints_load_as_they_were_saved(target, loaded, weightproof_session):
    name = target + GOLDEN
    if name not in {result.name for result in loaded.results.targets}:
        pytest.skip("Other targets were asked for.")
    weightproof_session.judge(loaded, name)
