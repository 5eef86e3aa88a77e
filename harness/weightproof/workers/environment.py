"""Where a worker runs."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Environment:
    """An interpreter and what it is started with. The default is the current environment."""

    python: str = sys.executable
    variables: Mapping[str, str] = field(default_factory=dict)
    pins: tuple[str, ...] = ()
    """The pip requirements that were asked for. What the worker imports must satisfy them."""
    flags: tuple[str, ...] = ()
    """The command-line flags that select this environment again, for replay commands."""
