"""Unusual practices that are sound. Each would be a false alarm, so none may fail."""

import pytest

pytestmark = pytest.mark.nightly

PRACTICES = {
    "sharpness-aware minimisation": {
        "edits": {
            "        optimizer.step()\n": """\
        shifts = [0.05 * w.grad / (w.grad.norm() + 1e-9) for w in model.parameters()]
        with torch.no_grad():
            torch._foreach_add_(list(model.parameters()), shifts)
        optimizer.zero_grad()
        (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
        with torch.no_grad():
            torch._foreach_sub_(list(model.parameters()), shifts)
        optimizer.step()
"""
        }
    },
    "rewinding to the first weights under a mask": {
        "setup": "ticket = copy.deepcopy(model.state_dict())\ntorch.save(ticket, out / 'start')",
        "epoch": """
            if epoch == 1:
                large = model[0].weight.abs() > model[0].weight.abs().median()
                model.load_state_dict(ticket | {"0.weight": ticket["0.weight"] * large})""",
    },
    "pruning in the middle of training": {
        "setup": "from torch.nn.utils import prune",
        "epoch": """
            if epoch == 1:
                prune.l1_unstructured(model[0], "weight", 0.3)
                prune.remove(model[0], "weight")""",
    },
    "weight normalisation and spectral normalisation": {
        "model": """
            nn.utils.parametrizations.weight_norm(model[0])
            nn.utils.parametrizations.spectral_norm(model[2])"""
    },
    "a momentum teacher with its own statistics": {
        "edits": {
            "nn.Tanh()": "nn.BatchNorm1d(8)",
            "(model(batch) -": "(model(batch) - 0.1 * teacher(batch) -",
        },
        "setup": "teacher = copy.deepcopy(model).requires_grad_(False)",
        "step": """
            for slow, fast in zip(teacher.parameters(), model.parameters()):
                slow.lerp_(fast.detach(), 0.05)""",
        "save": "state['teacher'] = teacher.state_dict()",
        "load": "teacher.load_state_dict(saved['teacher'])",
    },
    "Reptile, which moves the start towards each task's result": {
        "edits": {"    for batch": "    start = copy.deepcopy(model.state_dict())\n    for batch"},
        "epoch": """
            with torch.no_grad():
                model(inputs)
            ended = model.state_dict()
            model.load_state_dict({name: start[name].lerp(ended[name], 0.5) for name in start})""",
    },
    "an adversarial perturbation that is learned in each step": {
        "edits": {
            "        loss = (model(batch)": """\
        shift = nn.Parameter(torch.zeros_like(batch))
        [slope] = torch.autograd.grad(model(batch + shift).sum(), shift)
        loss = (model(batch + 0.01 * slope.sign())"""
        }
    },
    "shrinking and perturbing at each epoch": {
        "epoch": """
            with torch.no_grad():
                for weight in model.parameters():
                    weight.mul_(0.9).add_(0.01 * torch.randn_like(weight))""",
        "save": "state['random'] = torch.get_rng_state()",
        "load": "torch.set_rng_state(saved['random'])",
    },
    "a layer that is grown, with a new optimizer": {
        "setup": """
            def grow():
                wider = nn.Linear(8, 2)
                with torch.no_grad():
                    wider.weight.copy_(model[2].weight)
                    wider.bias.copy_(model[2].bias)
                model[2] = wider
                return torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)""",
        "epoch": "if epoch == 1:\n    optimizer = grow()",
        "edits": {
            "model.load_": "if saved['epoch'] > 1:\n        optimizer = grow()\n    model.load_"
        },
    },
    "an update inside the backward pass, with an optimizer for each weight": {
        "setup": """
            each = {weight: torch.optim.SGD([weight], lr=0.05) for weight in model.parameters()}

            def update(weight):
                each[weight].step()
                each[weight].zero_grad()

            for weight in model.parameters():
                weight.register_post_accumulate_grad_hook(update)""",
        "edits": {"        optimizer.step()\n": ""},
    },
}


@pytest.mark.parametrize("lines", PRACTICES.values(), ids=PRACTICES)
def test_it_passes(script, told, lines):
    status, text, _ = told("--", *script(**lines))
    assert status == 0, text
