"""What to add to the user's code, for each common loss. A library's module knows its own."""

from collections.abc import Sequence
from typing import NamedTuple

from weightproof.check.judge import restarts
from weightproof.check.judge.harm import StateChange
from weightproof.check.recording import Reading
from weightproof.state import randomness
from weightproof.state.support import Lost, support_for

WRONG_STARTS = {
    restarts.FROM_SCRATCH: "load the checkpoint if there is one, and let an error in loading it "
    "stop the run",
    restarts.IGNORED: "choose the newest checkpoint by its step as a number: as text, 9 comes "
    "after 10",
    restarts.AFTER_THE_END: "save with the checkpoint that the run has ended or stopped early, "
    "and return at once if it says so",
}
GIVE_RESUME = "If the command needs a flag in order to resume, give that flag with --resume"
DISTURBING_SAVE = (
    "saving changes {}: let `save` work on a copy, or put the old value back afterwards"
)
PRODUCT = (
    "whatever decides what goes into that file and when, such as the best score so far or a copy "
    "of the weights, has to be in the checkpoint too"
)
LOADER_WORKERS = (
    "persistent loader workers keep a random state of their own, which no checkpoint holds: set "
    "persistent_workers=False, or seed each sample from its index and the epoch"
)
_POSITION = (
    "save the number of the next epoch or step, start the loop there, and seed any shuffle or "
    "split of the data from a constant and the epoch"
)


class SaveAndLoad(NamedTuple):
    """The lines that write the checkpoint that a restart reads, and that read it."""

    save: str = ""
    load: str = ""

    def advice(self, get: str, put: str) -> str:
        """Under a library's trainer, the one line that calls it does both, and is not named."""
        save, load = (f" ({line})" if line and self.save != self.load else "" for line in self)
        return f"put {get} into the checkpoint{save}, and load it{put and f' with {put}'}{load}"


def of_position(reading: Reading) -> str:
    own = support_for(reading.trainer).position
    return f"{own}. Otherwise {_POSITION}" if own else _POSITION


def of_loss(changes: Sequence[StateChange], lines: SaveAndLoad) -> str:
    """The changes are those of one component, the clearest first."""
    leaf, reading = changes[0].leaf, changes[0].at.expected
    if leaf.kind == "memory":
        return "a load replaces objects, so look this one up anew after the load, or on each use"
    owner = reading.owners.get(leaf.owner)
    lost = Lost([change.leaf for change in changes], owner, lines.advice)
    savers = [one.library for one in reading.owners.values() if one.kind == "saver"]
    for package in (reading.trainer, owner.library if owner else "", *savers):
        if remedy := support_for(package).remedy(lost):
            return remedy
    if remedy := randomness.remedy(lost):
        return remedy
    if owner and leaf.role == "declared" and owner.kind != "callback":
        name = owner.access.removeprefix("run.")
        return lines.advice(f"{name}.state_dict()", f"{name}.load_state_dict(saved)")
    return lines.advice(leaf.path if len(changes) == 1 else leaf.component, "")
