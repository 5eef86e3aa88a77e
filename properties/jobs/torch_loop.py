"""A plain torch loop: AdamW, a schedule, a GradScaler, an EMA and a shuffled DataLoader.

Everything above `job` is ordinary training code. `job` is all the glue that weightproof needs.
"""

from pathlib import Path

import torch
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, TensorDataset

import weightproof

STEPS = 12


class Training:
    PARTS = ("model", "optimizer", "scheduler", "scaler", "ema")

    def __init__(self, seed: int) -> None:
        torch.manual_seed(seed)
        self.seed, self.step = seed, 0
        self.data = TensorDataset(torch.randn(40, 6), torch.randint(3, (40,)))
        self.model = nn.Sequential(
            nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3)
        )
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.scheduler = OneCycleLR(self.optimizer, max_lr=0.05, total_steps=STEPS)
        self.scaler = torch.amp.GradScaler("cpu", init_scale=256.0, growth_interval=5)
        self.ema = AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(0.9))
        self.batches = iter(())

    def next_batch(self) -> list[torch.Tensor]:
        """Each epoch has its own seed, so the step alone says where in the data a run is."""
        if (batch := next(self.batches, None)) is not None:
            return batch
        epoch, done = divmod(self.step, len(self.data) // 8)
        order = torch.Generator().manual_seed(self.seed + epoch)
        loader = DataLoader(self.data, batch_size=8, shuffle=True, generator=order)
        self.batches = iter(loader)
        for _ in range(done):
            next(self.batches)
        return next(self.batches)

    def train_step(self) -> float:
        inputs, labels = self.next_batch()
        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model.train()(inputs), labels)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.scheduler.step()
        self.ema.update_parameters(self.model)
        self.step += 1
        return loss.item()

    @torch.no_grad()
    def validate(self) -> float:
        inputs, labels = self.data.tensors
        return nn.functional.cross_entropy(self.ema.eval()(inputs), labels).item()

    def save(self, folder: Path) -> None:
        parts = {name: getattr(self, name).state_dict() for name in self.PARTS}
        torch.save({**parts, "step": self.step, "rng": torch.get_rng_state()}, folder / "last.pt")

    @classmethod
    def resume(cls, folder: Path, seed: int) -> "Training":
        run, checkpoint = cls(seed), torch.load(folder / "last.pt")
        for name in cls.PARTS:
            getattr(run, name).load_state_dict(checkpoint[name])
        run.step = checkpoint["step"]
        torch.set_rng_state(checkpoint["rng"])
        return run


job = weightproof.Job(
    build=Training,
    step=Training.train_step,
    save=Training.save,
    load=Training.resume,
    steps=STEPS,
    actions={"validate": Training.validate},
)
