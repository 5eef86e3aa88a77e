"""Reading a run after each call, for whatever drives or observes it."""

import contextlib
from collections.abc import Callable
from typing import Any

from weightproof.check.recording import Reading
from weightproof.check.start import UserCall
from weightproof.state.discovery import Discovery
from weightproof.state.leaf import State
from weightproof.state.randomness import seed_global
from weightproof.state.walk import Walk


class StateReader:
    """Serves one start."""

    def __init__(self, discovery: Discovery, seed: int, reseed: bool) -> None:
        self.discovery, self._seed, self.reseeds = discovery, seed, reseed
        self._ignored: set[str] = set()

    def prepare(self, call: UserCall) -> None:
        if self.reseeds and call.kind in ("step", "action"):
            seed_global(self._seed + 1_000_003 * call.position)

    def read_output(self, output: Any) -> State:
        found = self.discovery.of_output(output)
        self._ignored |= found.ignored
        return found.state

    def read(self, call: UserCall, walk: Callable[[], Walk], rank: int = 0) -> Reading:
        """The state if the call asks for it. Then the call's overrides are made."""
        if not (call.read or call.overrides):
            return Reading()
        found = walk()
        for path, its_rank, value in call.overrides:
            # If the path is missing or read-only, the controller sees no effect.
            with contextlib.suppress(Exception):
                if its_rank in (None, rank):
                    found.writers[path](value)
        ignored = sorted(found.ignored | self._ignored)
        return Reading(found.state, owners=found.owners, unread=found.unread, ignored=ignored)
