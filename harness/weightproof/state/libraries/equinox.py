"""Equinox, whose `filter_jit` hands JAX its arguments only after it has taken them apart."""

from typing import Any

from weightproof.state.libraries import jax
from weightproof.state.support import Announcer, Support


def _observe(equinox: Any, steps: Announcer) -> None:
    equinox.filter_jit = jax.observed(equinox.filter_jit, steps)


SUPPORT = Support(observe=_observe)
