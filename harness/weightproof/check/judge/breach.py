"""What a judge says of a mistake that shows without comparing a restart with its twin."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from weightproof.results.records import Kind
from weightproof.state.leaf import Leaf


class Breach(NamedTuple):
    component: str
    step: int
    """The first step that it affects."""
    label: str
    what: str
    remedy: str
    keys: Set[str] = frozenset()
    """The leaves that it makes wrong. A restart that gets these wrong shows nothing new."""
    if_used: Sequence[Leaf] = ()
    """It counts only if an experiment shows that training depends on these."""
    kind: Kind = "defect"


def some(leaves: Iterable[Leaf]) -> str:
    """Their names, for a sentence."""
    first, *others = dict.fromkeys(leaf.path.removesuffix("._raw_value") for leaf in leaves)
    if len(others) > 1:
        return f"{first} and {len(others)} more"
    return " and ".join([first, *others])


def by_owner(leaves: Iterable[Leaf]) -> dict[str, list[Leaf]]:
    groups: dict[str, list[Leaf]] = {}
    for leaf in leaves:
        groups.setdefault(leaf.holder, []).append(leaf)
    return groups
