"""Judging a golden checkpoint's continuation, which another release may round otherwise."""

import numpy as np

from weightproof.check.judge.compare import Comparison, Difference, by_component
from weightproof.check.program import PlannedCall
from weightproof.program.tolerance import across_environments
from weightproof.state.leaf import State

STATE_SHARE, OUTPUT_SHARE = 0.01, 0.001
"""How far from the record a continuation may be, as a share of how far training moved it."""


class WithinRounding(Comparison):
    """What is loaded must match exactly. What is computed from it may be rounded otherwise."""

    def __init__(self, saved: State) -> None:
        self._saved = saved
        self._loaded_wrong: set[str] = set()

    def states(self, call: PlannedCall, got: State, expected: State) -> list[Difference]:
        found = [d for d in super().states(call, got, expected) if not _is_one_sided_setting(d)]
        if call.kind == "load":
            self._loaded_wrong = {difference.key for difference in found}
        close = set()
        for group in by_component(d for d in found if d.key not in self._loaded_wrong).values():
            votes = [_are_close(difference, self._saved, STATE_SHARE) for difference in group]
            # Most elements are enough: Adam turns rounding in a gradient near 0 into a whole step.
            if _mostly(np.concatenate(votes)):
                comparable = [(d, vote) for d, vote in zip(group, votes, strict=True) if vote.size]
                close |= {d.key for d, vote in comparable if d.leaf.shape or vote.all()}
        return [difference for difference in found if difference.key not in close]

    def outputs(self, call: PlannedCall, got: State, expected: State) -> list[Difference]:
        found = super().outputs(call, got, expected)
        return [d for d in found if not _mostly(_are_close(d, {}, OUTPUT_SHARE))]


def _is_one_sided_setting(difference: Difference) -> bool:
    """Releases add and drop options, such as the keys of an optimizer's groups."""
    option = difference.leaf.kind == "setting" or difference.leaf.role == "incidental"
    return option and None in (difference.got, difference.expected)


def _mostly(votes: np.ndarray) -> bool:
    return bool(2 * votes.sum() > votes.size)


def _are_close(difference: Difference, saved: State, share: float) -> np.ndarray:
    """One answer for each sampled element, or none if rounding cannot explain the difference."""
    got, expected = difference.got, difference.expected
    if not (got and expected) or got.layout != expected.layout:
        return np.empty(0, bool)
    whole = expected.value.lstrip("-").isdigit() and got.value.lstrip("-").isdigit()
    new, old = got.numbers, expected.numbers
    if new.shape != old.shape or "int" in got.layout or (whole and not got.layout):
        return np.empty(0, bool)
    origin = saved[difference.key].numbers if difference.key in saved else np.zeros(0)
    moved = np.abs(old - origin) if origin.shape == old.shape else np.abs(old)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(new - old) <= across_environments(share, moved, np.abs(old)))
