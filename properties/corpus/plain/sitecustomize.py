"""For runs without weightproof: note the weights after each update, and die after STOP_AFTER."""

import hashlib
import itertools
import os

if log := os.environ.get("UPDATES"):
    from torch.optim.optimizer import register_optimizer_step_post_hook

    updates = itertools.count(1)

    def note(optimizer, *_):
        weights = [p for group in optimizer.param_groups for p in group["params"]]
        if not any(p.grad.any() for p in weights if p.grad is not None):
            return  # It only makes the optimizer's slots, for a load.
        with open(log, "a") as file:
            print(
                hashlib.sha256(repr([p.tolist() for p in weights]).encode()).hexdigest(), file=file
            )
        if next(updates) == int(os.environ["STOP_AFTER"]):
            os._exit(0)

    register_optimizer_step_post_hook(note)
