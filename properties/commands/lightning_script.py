"""Lightning's ModelCheckpoint, with the two hooks that keep the random state."""

import argparse
import os
import tempfile

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader


class Regression(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Dropout(0.2))

    def training_step(self, batch: torch.Tensor, index: int) -> torch.Tensor:
        return (self.net(batch) - 1).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.02)

    def on_save_checkpoint(self, checkpoint: dict) -> None:
        checkpoint["random"] = torch.get_rng_state()

    def on_load_checkpoint(self, checkpoint: dict) -> None:
        torch.set_rng_state(checkpoint["random"])


parser = argparse.ArgumentParser()
parser.add_argument("--save", choices=["renamed", "link", "moved"], default="renamed")
way = parser.parse_args().save
if way != "moved":  # Lightning writes a checkpoint into the temporary folder, and moves it.
    os.makedirs("drafts", exist_ok=True)
    tempfile.tempdir = os.path.abspath("drafts")

lightning.seed_everything(0)
trainer = lightning.Trainer(
    max_epochs=3,
    accelerator="cpu",
    logger=False,
    enable_progress_bar=False,
    callbacks=[ModelCheckpoint("out", save_last="link" if way == "link" else True)],
)
trainer.fit(Regression(), DataLoader(torch.randn(8, 6), batch_size=4), ckpt_path="last")
