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

FOLDER = Path(__file__).parents[1] / golden.FOLDER


@pytest.mark.parametrize("target", golden.recorded_targets(FOLDER))
def test_golden_checkpoints_load_as_they_were_saved(target, weightproof_session):
    settings = weightproof_session.settings
    if settings.targets and target not in settings.targets:
        pytest.skip("Other targets were asked for.")
    environment = environments.resolve(settings.pins, settings.python, target)
    reader = Runner(registry.adapter(target), environment)
    request = golden.request(reader, FOLDER, required=bool(settings.targets))
    outcome = weightproof_session.search(request.name, lambda: [request])
    weightproof_session.judge(outcome, request.name)
