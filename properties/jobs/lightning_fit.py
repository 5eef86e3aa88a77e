"""Lightning, resumed from the `last.ckpt` that its own ModelCheckpoint writes after each epoch."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import weightproof


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3))

    def training_step(self, batch: list[torch.Tensor], index: int) -> torch.Tensor:
        inputs, labels = batch
        return nn.functional.cross_entropy(self.net(inputs), labels)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.05)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, step_size=1, gamma=0.5)]

    # Lightning saves no random state. Without these two, shuffling and dropout start over.
    def on_save_checkpoint(self, checkpoint: dict) -> None:
        checkpoint["rng"] = torch.get_rng_state()

    def on_load_checkpoint(self, checkpoint: dict) -> None:
        torch.set_rng_state(checkpoint["rng"])


def train(watch: weightproof.Watch) -> None:
    lightning.seed_everything(watch.seed)
    data = TensorDataset(torch.randn(24, 6), torch.randint(3, (24,)))
    trainer = lightning.Trainer(
        max_epochs=4,
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[ModelCheckpoint(watch.folder, save_last=True), watch.lightning()],
    )
    last = watch.folder / "last.ckpt"
    loader = DataLoader(data, batch_size=8, shuffle=True)
    trainer.fit(Classifier(), loader, ckpt_path=last if last.exists() else None)


job = weightproof.Loop(train)
