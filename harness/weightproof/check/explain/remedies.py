"""What to add to the user's code, for each common loss. A library's module knows its own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from weightproof.check.judge import restarts
from weightproof.check.judge.generators import Redrawn
from weightproof.check.judge.harm import StateChange
from weightproof.check.judge.restarts import Restarts
from weightproof.check.recording import Reading, Stack, family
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
AFTER_AN_ACTION = (
    "a restart without {action} is exact, so the checkpoint lacks what that changes in {lost}: "
    "save that it has happened, and make the same change in `load` before the state is restored"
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

    save: Stack = ()
    load: Stack = ()
    holds: frozenset[str] = frozenset()
    """The excerpts of the weights that were found in it."""

    @classmethod
    def of(cls, restarts: Restarts) -> "SaveAndLoad":
        """Of several files, the largest."""
        twin = restarts.twin
        files = {
            family(name): file for reading in twin.readings for name, file in reading.files.items()
        }
        names = [name for name in restarts.read if name in twin.wrote and name in files]
        if (name := max(names, key=lambda name: files[name].size, default=None)) is None:
            return cls()
        versions = (
            f for r in twin.readings for n, f in r.files.items() if family(n) in restarts.read
        )
        return cls(
            twin.wrote[name], restarts.read[name], frozenset().union(*(f.holds for f in versions))
        )

    def advice(self, get: str, put: str, *, is_saved: bool = False) -> str:
        """Under a library's trainer, the one line that calls it does both, and is not named."""
        lines = self.save[:1], self.load[:1]
        save, load = (f" ({line[0]})" if line and lines[0] != lines[1] else "" for line in lines)
        if is_saved:
            return f"it is in the checkpoint. The next step must find it as {put} leaves it{load}"
        return f"put {get} into the checkpoint{save}, and load it with {put}{load}"


def of_redrawn(redrawn: Redrawn, batch: Sequence[str]) -> str:
    if batch and redrawn.was_drawn_before_the_save:
        return (
            f"put {' and '.join(batch)} into the checkpoint, and after a restart use that instead "
            "of drawing it again. Or draw each batch only after the save"
        )
    return (
        "draw nothing between restoring it and the first step that an uninterrupted run does not "
        "draw there too: restore it later, or seed each shuffle from a constant and the epoch"
    )


def of_position(reading: Reading) -> str:
    own = support_for(reading.trainer).position
    return f"{own}. Otherwise {_POSITION}" if own else _POSITION


def of_loss(changes: Sequence[StateChange], lines: SaveAndLoad) -> str:
    """The changes are those of one component, the clearest first."""
    own = [change.leaf for change in changes if change.leaf.excerpt]
    elsewhere = (changes[0].at.expected.state or {}).values()
    others = {
        leaf.excerpt
        for leaf in elsewhere
        if leaf.role == "declared" and leaf.component != changes[0].component
    }
    is_saved = any(leaf.excerpt in lines.holds - others for leaf in own)
    return _of_loss(changes, partial(lines.advice, is_saved=is_saved))


def as_code(changes: Sequence[StateChange]) -> tuple[str, str] | None:
    """The expression to save and the statement that loads `saved`, if that is all it takes."""
    code: list[tuple[str, str]] = []
    _of_loss(changes, lambda get, put: code.append((get, put)) or "noted")  # type: ignore[func-returns-value]
    return code[0] if code else None


def _of_loss(changes: Sequence[StateChange], lines: Callable[[str, str], str]) -> str:
    leaf, reading = changes[0].leaf, changes[0].at.expected
    if leaf.kind == "memory":
        return "a load replaces objects, so look this one up anew after the load, or on each use"
    owner = reading.owners.get(leaf.owner)
    lost = Lost([change.leaf for change in changes], owner, lines)
    savers = [one.library for one in reading.owners.values() if one.kind == "saver"]
    for package in (reading.trainer, owner.library if owner else "", *savers):
        if remedy := support_for(package).remedy(lost):
            return remedy
    if remedy := randomness.remedy(lost):
        return remedy
    if owner and leaf.role == "declared" and owner.kind != "callback":
        return lines(f"{owner.access}.state_dict()", f"{owner.access}.load_state_dict(saved)")
    return lines(leaf.access, f"{leaf.access} = saved")
