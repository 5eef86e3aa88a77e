"""accelerate with gradient accumulation, resumed through `save_state` and `load_state`."""

from pathlib import Path
from types import SimpleNamespace

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn

import weightproof

ACCUMULATION = 2


class Progress:
    """How many batches were used. accelerate saves whatever is registered with it."""

    def __init__(self) -> None:
        self.batches = 0

    def state_dict(self) -> dict:
        return {"batches": self.batches}

    def load_state_dict(self, state: dict) -> None:
        self.batches = state["batches"]


def build(seed: int) -> SimpleNamespace:
    set_seed(seed)
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATION)
    model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=8)
    run = SimpleNamespace(accelerator=accelerator, data=torch.randn(16, 8, 6), position=Progress())
    run.model, run.optimizer, run.scheduler = accelerator.prepare(model, optimizer, scheduler)
    accelerator.register_for_checkpointing(run.position)
    return run


def update(run: SimpleNamespace) -> float:
    """One whole window: `save_state` leaves pending gradients out, so a cut inside one is lossy."""
    for _ in range(ACCUMULATION):
        inputs = run.data[run.position.batches]
        with run.accelerator.accumulate(run.model):
            loss = (run.model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
            run.accelerator.backward(loss)
            run.optimizer.step()
            run.scheduler.step()
            run.optimizer.zero_grad()
        run.position.batches += 1
    return loss.item()


def resume(folder: Path, seed: int) -> SimpleNamespace:
    run = build(seed)
    run.accelerator.load_state(str(folder))
    return run


job = weightproof.Job(
    build=build,
    step=update,
    save=lambda run, folder: run.accelerator.save_state(str(folder)),
    load=resume,
    steps=8,
)
