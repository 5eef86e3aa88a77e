"""Which pairs of words and which runs of operations a search has tried, to prefer the others."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from statistics import fmean

from weightproof.program import words
from weightproof.program.operations import Program
from weightproof.program.spec import KINDS
from weightproof.targets.trigger import phrase_of

RUN_LENGTH = 3

_PHRASES = {
    "build_optimizer": "building the optimizer before training",
    "callback.per_batch": "a callback that acts after a batch",
    "copy": "copying the model",
    "load_damaged": "a truncated checkpoint",
    "load_damaged.damage=mismatched": "another model's checkpoint",
    "model.head": "an output layer of another width",
    "predict.via=call": "predicting by calling the model",
    "predict.via=loop": "predicting in several batches",
    "set_weights.keep": "arrays that the caller keeps after set_weights",
    "swap_ema.evaluate": "evaluating with the averages swapped in",
    "recompile.same_optimizer": "recompiling with the old optimizer",
    "freeze.same_optimizer": "freezing a layer with the old optimizer",
    "thaw.same_optimizer": "unfreezing a layer with the old optimizer",
}
"""The words that a finding's summary leaves out, or that it words to stand beside another."""


CHECKED = {
    "ema-persistence/recurrence": "that averages follow the weights",
    "ema-persistence/loading": "that averages survive a load",
    "ema-persistence/setting": "that averages can be set",
    "ema-persistence/swapping": "that swapping averages in is undone",
    "ema-persistence/finalizing": "that averages are put in place at the end",
    "ema-persistence/empty_fit": "that a fit without steps keeps the weights",
    "equivalence/usages": "other documented ways to save, load, step and convert",
    "isolation/own_state": "that an operation leaves other state alone",
    "isolation/other_objects": "that it leaves copies and the caller's arrays alone",
    "isolation/new_slots": "that slots which are made without a step are empty",
    "no-crash/errors": "that nothing raises",
    "reassignment/assigning": "that an assignment is seen",
    "reassignment/using": "that training uses what was assigned",
    "reassignment/refusing": "that an assignment is refused clearly",
    "replicas/agreement": "that ranks agree",
    "resume/parts": "that schedulers, scalers and averaged models survive a load",
    "resume/twin": "that an interrupted run ends like an uninterrupted one",
    "slot-order/loading": "that slots survive a load",
    "slot-order/setting": "that slots can be set",
    "slot-order/layout": "the order of slots",
    "slot-order/rolling_back": "going back to before the first step",
    "structure/variables": "that no variable is added",
    "structure/loading": "that ties and frozen weights survive a load",
    "structure/freezing": "that frozen weights stay as they are",
    "structure/settings": "that settings survive a load",
    "structure/options": "that an object keeps the options that it was given",
    "training-step/reference": "a step against the reference",
    "training-step/formula": "an optimizer against its published formula",
    "training-step/consequences": "constraints, and the buffers of an averaged model",
    "training-step/callbacks": "callbacks against their documented rules",
    "training-step/random_state": "that dropout draws new masks",
    "training-step/precision": "the dtypes after a step",
    "weight-round-trip/setting": "that weights can be set",
    "weight-round-trip/loading": "that weights survive a load",
    "weight-round-trip/predicting": "that predictions use the current weights",
    "weight-round-trip/damage": "that a truncated or mismatched checkpoint is refused",
}
"""What each check of the oracles looks at."""


class Coverage:
    def __init__(self) -> None:
        self._tried: Counter[tuple[str, ...]] = Counter()

    def novelty(self, program: Program) -> float:
        """A mean, since a sum would favour the longest and slowest programs."""
        return sum(
            fmean(1 / (1 + self._tried[item]) for item in items)
            for items in _items(program)
            if items
        )

    def add(self, program: Program) -> None:
        for items in _items(program):
            self._tried.update(items)

    def uses(self, word: str) -> int:
        return self._tried[word,]

    def least_tried(self, vocabulary: frozenset[str], count: int) -> list[str]:
        return sorted(vocabulary - words.DEFAULTS, key=lambda w: (self.uses(w), w))[:count]

    def gaps(self, vocabulary: frozenset[str]) -> list[str]:
        plain = vocabulary - words.DEFAULTS
        unused = dict.fromkeys(in_words(word) for word in sorted(plain) if not self.uses(word))
        pairs = list(combinations(sorted(plain), 2))
        operations = vocabulary & words.OPERATIONS.keys()
        runs = sum(item[0] == ">" for item in self._tried)
        return [
            *([f"No program had: {'; '.join(unused)}."] if unused else []),
            f"{sum(not self._tried[pair] for pair in pairs)} of {len(pairs)} pairs of features "
            "never met in one program.",
            f"{len(operations) ** RUN_LENGTH - runs} of {len(operations) ** RUN_LENGTH} "
            f"sequences of {RUN_LENGTH} operations never ran.",
        ]


def in_words(word: str) -> str:
    if phrase := _PHRASES.get(word) or phrase_of(word, set()):
        return phrase
    owner, _, option = word.partition(".")
    if any(owner in kinds for kinds in KINDS.values()):
        return f"{phrase_of(f'algorithm={owner}', set())} with {option}"
    return re.sub("[._=]", " ", word)


def idle_checks(names: Iterable[str]) -> str:
    """They are named like `slot-order/rolling_back`."""
    said = "; ".join(CHECKED[name] for name in names)
    return f"No program gave the occasion to check: {said}."


def _items(program: Program) -> list[list[tuple[str, ...]]]:
    used, names = sorted(words.of_program(program)), [op.op for op in program.operations]
    runs = {(">", *names[i : i + RUN_LENGTH]) for i in range(len(names) - RUN_LENGTH + 1)}
    return [[(word,) for word in used], list(combinations(used, 2)), sorted(runs)]
