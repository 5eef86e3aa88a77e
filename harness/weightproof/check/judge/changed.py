"""A restart under changed conditions: other arguments, ranks, code or releases.

It is held to two uninterrupted runs: the `twin` that saved, and one under the new conditions.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from weightproof.check.judge.habits import Habits
from weightproof.check.judge.one_run.run import Breach, by_owner, some
from weightproof.check.judge.origins import is_alike, parameters
from weightproof.check.recording import Recording
from weightproof.state.leaf import Leaf, State, same

_SETTINGS = ("setting", "counter", "number")


@dataclass
class ChangedRestart:
    twin: Recording
    habits: Habits
    cut: int
    restart: Recording
    anew: Recording
    """The changed command, from an empty folder."""

    @cached_property
    def position(self) -> int:
        """The latest step at which the twin had most of the weights that have arrived."""
        values = {leaf.value for leaf in self._loaded.values()}

        def arrived(index: int) -> tuple[int, int]:
            state = self.habits.states[index]
            return sum(
                x.key in state and state[x.key].value in values for x in self.habits.trained
            ), index

        return max(range(1, self.cut + 1), key=arrived)

    @cached_property
    def left_out(self) -> list[Leaf]:
        """What cannot be followed, since it is split between the ranks in another way now."""
        if {leaf.rank for leaf in self._loaded.values()} == {
            leaf.rank for leaf in self._saved.values()
        }:
            return []
        is_split = any(map(_differs_between_ranks, (self._saved, self._loaded)))
        return [leaf for leaf in self._saved.values() if leaf.shape and is_split]

    def lost_state(self) -> Iterator[Breach]:
        """Weights and averages have to arrive somewhere, whatever they are called now."""
        kept = (x for x in self._saved.values() if x.kind != "slot" and x.key in self.habits.moves)
        arrays = [
            x
            for x in kept
            if self.habits.is_like_a_weight(x)
            and self.habits.is_state(x)
            and x.key in self.habits.first
        ]
        for owner, leaves in by_owner(
            x for x in arrays if not self._arrivals(x) and x not in self.left_out
        ).items():
            what = f"{some(leaves)} of {owner} had been trained, and the restart has them nowhere"
            remedy = "map the checkpoint's keys to the names that this code has, and load strictly"
            for fact in (
                fact for fact in self.restart.readings[0].facts if fact.kind == "missing keys"
            ):
                what += f". The load{fact.line} is not strict: it misses the key {fact.value}"
                break
            yield Breach(owner, self.position + 1, "not loaded", what, remedy)

    def misplaced_slots(self) -> Iterator[Breach]:
        """A slot belongs to its weight, which is known by its value."""
        slots = [
            x
            for x in self._saved.values()
            if x.kind == "slot" and x.shape and not x.blank and x not in self.left_out
        ]
        weights = {(leaf.path, leaf.rank): leaf for leaf in parameters(self._saved.values())}
        wrong: list[tuple[Leaf, str]] = []
        for slot in (slot for slot in slots if (slot.about, slot.rank) in weights):
            homes = {leaf.path for leaf in self._arrivals(weights[slot.about, slot.rank])}
            places = [leaf.about for leaf in self._arrivals(slot) if leaf.kind == "slot"]
            if homes and homes.isdisjoint(places):
                wrong.append((slot, places[0] if places else ""))
        for optimizer, leaves in by_owner(slot for slot, _ in wrong).items():
            moved = {slot.about: place for slot, place in wrong if place and slot in leaves}
            if moved:
                pairs = "; ".join(
                    f"those of {old} are now on {new}" for old, new in list(moved.items())[:2]
                )
                what = f"the slots of {optimizer} were loaded by position: {pairs}"
                remedy = (
                    "give the optimizer its parameters in the old order, or save its slots by name"
                )
                yield Breach(optimizer, self.position + 1, "misplaced", what, remedy)
            else:
                what = f"the weights are restored, but not their slots: {some(leaves)}"
                yield Breach(
                    optimizer, self.position + 1, "lost", what, f"load the state of {optimizer} too"
                )

    def overridden_settings(self) -> list[tuple[Leaf, Leaf]]:
        """Each constant that the user has changed and the load has changed back, with the new one."""
        wanted = self.anew.readings[0].state or {} if self.anew.readings else {}
        saved = {
            leaf.path: leaf for leaf in self._saved.values() if leaf.key not in self.habits.moves
        }
        return [
            (leaf, wanted[key])
            for key, leaf in self._loaded.items()
            if leaf.kind in _SETTINGS and leaf.role == "declared" and key in wanted
            if leaf.path in saved and same(leaf, saved[leaf.path]) and not same(leaf, wanted[key])
        ]

    def overridden(self, settings: Sequence[tuple[Leaf, Leaf]]) -> Breach:
        """torch documents that an optimizer's load brings back its options, so that is a hazard."""
        leaf, wanted = min(
            settings, key=lambda pair: (pair[0].kind != "setting", len(pair[0].path))
        )
        what = f"the command sets {leaf.path} to {wanted.value}, and the load sets it back to {leaf.value}"
        remedy = f"set {some(leaf for leaf, _ in settings)} again after the load"
        kind = "hazard" if leaf.kind == "setting" else "defect"
        return Breach(leaf.component, self.position + 1, "no effect", what, remedy, kind=kind)  # type: ignore[arg-type]

    @cached_property
    def _rows(self) -> tuple[Counter[str], Counter[str]] | None:
        """Those seen before and after the restart, and those of a run that is never stopped.

        They can be compared if that run takes whole passes over rows that no augmentation changes.
        """
        readings = *self.twin.readings[: self.position + 1], *self.restart.readings
        seen, whole = (
            Counter(row for r in some for row in r.rows) for some in (readings, self.anew.readings)
        )
        is_comparable = (
            self.restart.has_ended and self.anew.has_ended and len(set(whole.values())) == 1
        )
        return (seen, whole) if is_comparable and seen and seen.keys() <= whole.keys() else None

    @property
    def follows_data(self) -> bool:
        return self._rows is not None

    def displaced_data(self) -> Iterator[Breach]:
        seen, whole = self._rows or (Counter[str](), Counter[str]())
        skipped = len(whole.keys() - seen.keys())
        repeated = (
            sum(count > 1 for count in seen.values()) if max(whole.values(), default=0) == 1 else 0
        )
        if skipped or repeated:
            fates = [(skipped, "are never trained on"), (repeated, "are trained on twice")]
            what = " and ".join(f"{n} of {len(whole)} rows {fate}" for n, fate in fates if n)
            remedy = "keep the global batch size as it was, or save the position in rows and not in steps"
            yield Breach(
                "position in the data",
                self.position + 1,
                "data",
                f"with the restart, {what}",
                remedy,
            )

    @property
    def _saved(self) -> State:
        return self.habits.states[self.position]

    @property
    def _loaded(self) -> State:
        return self.restart.readings[0].state or {}

    def _arrivals(self, leaf: Leaf) -> list[Leaf]:
        """The checkpoint that a script has read is no place to arrive in."""
        places = (one for one in self._by_shape.get(leaf.shape, ()) if one.role == leaf.role)
        return [one for one in places if is_alike(one, leaf)]

    @cached_property
    def _by_shape(self) -> dict[tuple[int, ...], list[Leaf]]:
        found: dict[tuple[int, ...], list[Leaf]] = {}
        known = {
            leaf.variable
            for reading in self.anew.readings[:1]
            for leaf in (reading.state or {}).values()
        }
        for leaf in self._loaded.values():
            if leaf.variable in known or leaf.role == "declared":
                found.setdefault(leaf.shape, []).append(leaf)
        return found


def _differs_between_ranks(state: State) -> bool:
    first = {leaf.path: leaf for leaf in state.values() if not leaf.rank}
    arrays = (leaf for leaf in state.values() if leaf.shape and leaf.kind == "slot")
    return any(
        not same(leaf, first.get(leaf.path)) for leaf in (*arrays, *parameters(state.values()))
    )
