"""Drawing programs from a Hypothesis strategy, without running them inside Hypothesis.

Running outside keeps the budget, the reducer and the known findings ours, and stops the first
failure from ending the search.
"""

import threading
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture import data as conjecture

T = TypeVar("T")

_one_at_a_time = threading.Lock()


def sample(strategy: st.SearchStrategy[T], seed: int, count: int) -> list[T]:
    """Up to `count` examples, the same ones for the same seed."""
    examples: list[T] = []

    # All explicit, since under CI the default profile would repeat one run every night.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count + 1,
        phases=[hypothesis.Phase.generate],
        database=None,
        derandomize=False,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def collect(example: T) -> None:
        examples.append(example)

    with _one_at_a_time:
        collect()
        # Hypothesis 6.177 keeps some 6 kB of every run here for good, which a night would feel.
        getattr(conjecture, "_DRAW_CHOICE_DATA", {}).clear()
    return examples[1:] or examples  # the first is always the simplest one
