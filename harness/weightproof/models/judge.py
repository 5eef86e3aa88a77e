"""The oracles for whole models. Each is a pure function of the leaves after each step.

State is compared exactly. Only what is computed from it has a tolerance, since equal weights at
other addresses, or merged ones, are summed in another order.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from weightproof.models.history import Event, History
from weightproof.models.program import FIRST_ADAPTER, Recipe
from weightproof.models.source import trains_both
from weightproof.program import refusals
from weightproof.state.leaf import Leaf

RELATIVE_TOLERANCE = 1e-4
"""Of the largest value. float32 sums differ by a hundredth of that, and a lost weight by more."""
SAVED = ("weight", "buffer")
TRAINING = ("train", "set_weights")


class Place(NamedTuple):
    step: int
    view: str
    path: str

    def leaf(self, history: History) -> Leaf | None:
        return history[self.step].views[self.view].get(self.path)


class Violation(NamedTuple):
    component: str
    step: int
    claim: str
    """What went wrong, with a place for the name of the leaf."""
    got: Place | None = None
    expected: Place | None = None
    is_computed: bool = False
    others: int = 0
    """How many further leaves differ in the same way."""
    was: Leaf | None = None
    """What was expected, if that is what another build has."""


Check = Violation | None
"""`None` is a check that held."""


def tolerance(expected: Leaf) -> float:
    return RELATIVE_TOLERANCE * float(np.abs(expected.numbers).max(initial=0)) + 1e-7


def agree(got: Leaf | None, expected: Leaf | None, *, is_computed: bool = False) -> bool:
    """The dtype does not count, as long as it holds the same values."""
    if got is None or expected is None or got.shape != expected.shape:
        return got is expected
    if got.value == expected.value or not (is_computed and expected.numbers.size):
        return got.value == expected.value
    if not np.isfinite(expected.numbers).all():  # Training has diverged, which shows nothing.
        return True
    gaps = np.abs(got.numbers - expected.numbers) if got.numbers.size else np.inf
    return bool(np.all(gaps <= tolerance(expected)))


@dataclass(frozen=True)
class Moment:
    """One step of a history, which is what a check looks at."""

    history: History
    number: int
    recipe: Recipe
    owners: dict[str, str]
    """By path, the adapter that a leaf came with. What is absent belongs to the base."""

    @property
    def event(self) -> Event:
        return self.history[self.number]

    @property
    def before(self) -> Event:
        return self.history[self.number - 1]

    def owner(self, leaf: Leaf) -> str:
        return self.owners.get(leaf.about or leaf.path, "")

    def is_exact(self, leaf: Leaf) -> bool:
        """A merge may rearrange any weight, and leaves those of the base rounded."""
        before, after = self.event.step.before, self.event.step.after
        is_rounded = after.rounded and not self.owner(leaf)
        return leaf.component not in SAVED or not (before.merged or after.merged or is_rounded)

    def compare(
        self,
        claim: str,
        chosen: Callable[[Leaf], object],
        *,
        view: str = "model",
        against: tuple[int, str] | None = None,
        is_computed: bool = False,
    ) -> Iterator[Check]:
        """One check for each component of the chosen leaves, by default against the step before."""
        step, its_view = against = against or (self.number - 1, "model")
        is_computed |= self.recipe.constrains_weights
        new, old = self.event.views[view], self.history[step].views[its_view]
        differing: dict[str, list[str]] = {}
        for path, leaf in {**new, **old}.items():
            if chosen(leaf):
                paths = differing.setdefault(leaf.component, [])
                if not agree(new.get(path), old.get(path), is_computed=is_computed):
                    paths.append(path)
        for component, paths in differing.items():
            if not paths:
                yield None
                continue
            places = Place(self.number, view, paths[0]), Place(*against, paths[0])
            yield Violation(component, self.number, claim, *places, is_computed, len(paths) - 1)


def check_loading(now: Moment) -> Iterator[Check]:
    """A load brings back the values, the ties and the config."""
    step, recipe = now.event.step, now.recipe

    def is_promised(leaf: Leaf) -> bool:
        if leaf.component in ("output", "trainable", "attribute"):
            return False
        if step.name == "deepcopy":
            return True
        if leaf.component == "unsaved buffer":  # It is made anew, and a user's may be a cache.
            return not (recipe.is_own or step.after.cast or now.owners)
        return now.is_exact(leaf) and not (recipe.saves_for_inference and leaf.component in SAVED)

    if step.action == "load":
        yield from now.compare("{} is not what it was before the save", is_promised)


def check_trainable(now: Moment) -> Iterator[Check]:
    """The same weights train as before. A file need not hold what the user has frozen."""
    step, state, earlier = now.event.step, now.event.state, now.number - 1
    if step.after.adapters:
        earlier = next(
            n for n, event in enumerate(now.history) if event.step.after.active == step.after.active
        )
    is_file = step.action == "load" and step.name != "deepcopy"

    def counts(leaf: Leaf) -> bool:
        path = leaf.path
        is_as_built = is_file and agree(state.get(path), now.history[0].state.get(path))
        is_in_use = now.owner(leaf) in ("", step.after.active)
        is_in_both = path in state and path in now.history[earlier].state
        return leaf.component == "trainable" and is_in_both and is_in_use and not is_as_built

    is_meant = (
        step.action in ("freeze", "tie") or step.after.merged or now.recipe.saves_for_inference
    )
    if 0 <= earlier < now.number and not is_meant:
        yield from now.compare("{} has changed", counts, against=(earlier, "model"))


def check_resizing(now: Moment) -> Iterator[Check]:
    """More tokens leave the old rows and the ties as they were, and a tie comes back as it was."""

    def is_kept(leaf: Leaf) -> bool:
        has_shrunk = now.event.views["kept"].get(leaf.path, leaf).shape < leaf.shape
        return leaf.component in (*SAVED, "tie") and not has_shrunk

    if now.event.step.action == "resize":
        yield from now.compare("{} is not what it was before the resize", is_kept, view="kept")
    if now.event.step.action == "tie":
        claim = "{} is not as it was when the model was built"
        yield from now.compare(claim, lambda leaf: leaf.component == "tie", against=(0, "model"))


def check_others(now: Moment) -> Iterator[Check]:
    """An operation leaves alone the weights that it is not about."""
    step, trains = now.event.step, now.event.step.action in TRAINING

    def is_another(leaf: Leaf) -> bool:
        if trains:
            is_meant = now.owner(leaf) == step.after.active or _is_trainable(now.before, leaf.path)
        else:
            is_meant = step.action == "delete" and now.owner(leaf) == step.name
        was_there = leaf.component in SAVED and leaf.path in now.before.state
        is_swapped_out = step.action == "switch" and leaf.path not in now.event.state
        return was_there and now.is_exact(leaf) and not (is_meant or is_swapped_out)

    if step.action in ("save", "freeze", "untie", "add", "switch", "disable", "delete") or (
        trains and now.owners
    ):
        yield from now.compare(f"{step.action} has changed {{}}", is_another)
    if step.action == "set_weights" and "previous" in now.event.views:
        yield from now.compare(
            "changing the loaded model has changed {} of the one that was saved",
            lambda leaf: leaf.component == "weight",
            view="previous",
            against=(now.number - 2, "model"),
        )


def _is_trainable(event: Event, path: str) -> bool:
    flag = event.state.get(f"{path}.requires_grad")
    return flag is not None and flag.value == "True"


def check_predicting(now: Moment) -> Iterator[Check]:
    """The output changes only with an operation that is meant to change it."""

    def is_output(leaf: Leaf) -> bool:
        return leaf.component == "output"

    def trains_the_base(event: Event) -> bool:
        """As PEFT documents, an adapter that trains the base's biases changes all others."""
        shared = (path for path in event.state if path not in now.owners)
        return event.step.action in TRAINING and any(_is_trainable(event, p) for p in shared)

    so_far = list(enumerate(now.history[: now.number + 1]))
    since = max((n for n, event in so_far if trains_the_base(event)), default=0)
    meaning = now.event.step.after.meaning
    first = next(n for n, event in so_far[since:] if event.step.after.meaning == meaning)
    if first < now.number:
        claim = "the output is not what it was"
        yield from now.compare(claim, is_output, against=(first, "model"), is_computed=True)
    if "disabled" in now.event.views and not since:
        claim, base = (
            "with the adapter disabled, the output is not the base's",
            (now.number, "base"),
        )
        yield from now.compare(claim, is_output, view="disabled", against=base, is_computed=True)


def check_next_step(now: Moment) -> Iterator[Check]:
    """The step after a load does what it does to the model that was saved."""
    if not trains_both(now.event.step) or now.recipe.saves_for_inference:
        return
    saved, both = now.history[now.number - 2], now.event.state.keys() & now.event.views["previous"]
    if saved.step.after.merged or (saved.step.after.frozen and now.before.step.name != "deepcopy"):
        return
    steps = [(a.state, b.state) for a, b in pairwise(now.history) if b.step.action == "train"]
    steps.append((saved.state, now.event.views["previous"]))

    def is_state(leaf: Leaf) -> bool:
        """An attribute that no step changes is a setting or a copy of one."""
        moves = any(not agree(old.get(leaf.path), new.get(leaf.path)) for old, new in steps)
        return leaf.component in _STATE and (moves or leaf.component != "attribute")

    yield from now.compare(
        "one step after the load, {} is not what it is in the model that was saved",
        lambda leaf: leaf.path in both and is_state(leaf),
        against=(now.number, "previous"),
        is_computed=True,
    )


def is_refusal(event: Event) -> bool:
    """A library may decline an operation, but not to load what it has saved."""
    step, error = event.step, event.error
    may_decline = step.action not in ("load", "train", "build") or step.name == "deepcopy"
    return error is not None and may_decline and not error.reading and refusals.is_deliberate(error)


def check_errors(now: Moment) -> Iterator[Check]:
    step, error = now.event.step, now.event.error
    action = "copy" if step.name == "deepcopy" else step.action
    if error is None:
        yield None
    elif error.reading:
        yield Violation("running", now.number, f"the model does not run after {action}")
    elif not is_refusal(now.event):
        yield Violation(action, now.number, f"{action} failed")


CHECKS: dict[str, Callable[[Moment], Iterable[Check]]] = {
    "weight-round-trip/loading": check_loading,
    "structure/trainable": check_trainable,
    "structure/resizing": check_resizing,
    "isolation/others": check_others,
    "weight-round-trip/predicting": check_predicting,
    "resume/next_step": check_next_step,
    "no-crash/errors": check_errors,
}
"""Where several fire at one step, the first is the likeliest to name the cause."""
ORACLES = list(dict.fromkeys(name.partition("/")[0] for name in CHECKS))
_STATE = (*SAVED, "unsaved buffer", "attribute")
_CAUSES_FIRST = ("tie", *_STATE, "config")


class Judgement(NamedTuple):
    check: str
    violation: Violation | None
    counts: Counter[str]


def judge(history: History, recipe: Recipe) -> Judgement:
    """It ends at the first violation, since any later one may follow from that."""
    owners, counts = owners_in(history), Counter[str]()
    for number, event in enumerate(history):
        for name, check in CHECKS.items():
            if event.error and check is not check_errors:
                continue
            results = list(check(Moment(history, number, recipe, owners)))
            counts[name] += len(results)
            if found := [violation for violation in results if violation]:
                return Judgement(name, min(found, key=rank), counts)
    return Judgement("", None, counts)


def crossing(history: History, recipe: Recipe) -> Judgement:
    """The last step is a load, by a release that may have other names for the weights."""
    now, counts = Moment(history, len(history) - 1, recipe, owners_in(history)), Counter[str]()
    if now.event.step.action != "load":
        return Judgement("", None, counts)

    def is_in_both(leaf: Leaf) -> bool:
        is_kept = leaf.component in SAVED and now.is_exact(leaf) and not recipe.saves_for_inference
        return is_kept and leaf.path in now.event.state and leaf.path in now.before.state

    checks = {"no-crash/errors": check_errors(now)}
    if not now.event.error:
        checks["weight-round-trip/loading"] = now.compare("{} is not what was saved", is_in_both)
        checks["weight-round-trip/predicting"] = now.compare(
            "the output is not what it was", lambda leaf: leaf.path == "output", is_computed=True
        )
    for name, results in checks.items():
        for violation in results:
            counts[name] += 1
            if violation:
                return Judgement(name, violation, counts)
    return Judgement("", None, counts)


def unlike(change: History, base: History) -> Violation | None:
    """The first leaf that both builds have, and that is not bit for bit the same in both."""
    for n, (new, old) in enumerate(zip(change, base, strict=False)):
        claim = f"{new.step.action} gives another {{}} than on the base"
        found = [
            Violation(leaf.component, n, claim, Place(n, "model", path), was=leaf)
            for path, leaf in old.state.items()
            if path in new.state and not agree(new.state[path], leaf)
        ]
        if found:
            return min(found, key=rank)._replace(others=len(found) - 1)
    return None


def rank(violation: Violation) -> int:
    return (*_CAUSES_FIRST, violation.component).index(violation.component)


def owners_in(history: History) -> dict[str, str]:
    first = history[0]
    paths = first.state if first.step.after.adapters else ()
    found = {path: FIRST_ADAPTER for path in paths if FIRST_ADAPTER in path.split(".")}
    for before, event in pairwise(history):
        if event.step.action in ("add", "switch"):
            found |= dict.fromkeys(event.state.keys() - before.state.keys(), event.step.name)
    return found
