"""The model that an evaluation runs is one that training had."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from weightproof.check.judge.breach import Breach, by_owner, some
from weightproof.check.judge.one_run.run import Run
from weightproof.check.judge.origins import Origin, Origins, missed_keys, parameters
from weightproof.check.recording import Reading
from weightproof.state.leaf import Leaf, same


@dataclass
class EvaluatedModel:
    """One model of the evaluation, as it is about to be run."""

    name: str
    weights: list[Leaf]
    reading: Reading
    training: Run
    origins: Origins

    @classmethod
    def all_of(cls, readings: Sequence[Reading], training: Run) -> list["EvaluatedModel"]:
        """Those of the models that are called which have most shapes in common with training's."""
        origins, found = Origins(training.habits), []
        for reading in readings:
            called = [p for fact in reading.facts if fact.kind == "called" for p in fact.paths]
            leaves = (leaf for leaf in (reading.state or {}).values() if not leaf.rank)
            for name, weights in by_owner(parameters(leaves)).items():
                if not called or any(f"{path}.".startswith(f"{name}.") for path in called):
                    found.append(cls(name, weights, reading, training, origins))
        trained = {leaf.shape for leaf in training.habits.trained}
        everything = {leaf.shape for leaf in parameters(training.habits.last.values())}

        def likeness(model: EvaluatedModel) -> tuple[int, int]:
            own = [leaf.shape for leaf in model.weights]
            return sum(shape in trained for shape in own), sum(shape in everything for shape in own)

        most = max(map(likeness, found), default=(0, 0))
        return [model for model in found if likeness(model) == most and any(most)]

    @cached_property
    def trained(self) -> list[Leaf]:
        """Its weights that have a value which training has made."""
        return [x for x in self.weights if any(map(self._is_trained, self._sources[x.key]))]

    @cached_property
    def doubtful(self) -> list[Leaf]:
        """Those that are neither trained nor frozen weights. They may be merged, or not loaded."""
        others = (leaf for leaf in self.weights if leaf not in self.trained)
        return [x for x in others if not any(map(self._is_frozen, self._sources[x.key]))]

    def identity(self) -> str:
        """Which state of the training it is."""
        if not self.trained:
            return "weights that are computed from the trained ones"
        habits, steps = self.training.habits, self._steps(self.trained)
        key, step = max(
            self._sources[self.trained[0].key],
            key=lambda origin: (origin[1] in steps, origin[1], origin[0] in self._moving, origin),
        )
        leaf = habits.leaves[key]
        what = "the average in " if leaf.kind == "average" or key in habits.averages else ""
        when = "at the end" if step == self.training.recording.steps else f"after step {step}"
        return f"{what}{leaf.holder}, as it was {when}"

    def breach(self, dependent: Sequence[Leaf] = ()) -> Breach | None:
        """Of the doubtful weights, those that are `dependent` were shown to follow the training."""
        habits = self.training.habits
        arrived = {key for leaf in self.trained for key, _ in self._sources[leaf.key]}
        owners = {habits.leaves[key].owner for key in arrived}
        missed = [
            leaf
            for leaf in parameters(habits.last.values())
            if leaf.key in self._moving - arrived and (leaf.owner in owners or not owners)
        ]
        shapes, keys = {leaf.shape for leaf in missed}, {leaf.key for leaf in missed}
        if unloaded := [x for x in self.doubtful if x not in dependent and x.shape in shapes]:
            return self._not_loaded(unloaded, keys)
        if not (self.trained or dependent):
            what = f"{self._named} has the frozen weights, but nothing that training has changed"
            remedy = "load the adapter too, or merge it before you save"
            return Breach(self.name, 0, "adapter dropped", what, remedy, keys)
        return self._mix() or self._training_mode()

    @cached_property
    def _sources(self) -> dict[str, set[Origin]]:
        return {leaf.key: self.origins.of(leaf) for leaf in self.weights}

    @cached_property
    def _moving(self) -> set[str]:
        return {leaf.key for leaf in self.training.habits.trained}

    @property
    def _named(self) -> str:
        place = self.reading.places.get(self.weights[0].variable)
        return f"{self.name} ({place})" if place else self.name

    def _is_trained(self, origin: Origin) -> bool:
        (key, index), habits = origin, self.training.habits
        return key in habits.moves and not same(habits.first.get(key), habits.states[index][key])

    def _is_frozen(self, origin: Origin) -> bool:
        """A frozen copy of the whole model, such as a reference, holds no frozen weights of it."""
        habits = self.training.habits
        leaf = habits.leaves[origin[0]]
        is_in_a_trained_model = any(leaf.owner == other.owner for other in habits.trained)
        return leaf.key not in self._moving and leaf.role == "declared" and is_in_a_trained_model

    def _steps(self, leaves: Sequence[Leaf]) -> set[int]:
        """The readings at which training had all of them."""
        return set.intersection(*({n for _, n in self._sources[leaf.key]} for leaf in leaves))

    def _not_loaded(self, unloaded: Sequence[Leaf], keys: set[str]) -> Breach:
        label, count = "not loaded", f"all {len(unloaded)} trained"
        if self.trained:
            label, count = "partly loaded", f"{len(unloaded)} of the {len(self.weights)}"
        what = f"{count} weights of {self._named} are as initialised: {some(unloaded)}"
        remedy = "make sure that these weights are in the file, and that the load reaches them"
        if missed := missed_keys(self.reading):
            remedy = "give the keys the names that this model has, and load with strict=True"
        return Breach(self.name, 0, label, what + missed, remedy, keys)

    def _mix(self) -> Breach | None:
        """Training itself may end with such a mix, if it loads its best weights only in part.

        So a weight counts from the step that made it, if every step changes it.
        """
        habits, made = self.training.habits, {}
        for leaf in self.trained:
            sources = self._sources[leaf.key]
            if all(habits.moves_always(key) for key, _ in sources if key in self._moving):
                made[leaf] = min(step for _, step in sources)
        if len(set(made.values())) < 2:
            return None
        end, together = self.training.recording.steps, self._steps(list(made))
        earliest, latest = min(made.values()), max(made.values())
        if together - {end} or (together and earliest >= end - 1):
            return None
        older, newer = ([x for x in made if made[x] == step] for step in (earliest, latest))
        what = (
            f"{self._named} is no state that training had: {len(older)} weights are those after "
            f"step {earliest} ({some(older)}), and {len(newer)} those after step {latest} "
            f"({some(newer)})"
        )
        remedy = "a load has covered only a part of the model: make it strict, and match its keys"
        keys = {key for leaf in newer for key, _ in self._sources[leaf.key]}
        return Breach(self.name, 0, "a mix of two steps", what, remedy, keys)

    def _training_mode(self) -> Breach | None:
        """A model may normalise by its batch on purpose, if training never ran it otherwise."""
        for fact in self.reading.facts:
            if fact.kind == "training mode" and self.name in fact.paths:
                is_meant = fact.value != "dropout" and not self.training.paths("eval mode")
                what = f"{self._named} is run{fact.line} with its {fact.value} on"
                remedy = "call eval() on the model before it is run, or before it is exported"
                breach = Breach(f"{self.name}.mode", 0, "in training mode", what, remedy)
                return None if is_meant else breach
        return None
