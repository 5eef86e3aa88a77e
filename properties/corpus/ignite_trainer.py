"""PyTorch-Ignite's engine and `Checkpoint` handler. With --lossy, the schedule is left out."""

import sys
from pathlib import Path

import torch
from ignite.engine import Events, create_supervised_trainer
from ignite.handlers import Checkpoint, DiskSaver

out = Path(sys.argv[1])
torch.manual_seed(0)
inputs = torch.randn(12, 4)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, inputs[:, :1]), 4)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters(), 0.05)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
trainer = create_supervised_trainer(model, optimizer, torch.nn.MSELoss())
kept = {"trainer": trainer, "model": model, "optimizer": optimizer}
if "--lossy" not in sys.argv:
    kept["schedule"] = schedule
trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: schedule.step())
trainer.add_event_handler(
    Events.EPOCH_COMPLETED, Checkpoint(kept, DiskSaver(out, require_empty=False))
)
if found := sorted(out.glob("checkpoint_*.pt"), key=lambda path: int(path.stem[11:])):
    Checkpoint.load_objects(kept, found[-1])
if trainer.state.epoch < 4:
    trainer.run(loader, max_epochs=4)
