"""Lightning with a checkpoint after every step, and a DataLoader that cannot say where it was."""

import lightning
import torch

import weightproof


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch, index):
        return (self.slope * batch - batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def train(watch):
    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        watch.folder, save_last=True, every_n_train_steps=1
    )
    callbacks = [saving, watch.lightning()]
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, logger=False, callbacks=callbacks)
    last = watch.folder / "last.ckpt"
    loader = torch.utils.data.DataLoader(torch.arange(1.0, 5.0))
    trainer.fit(Line(), loader, ckpt_path=last if last.exists() else None)


job = weightproof.Loop(train)
