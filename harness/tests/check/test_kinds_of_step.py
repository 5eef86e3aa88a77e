"""A step is seen however it is written."""

import pytest

pytestmark = pytest.mark.nightly

STEP = """\
        loss = (model(batch) - batch.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.mark.parametrize(("name", "package"), [("tape", "tensorflow"), ("by_hand", "jax")])
def test_a_loop_without_an_optimizer_of_any_library(told, this_python, name, package):
    pytest.importorskip(package)
    assert list(told("--", "python", f"{name}_script.py", "forgets").findings) == ["velocity"]
    assert told("--", "python", f"{name}_script.py", "keeps").status == 0


def test_a_whole_step_that_is_compiled(script, told):
    setup = f"@torch.compile(backend='eager')\ndef step(batch):\n{STEP}"
    edits = {f"split(8):\n{STEP}": "split(8):\n        step(batch)\n"}
    assert told("--", *script(setup=setup, edits=edits)).status == 0
    edits['optimizer.load_state_dict(saved["optimizer"])'] = "pass"
    assert list(told("--", *script(setup=setup, edits=edits)).findings) == ["optimizer"]


def test_an_update_that_only_makes_the_slots_is_no_step(script, told):
    setup = """
        if (out / "last.pt").exists():
            for weight in model.parameters():
                weight.grad = torch.zeros_like(weight)
            optimizer.step()"""
    assert told("--", *script(setup=setup)).status == 0


def test_a_count_that_begins_again_is_one_finding(script, told):
    said = told("--", *script(edits={'first = saved["epoch"]': "", "nn.Tanh()": "nn.Dropout()"}))
    assert len(said.findings) == 1
    assert "the restart counts from zero" in said.text


def test_timers_in_a_state_dict_are_no_nondeterminism(script, told):
    setup = """
        import time

        class Meter:
            def state_dict(self):
                return {"seconds": self.seconds}

        meter = Meter()
        meter.seconds = torch.zeros(3)"""
    said = told("--", *script(setup=setup, step="meter.seconds += time.time_ns() % 997 / 997"))
    assert said.status == 0, said.text
