"""The torch example, resumed with one mistake each."""

from dataclasses import replace
from functools import partial

import torch
import torch_loop
from torch.optim.lr_scheduler import OneCycleLR
from torch_loop import Training


def resume(mistakes, folder, seed):
    """A mistake edits the checkpoint or the new run, before the one is loaded into the other."""
    run, checkpoint = Training(seed), torch.load(folder / "last.pt")
    afterwards = [mistake(run, checkpoint) for mistake in mistakes]
    for name in checkpoint.keys() & Training.PARTS:
        getattr(run, name).load_state_dict(checkpoint[name], **checkpoint.get(f"{name} flags", {}))
    run.step = checkpoint["step"]
    torch.set_rng_state(checkpoint.get("rng", torch.get_rng_state()))
    for action in filter(None, afterwards):
        action()
    return run


def making(*mistakes):
    return replace(torch_loop.job, load=partial(resume, mistakes), steps=6, actions={})


def leave_out(part):
    def mistake(run, checkpoint):
        del checkpoint[part]

    return mistake


def keep_fresh(part, suffixes):
    def mistake(run, checkpoint):
        fresh = getattr(run, part).state_dict()
        checkpoint[part] |= {key: value for key, value in fresh.items() if key.endswith(suffixes)}

    return mistake


def swap_slots(run, checkpoint):
    """Those of the normalisation's scale and shift, which have one shape."""
    if slots := checkpoint["optimizer"]["state"]:
        slots[2], slots[3] = slots[3], slots[2]


def schedule_late(run, checkpoint):
    def rebuild():
        run.scheduler = OneCycleLR(run.optimizer, max_lr=0.05, total_steps=torch_loop.STEPS)
        run.scheduler.load_state_dict(checkpoint["scheduler"])

    return rebuild


def repeat_step(run, checkpoint):
    checkpoint["step"] = max(0, checkpoint["step"] - 1)


def assign(run, checkpoint):
    checkpoint["model flags"] = {"assign": True}


no_optimizer = making(leave_out("optimizer"))
no_scheduler = making(leave_out("scheduler"))
no_scaler = making(leave_out("scaler"))
no_ema = making(leave_out("ema"))
no_rng = making(leave_out("rng"))
no_ema_counter = making(keep_fresh("ema", "n_averaged"))
no_statistics = making(keep_fresh("model", ("running_mean", "running_var")))
swapped_slots = making(swap_slots)
late_scheduler = making(schedule_late)
repeated_step = making(repeat_step)
orphaned_optimizer = making(assign)
three_at_once = making(swap_slots, leave_out("scaler"), keep_fresh("ema", "n_averaged"))
