"""MMEngine's Runner, with a moving average. With --lossy, the model has dropout."""

import sys

import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner

torch.serialization.load = torch.load = lambda *arguments, load=torch.load, **keywords: load(
    *arguments, **keywords | {"weights_only": False}
)  # Its checkpoints hold objects of its own, which torch no longer loads by default.


class Regression(BaseModel):
    def __init__(self) -> None:
        super().__init__()
        dropout = torch.nn.Dropout(0.3 if "--lossy" in sys.argv else 0)
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), dropout, torch.nn.Linear(8, 1))

    def forward(self, inputs: torch.Tensor, mode: str) -> dict[str, torch.Tensor]:
        return {"loss": (self.net(inputs) - inputs[:, :1]).square().mean()}


torch.manual_seed(0)
Runner(
    Regression(),
    work_dir=sys.argv[1],
    train_dataloader={
        "dataset": [{"inputs": row} for row in torch.randn(12, 4)],
        "batch_size": 4,
        "sampler": {"type": "DefaultSampler", "shuffle": True},
        "collate_fn": {"type": "default_collate"},
    },
    optim_wrapper={"optimizer": {"type": "Adam", "lr": 0.05}},
    param_scheduler={"type": "StepLR", "step_size": 1, "gamma": 0.5},
    train_cfg={"by_epoch": True, "max_epochs": 3},
    custom_hooks=[{"type": "EMAHook", "momentum": 0.1}],
    randomness={"seed": 0},
    resume=True,
).train()
