"""The one way from a `Start` to its `Recording`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from weightproof.check.recording import Recording
from weightproof.check.run import folders
from weightproof.check.start import Start

RECORDINGS_KEPT = 64


class Experiments(ABC):
    """A subclass carries out one start at a time, in as many processes as that takes."""

    scratch: Path
    """A folder that all of those processes can reach."""
    on_status: Callable[[str], None] = staticmethod(lambda text: None)
    """Hears how far a long run has come."""
    timeout = 3600.0
    """Seconds after which a start that shows no progress counts as hung."""
    deadline = math.inf
    """When the user's budget ends, by the monotonic clock."""
    forbids_forks = False
    """Set once a fork that has the command's imports was seen to train otherwise."""

    def __init__(self) -> None:
        self.versions: dict[str, str] = {}
        """Those of the packages that the user's code has imported so far."""
        self.record: Callable[[Start], Recording] = lru_cache(RECORDINGS_KEPT)(self.carry_out)

    @abstractmethod
    def carry_out(self, start: Start) -> Recording:
        """Without the cache of `record`, for a start whose files do not last."""

    def discard(self, recording: Recording) -> None:
        """Remove the copies that a start has made."""
        own = [copy for index, copy in recording.copies.items() if index >= 0 and copy]
        for copy in (*own, *recording.left.values()):
            folders.remove(copy.parent)

    @abstractmethod
    def abort(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...
