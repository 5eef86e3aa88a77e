"""How a run is compared with its twin after one call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from weightproof.check.program import PlannedCall
from weightproof.check.recording import END, Reading
from weightproof.state.leaf import Leaf, State, differing


@dataclass
class Difference:
    got: Leaf | None
    expected: Leaf | None

    def __post_init__(self) -> None:
        leaf = self.expected or self.got
        assert leaf
        self.leaf, self.key, self.component = leaf, leaf.key, leaf.component

    @property
    def is_plain(self) -> bool:
        """Whether it is in a counter, a flag or their like. Shared memory is more than that."""
        return self.leaf.role == "incidental" and self.leaf.kind != "memory"


D = TypeVar("D", bound=Difference)


def by_component(found: Iterable[D]) -> dict[str, list[D]]:
    groups: dict[str, list[D]] = {}
    for difference in found:
        groups.setdefault(difference.component, []).append(difference)
    return groups


def differences(got: State, expected: State) -> list[Difference]:
    return [Difference(got.get(key), expected.get(key)) for key in differing(got, expected)]


class Comparison:
    """Decides what counts as different. Here every bit does; a subclass allows for a tolerance."""

    def states(self, call: PlannedCall, got: State, expected: State) -> list[Difference]:
        return differences(got, expected)

    def outputs(self, call: PlannedCall, got: State, expected: State) -> list[Difference]:
        return differences(got, expected)


class CallPair:
    """One call in a run and in its twin, and what differs after it."""

    def __init__(self, call: PlannedCall, got: Reading, expected: Reading, by: Comparison) -> None:
        self.call, self.got, self.expected = call, got, expected
        self.outputs = by.outputs(call, got.output, expected.output)
        self.state: list[Difference] = []
        if got.state is not None and expected.state is not None:
            unread = got.unread.keys() | expected.unread.keys()
            found = by.states(call, got.state, expected.state)
            self.state = [d for d in found if d.leaf.path not in unread]

    @classmethod
    def of(
        cls, call: PlannedCall, got: Reading, twin: Sequence[Reading], by: Comparison
    ) -> "CallPair":
        """`twin` has one reading after its build, and one for each entry of the trajectory."""
        expected = twin[len(call.trajectory)]
        if call.interrupts:  # Neither returns anything, but a loop that is loaded may be over.
            is_over = call.kind == "load" and expected.has_ended
            expected = replace(expected, output={END.key: END} if is_over else {})
        return cls(call, got, expected, by)
