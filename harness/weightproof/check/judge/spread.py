"""Judging training that is not repeatable bit for bit, by how far uninterrupted runs are apart."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from weightproof.check.judge.compare import Comparison, Difference
from weightproof.check.program import PlannedCall
from weightproof.check.recording import Reading
from weightproof.program.tolerance import across_environments
from weightproof.state.leaf import Leaf, State, differing

REPEATS = 4
"""The runs that the twin is compared with."""
MARGIN = 10.0
"""How many times further from the twin than any of them a sound run may be."""


class Spread:
    def __init__(self, twin: Sequence[Reading], others: Sequence[Sequence[Reading]]) -> None:
        self._gaps: dict[str, dict[int, float]] = defaultdict(dict)
        """For each leaf that varies, the widest gap after each number of steps."""
        for readings in others:
            for position, (one, other) in enumerate(zip(twin, readings, strict=False)):
                got, expected = _leaves(other), _leaves(one)
                for key in differing(got, expected):
                    gap = _gap(got.get(key), expected.get(key))
                    self._gaps[key][position] = max(gap, self._gaps[key].get(position, 0))

    def covers(self, difference: Difference, position: int) -> bool:
        gaps, expected = self._gaps.get(difference.key), difference.expected
        if gaps is None and difference.leaf.kind in ("position", "end"):
            return False
        # One number at one step is too small a sample, so the gaps of later steps count too.
        widest = max((g for at, g in (gaps or {}).items() if at <= 2 * position + 3), default=0)
        size = np.abs(expected.numbers).max(initial=0) if expected else 0
        return bool(_gap(difference.got, expected) <= across_environments(MARGIN, widest, size))


class WithinSpread(Comparison):
    """What is loaded must match exactly what was saved. Later steps may be as far off as any."""

    def __init__(self, spread: Spread) -> None:
        self._spread = spread
        self._hidden_by_noise: set[str] = set()
        """What was loaded wrong by so little that no later step could show it to be erased."""

    def states(self, call: PlannedCall, got: State, expected: State) -> list[Difference]:
        found = super().states(call, got, expected)
        beyond = [d for d in found if not self._spread.covers(d, call.position)]
        if call.kind == "load":
            self._hidden_by_noise = {d.key for d in found if d not in beyond}
            return found
        return [d for d in found if d in beyond or d.key in self._hidden_by_noise]

    def outputs(self, call: PlannedCall, got: State, expected: State) -> list[Difference]:
        found = super().outputs(call, got, expected)
        return [d for d in found if not self._spread.covers(d, call.position)]


def _leaves(reading: Reading) -> State:
    return {**(reading.state or {}), **reading.output}


def _gap(got: Leaf | None, expected: Leaf | None) -> float:
    """It is infinite for what is no number, such as a generator's state."""
    if not (got and expected) or not 0 < got.numbers.size == expected.numbers.size:
        return np.inf
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.abs(got.numbers - expected.numbers).max(), nan=np.inf))
