"""LightningCLI, which takes all its settings from the command line."""

import lightning
import torch
from lightning.pytorch.cli import LightningCLI


class Regression(lightning.LightningModule):
    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(dropout))
        self.rows = torch.randn(12, 4)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return (self.net(batch) - 1).square().mean()

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(self.rows, 4)


LightningCLI(Regression, seed_everything_default=0, save_config_callback=None)
