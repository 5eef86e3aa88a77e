"""Jobs that resume exactly, although much about them differs after a load."""

import itertools
import time
import weakref
from typing import ClassVar

import numpy as np
from regression import Regression


class Chatty(Regression):
    def __init__(self, seed):
        super().__init__(seed)
        self.start_step, self.began, self.seen = 0, time.monotonic(), []
        self.last_batch = None
        self.ticket = itertools.count()

    def batch(self):
        self.last_batch = super().batch()
        return self.last_batch

    def step(self):
        self.seen.append(super().step())
        return self.seen[-1]

    def restore(self, folder):
        super().restore(folder)
        self.start_step = self.done


class Timed(Regression):
    def step(self):
        return {"loss": super().step(), "took": time.perf_counter_ns()}


class Wasteful(Regression):
    """It draws from the global state, as a DataLoader does, and uses none of it."""

    def step(self):
        np.random.random()
        return super().step()


class Clinging(Regression):
    """It is part of a cycle, and its class holds on to the newest. It refuses to pile up."""

    alive: ClassVar = weakref.WeakSet()

    def __init__(self, seed):
        super().__init__(seed)
        self.itself = Clinging.newest = self
        self.alive.add(self)
        if len(self.alive) > 3:
            raise MemoryError("Old runs are never freed.")


clinging = Clinging.job()
chatty = Chatty.job()
timed = Timed.job(ignore=["output.took", "timer.*"])
wasteful = Wasteful.job()
