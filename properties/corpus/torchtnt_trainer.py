"""TorchTNT's `AutoUnit` with an average. With --lossy, it saves inside its epochs."""

import sys

import torch
from torchtnt.framework import AutoUnit, State, train
from torchtnt.framework.auto_unit import SWAParams
from torchtnt.framework.callbacks.dcp_saver import DistributedCheckpointSaver


class Regression(AutoUnit[torch.Tensor]):
    def compute_loss(self, state: State, data: torch.Tensor) -> tuple[torch.Tensor, None]:
        return (self.module(data) - data[:, :1]).square().mean(), None

    def configure_optimizers_and_lr_scheduler(self, module: torch.nn.Module) -> tuple:
        return torch.optim.SGD(module.parameters(), 0.05), None


torch.manual_seed(0)
loader = torch.utils.data.DataLoader(torch.randn(12, 4), 4)
average = SWAParams(warmup_steps_or_epochs=0, step_or_epoch_update_freq=1, ema_decay=0.9)
unit = Regression(module=torch.nn.Linear(4, 1), swa_params=average)
when = {"save_every_n_train_steps": 2} if "--lossy" in sys.argv else {"save_every_n_epochs": 1}
DistributedCheckpointSaver.restore_from_latest(sys.argv[1], unit)
train(unit, loader, max_epochs=3, callbacks=[DistributedCheckpointSaver(sys.argv[1], **when)])
