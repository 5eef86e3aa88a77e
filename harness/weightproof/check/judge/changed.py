"""A restart under changed conditions: other arguments, ranks, code or releases.

It is held to two uninterrupted runs: the `twin` that saved, and one under the new conditions.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from weightproof.check.judge.blame import POSITION
from weightproof.check.judge.breach import Breach, by_owner, some
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.origins import is_alike, missed_keys, parameters
from weightproof.check.recording import Reading, Recording
from weightproof.results.records import Kind
from weightproof.state.leaf import Leaf, State, same

Setting = tuple[Leaf, Leaf]
"""As it was loaded, and as the changed command sets it."""


@dataclass
class ChangedRestart:
    twin: Recording
    habits: Habits
    cut: int
    restart: Recording
    anew: Recording
    """The changed command, from an empty folder. It may fail, if it needs a checkpoint."""

    @cached_property
    def position(self) -> int:
        """The latest step at which the twin had most of the weights that have arrived."""
        values = {leaf.value for leaf in self._loaded.values()}

        def arrived(index: int) -> int:
            state = self.habits.states[index]
            return sum(state[x.key].value in values for x in self.habits.trained if x.key in state)

        return max(range(self.cut, 0, -1), key=arrived)

    @cached_property
    def left_out(self) -> list[Leaf]:
        """What cannot be followed, since it is split between the ranks in another way now."""
        states = self._saved, self._loaded
        before, after = ({leaf.rank for leaf in state.values()} for state in states)
        is_split_anew = before != after and any(map(_differs_between_ranks, states))
        return [leaf for leaf in self._saved.values() if leaf.shape and is_split_anew]

    @property
    def follows_data(self) -> bool:
        return self._rows is not None

    def lost_state(self) -> Iterator[Breach]:
        """Weights and averages have to arrive somewhere, whatever they are called now."""
        habits = self.habits
        lost = (
            leaf
            for leaf in self._followed
            if leaf.kind != "slot" and leaf.key in habits.moves and leaf.key in habits.first
            if habits.is_like_a_weight(leaf) and habits.is_state(leaf) and not self._arrivals(leaf)
        )
        for owner, leaves in by_owner(lost).items():
            what = f"the restart has nothing of what was trained in {some(leaves)}"
            what += missed_keys(self.restart.readings[0])
            remedy = "map the checkpoint's keys to the names that this code has, and load strictly"
            yield self._breach(owner, "not loaded", what, remedy)

    def misplaced_slots(self) -> Iterator[Breach]:
        """A slot belongs to its weight, which is known by its value."""
        weights = {(leaf.path, leaf.rank): leaf for leaf in parameters(self._saved.values())}
        went_to: dict[Leaf, str] = {}
        for slot in (leaf for leaf in self._followed if leaf.kind == "slot" and not leaf.blank):
            weight = weights.get((slot.about, slot.rank))
            homes = {leaf.path for leaf in self._arrivals(weight)} if weight else set()
            places = [leaf.about for leaf in self._arrivals(slot) if leaf.kind == "slot"]
            if homes & self._trainable and homes.isdisjoint(places):
                went_to[slot] = places[0] if places else ""
        for optimizer, slots in by_owner(went_to).items():
            if moved := {slot.about: went_to[slot] for slot in slots if went_to[slot]}:
                pairs = [f"those of {old} are now on {new}" for old, new in moved.items()]
                what = f"the slots of {optimizer} were loaded by position: {'; '.join(pairs[:2])}"
                remedy = "give the optimizer its parameters in the old order, or save slots by name"
                yield self._breach(optimizer, "misplaced", what, remedy)
            else:
                what = f"the weights are restored, but not their slots: {some(slots)}"
                yield self._breach(optimizer, "lost", what, f"load the state of {optimizer} too")

    def overridden_settings(self) -> list[Setting]:
        """Each constant that the user has changed, and that the load has changed back."""
        wanted = self._begun_anew
        saved = {x.path: x for x in self._saved.values() if x.key not in self.habits.moves}
        return [
            (leaf, wanted[key])
            for key, leaf in self._loaded.items()
            if leaf.kind in ("setting", "counter", "number") and leaf.role == "declared"
            if key in wanted and leaf.path in saved
            if same(leaf, saved[leaf.path]) and not same(leaf, wanted[key])
        ]

    def overridden(self, settings: Sequence[Setting]) -> Breach:
        """torch documents that an optimizer's load brings back its options, so that is a hazard."""
        leaf, wanted = min(settings, key=lambda s: (s[0].kind != "setting", len(s[0].path)))
        what = f"the command sets {leaf.path} to {wanted.value}, and the load back to {leaf.value}"
        remedy = f"set {some(leaf for leaf, _ in settings)} again after the load"
        kind: Kind = "hazard" if leaf.kind == "setting" else "defect"
        return self._breach(leaf.component, "no effect", what, remedy)._replace(kind=kind)

    def displaced_data(self) -> Iterator[Breach]:
        if self._rows is None:
            return
        seen, whole = self._rows
        fates = {"are never trained on": len(whole.keys() - seen.keys())}
        if max(whole.values()) == 1:
            fates["are trained on twice"] = sum(times > 1 for times in seen.values())
        if said := [f"{n} of {len(whole)} rows {fate}" for fate, n in fates.items() if n]:
            remedy = "keep the global batch size as it was, or save the position in rows"
            yield self._breach(POSITION, "data", f"with the restart, {' and '.join(said)}", remedy)

    def _breach(self, component: str, label: str, what: str, remedy: str) -> Breach:
        return Breach(component, self.position + 1, label, what, remedy)

    @property
    def _saved(self) -> State:
        return self.habits.states[self.position]

    @property
    def _loaded(self) -> State:
        return self.restart.readings[0].state or {}

    @property
    def _begun_anew(self) -> State:
        return (self.anew.readings[0].state if self.anew.readings else None) or {}

    @cached_property
    def _followed(self) -> list[Leaf]:
        return [] if self.left_out else [leaf for leaf in self._saved.values() if leaf.shape]

    @cached_property
    def _trainable(self) -> set[str]:
        """A weight that the changed command freezes needs no slots."""
        flags = (leaf for leaf in self._loaded.values() if leaf.kind == "trainable")
        return {flag.about for flag in flags if flag.value == "True"}

    @cached_property
    def _rows(self) -> tuple[Counter[str], Counter[str]] | None:
        """Those seen before and after the restart, and those of a run that is never stopped.

        They can be compared if that run takes whole passes over rows that no augmentation changes.
        """
        seen = _count_rows([*self.twin.readings[: self.position + 1], *self.restart.readings])
        whole = _count_rows(self.anew.readings)
        have_ended = self.restart.has_ended and self.anew.has_ended
        is_comparable = have_ended and len(set(whole.values())) == 1 and seen.keys() <= whole.keys()
        return (seen, whole) if seen and is_comparable else None

    def _arrivals(self, leaf: Leaf) -> list[Leaf]:
        places = self._places.get(leaf.shape, ())
        return [place for place in places if place.role == leaf.role and is_alike(place, leaf)]

    @cached_property
    def _places(self) -> dict[tuple[int, ...], list[Leaf]]:
        """By shape. The checkpoint that a script has read is no place to arrive in."""
        known = {leaf.variable for leaf in (*self._begun_anew.values(), *self._saved.values())}
        found: dict[tuple[int, ...], list[Leaf]] = {}
        for leaf in self._loaded.values():
            if leaf.variable in known or leaf.role == "declared":
                found.setdefault(leaf.shape, []).append(leaf)
        return found


def _count_rows(readings: Sequence[Reading]) -> Counter[str]:
    return Counter(row for reading in readings for row in reading.rows)


def _differs_between_ranks(state: State) -> bool:
    first = {leaf.path: leaf for leaf in state.values() if not leaf.rank}
    slots = (leaf for leaf in state.values() if leaf.shape and leaf.kind == "slot")
    return any(not same(x, first.get(x.path)) for x in (*slots, *parameters(state.values())))
