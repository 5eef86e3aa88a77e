"""Another documented way to do something gives what the usual way gives."""

from collections.abc import Iterator

import numpy as np

from weightproof.oracles.violation import Check, Near, Probe, Violation, contrast
from weightproof.program import operations as ops
from weightproof.program.contract import Contract
from weightproof.program.history import Array, History, identical_but_for_nan

NAME = "equivalence"
NEEDS = ("usage",)
PRECEDENCE = 6


def check_usages(history: History, contract: Contract) -> Iterator[Check]:
    for op, _, event in history.each(ops.Usage):
        seen, step = event.views["usage"], event.step.number
        paths = dict.fromkeys(name.partition("/")[2] for name in sorted(seen, key=_role))
        promised = {_label(path) for path in paths if f"expected/{path}" in seen}
        for path in (path for path in paths if _label(path) in promised):
            got, expected = seen.get(f"got/{path}"), seen.get(f"expected/{path}")
            limit = _limit(expected, seen.get(f"tolerance/{_label(path)}"))
            if _agree(got, expected, limit):
                yield None
                continue
            wanted = Probe(step, f"expected/{path}", "usage")
            yield Violation(
                op.name,
                step,
                f"{path}: the value {contrast(got, expected, types=not limit)}",
                Probe(step, f"got/{path}", "usage"),
                Near(wanted, limit) if limit else wanted,
            )


def _role(name: str) -> str:
    """What is expected sorts first, since a missing value says more than an unexpected one."""
    return name.partition("/")[0]


def _label(path: str) -> str:
    return path.partition("[")[0]


def _limit(expected: Array | None, share: Array | None) -> float:
    if expected is None or share is None or expected.dtype.kind != "f":
        return 0.0
    finite = np.abs(expected[np.isfinite(expected)])
    return float(share) * max(float(finite.max(initial=0)), float(np.finfo(np.float32).tiny))


def _agree(got: Array | None, expected: Array | None, limit: float) -> bool:
    if got is None or expected is None or not limit or got.dtype.kind == "U":
        return identical_but_for_nan(got, expected)
    return got.shape == expected.shape and np.allclose(got, expected, rtol=0, atol=limit)
