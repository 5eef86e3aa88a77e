"""The model that an evaluation runs is one that training had."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from weightproof.check.judge.habits import Habits
from weightproof.check.judge.one_run.run import Breach, by_owner, some
from weightproof.check.judge.origins import Origin, Origins, parameters
from weightproof.check.recording import Reading
from weightproof.state.leaf import Leaf, same


@dataclass
class EvaluatedModel:
    """One model of the evaluation, as it is about to be run."""

    name: str
    weights: list[Leaf]
    reading: Reading
    habits: Habits
    origins: Origins

    @classmethod
    def all_of(cls, readings: Sequence[Reading], habits: Habits) -> list["EvaluatedModel"]:
        """Those that are called and have the shapes of trained weights, the most alike first."""
        origins, shapes, found = Origins(habits), {leaf.shape for leaf in habits.trained}, []
        for reading in readings:
            called = [
                path for fact in reading.facts if fact.kind == "called" for path in fact.paths
            ]
            leaves = (leaf for leaf in (reading.state or {}).values() if not leaf.rank)
            for name, weights in by_owner(parameters(leaves)).items():
                if not called or any(f"{path}.".startswith(f"{name}.") for path in called):
                    found.append(cls(name, weights, reading, habits, origins))
        everything = {leaf.shape for leaf in parameters(habits.last.values())}

        def likeness(model: EvaluatedModel) -> tuple[int, int]:
            own = [leaf.shape for leaf in model.weights]
            return sum(shape in shapes for shape in own), sum(shape in everything for shape in own)

        most = max(map(likeness, found), default=(0, 0))
        return [model for model in found if likeness(model) == most and any(most)]

    @cached_property
    def _sources(self) -> dict[str, set[Origin]]:
        return {leaf.key: self.origins.of(leaf) for leaf in self.weights}

    @cached_property
    def trained(self) -> list[Leaf]:
        """Those that have a value which training has made."""
        return [
            leaf for leaf in self.weights if any(map(self._is_trained, self._sources[leaf.key]))
        ]

    @cached_property
    def doubtful(self) -> list[Leaf]:
        """Those that are neither trained nor frozen weights. They may be merged, or not loaded."""
        sources = self._sources
        frozen = {
            key
            for key in sources
            if any(
                k not in self._moving
                for k, _ in sources[key]
                if self.habits.leaves[k].role == "declared" and self._is_in_a_trained_model(k)
            )
        }
        return [
            leaf for leaf in self.weights if leaf not in self.trained and leaf.key not in frozen
        ]

    def identity(self) -> str:
        """Which state of the training it is."""
        if not self.trained:
            return "made from the trained weights"
        key, index = max(
            self._sources[self.trained[0].key],
            key=lambda origin: (
                origin[1] in self._steps(self.trained),
                origin[1],
                origin[0] in self._moving,
            ),
        )
        leaf, is_last = self.habits.leaves[key], index == len(self.habits.states) - 1
        what = "the average " if leaf.kind == "average" or key in self.habits.averages else ""
        return f"{what}{leaf.owner or leaf.component} as it was {'at the end' if is_last else f'after step {index}'}"

    def breach(self, dependent: Sequence[Leaf] = ()) -> Breach | None:
        """Of the doubtful weights, those that are `dependent` were shown to follow the training."""
        arrived = {key for leaf in self.trained for key, _ in self._sources[leaf.key]}
        owners = {self.habits.leaves[key].owner for key in arrived}
        missed = [
            x
            for x in parameters(self.habits.trained)
            if x.key not in arrived and (x.owner in owners or not owners)
        ]
        shapes = {leaf.shape for leaf in missed}
        unloaded = [x for x in self.doubtful if x not in dependent and x.shape in shapes]
        keys = {leaf.key for leaf in missed}
        if unloaded or not (self.trained or dependent):
            return self._not_loaded(unloaded, keys)
        if mix := self._mix():
            return mix
        for fact in self.reading.facts:
            if fact.kind == "drops" and not fact.value and self.name in fact.paths:
                what = f"{self._named} is run{fact.line} with its dropout on"
                remedy = "call eval() on the model before it is run, or before it is exported"
                return Breach(f"{self.name}.mode", 0, "in training mode", what, remedy)
        return None

    @cached_property
    def _moving(self) -> set[str]:
        return {leaf.key for leaf in self.habits.trained}

    @property
    def _named(self) -> str:
        place = self.reading.places.get(self.weights[0].variable)
        return f"{self.name} ({place})" if place else self.name

    def _is_in_a_trained_model(self, key: str) -> bool:
        """A frozen copy of the whole model, such as a reference, holds no frozen weights of it."""
        return self.habits.leaves[key].owner in {leaf.owner for leaf in self.habits.trained}

    def _is_trained(self, origin: Origin) -> bool:
        key, index = origin
        first = self.habits.first.get(key)
        return key in self.habits.moves and not (
            first and same(first, self.habits.states[index][key])
        )

    def _steps(self, leaves: Sequence[Leaf]) -> set[int]:
        """The readings at which training had all of them."""
        return set.intersection(*({n for _, n in self._sources[leaf.key]} for leaf in leaves))

    def _not_loaded(self, unloaded: Sequence[Leaf], keys: set[str]) -> Breach:
        total = len(self.weights)
        if not unloaded:
            what = f"{self._named} has the frozen weights, but nothing that training has changed"
            return Breach(
                self.name,
                0,
                "adapter dropped",
                what,
                "load the adapter too, or merge it before you save",
                keys,
            )
        label, count = (
            ("partly loaded", f"{len(unloaded)} of the {total}")
            if self.trained
            else ("not loaded", f"all {len(unloaded)}")
        )
        what = f"{count} trained weights of {self._named} are as initialised: {some(unloaded)}"
        remedy = "make sure that these weights are in the file, and load it strictly"
        for fact in (fact for fact in self.reading.facts if fact.kind == "missing keys"):
            what += f". The load{fact.line} is not strict: it misses the key {fact.value}"
            remedy = "give the keys the names that this model has, and load with strict=True"
            break
        return Breach(self.name, 0, label, what, remedy, keys)

    def _mix(self) -> Breach | None:
        """Training itself may end with such a mix, if it loads its best weights only in part."""
        end = len(self.habits.states) - 1
        updated = [
            x
            for x in self.trained
            if all(
                self.habits.moves_always(k) or k not in self._moving
                for k, _ in self._sources[x.key]
            )
        ]
        steps = {leaf.key: min(n for _, n in self._sources[leaf.key]) for leaf in updated}
        if not updated or (self._steps(updated) - {end}) or len(set(steps.values())) == 1:
            return None
        if self._steps(updated) and min(steps.values()) >= end - 1:
            return None
        earliest, latest = min(steps.values()), max(steps.values())
        older, newer = ([x for x in updated if steps[x.key] == step] for step in (earliest, latest))
        what = (
            f"{self._named} is no state that training had: {len(older)} weights are those after step "
            f"{earliest} ({some(older)}), and {len(newer)} those after step {latest} ({some(newer)})"
        )
        keys = {key for leaf in newer for key, _ in self._sources[leaf.key]}
        remedy = "one load has covered only a part of the model: make it strict, and match its keys"
        return Breach(self.name, 0, "a mix of two steps", what, remedy, keys)
