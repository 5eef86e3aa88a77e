"""What a worker imports, and how to tell whether that is installed."""

from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec
from typing import ClassVar

from weightproof.adapters.library import RUNTIME, Library

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1") | {
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
}
"""Bit-for-bit comparisons need one order of summation."""


class Platform:
    name: str
    runtime: str
    """The module whose definitions the source can use."""
    install: str
    """What to tell somebody who does not have the framework."""
    packages: tuple[str, ...] = ()
    """The modules whose absence shows that at once, without starting a worker."""
    variables: Mapping[str, str] = {}
    """The environment variables that select the framework. Scripts set them too."""
    preload: tuple[str, ...] = ()
    """Slow modules that the framework imports on first use, and that forks should inherit."""
    prelude: str = ""
    """Source that a worker runs once, and that scripts do without."""
    fork: ClassVar[bool] = True
    """Whether a process that has only imported the framework can be forked."""
    slowness: float = 1
    """Its share of a budget, by how long starting it and a few dozen programs take."""

    @cached_property
    def library(self) -> Library:
        shared = (f"{RUNTIME}{module}" for module in ("defaults", "repairs", "reach", "verdict"))
        return Library(*shared, self.runtime)

    def absent_package(self) -> str | None:
        """One of `packages` that the current environment lacks."""
        return next((package for package in self.packages if not find_spec(package)), None)
