"""What a short script reads, and the assertion that it ends in."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from weightproof.adapters.public import PublicApi
from weightproof.oracles.violation import Near, Probe, Unlike, Violation
from weightproof.program.history import Array, History, identical
from weightproof.reference.expect import Estimate

HALF_PRECISION = 1e-2
"""How far two runs of one program may differ, if only one of them was optimized by a compiler."""


@dataclass(frozen=True)
class ValueRead:
    """A variable of the script, and where it gets its value."""

    variable: str
    probe: Probe
    expression: str | None
    """`None` for the expression that the worker used."""
    recorded: Array | None = None
    """What a script with the program's own weights and data must read again."""
    tolerance: float = HALF_PRECISION
    index: str = ""

    def is_repeated_by(self, value: Array | None) -> bool:
        if self.recorded is None:
            return True
        if value is None or value.shape != self.recorded.shape:
            return False
        return np.allclose(value, self.recorded.astype(float), 0, self.tolerance, equal_nan=True)


@dataclass(frozen=True)
class Assertion:
    readings: tuple[ValueRead, ...]
    source: str
    comment: str = ""


def assertion(
    history: History, violation: Violation, handle: str, api_at: Callable[[Probe], PublicApi]
) -> Assertion | None:
    """`None` if there is no short one that every correct framework would satisfy."""
    probe, expected = violation.got, violation.expected
    assert probe
    if probe.value(history) is not None and not api_at(probe).can_show(probe.name):
        return None

    def reading(variable: str, probe: Probe) -> ValueRead:
        api, holder = api_at(probe), {"live": handle, "previous": "previous"}.get(probe.view)
        expression = api.value(holder, probe.name) if holder else None
        if probe.view.startswith("snapshot "):
            expression = api.in_snapshot(probe.view.split()[1], probe.name.split("/")[1:])
        comparable = api.exact and not probe.name.startswith("rng/")  # Generators are read at once.
        value = probe.value(history)
        comparable &= value is not None and value.dtype.kind != "U"
        return ValueRead(variable, probe, expression, value if comparable else None)

    def compared(variable: str, other: Probe) -> tuple[ValueRead, ...]:
        pair = reading(variable, other), got
        # If the value has moved, only its name says where a correct framework would have it.
        same_place = (other.name, other.view) == (probe.name, probe.view)
        moved = same_place and pair[0].expression != got.expression
        return tuple(replace(r, expression=None) for r in pair) if moved else pair

    if (value := probe.value(history)) is None:
        count = probe.view == "live" and api_at(probe).count(handle, probe.name)
        if not (count and isinstance(expected, Probe)):
            return None
        counts = ValueRead("expected", expected, count), ValueRead("got", probe, count)
        return Assertion(
            counts, 'assert got >= expected, f"{got} of {expected} variables are left"'
        )
    got, before = reading("got", probe), Probe(probe.step - 1, probe.name)
    match expected:
        case Near(probe=other, tolerance=tolerance) if tolerance:
            source = f"np.testing.assert_allclose(got, expected, rtol=0, atol={tolerance!r})"
            return Assertion(compared("expected", other), source)
        case (Probe() as other) | Near(probe=other) if other.value(history) is not None:
            pair = compared("expected", other)
            is_public = all(one.expression for one in pair)
            usual = "np.testing.assert_equal(got, expected)"
            return Assertion(pair, api_at(probe).equality if is_public else usual)
        case Unlike() if violation.component == "precision":
            source = 'assert np.any(got.view("uint32") % 2**13), "it was rounded to 16 bits"'
            return Assertion((got,), source, "Rounding to 16 bits clears the last 13 of a float32.")
        case Unlike(description=description) if identical(value, before.value(history)):
            source = f"assert not np.array_equal(got, before), {'expected ' + description!r}"
            return Assertion(compared("before", before), source)
        case np.ndarray() if probe.view == "settings":
            attribute = ValueRead("got", probe, probe.name.partition(" = ")[2])
            return Assertion((attribute,), f"np.testing.assert_equal(got, {expected})")
        case np.ndarray() if expected.dtype.kind in "bU":
            return Assertion((got,), f"np.testing.assert_equal(got, {expected.tolist()!r})")
        case np.ndarray():
            return _of_one_element(got, value, Estimate(expected, np.zeros(())), "")
        case Estimate():
            comment = "The expected value was computed from the same numbers with NumPy in float64."
            return _of_one_element(got, value, expected, comment)
    return None


def _of_one_element(
    got: ValueRead, value: Array, wanted: Estimate, comment: str
) -> Assertion | None:
    """The element that is furthest off, against a literal."""
    if value.shape != wanted.value.shape or not value.size or value.dtype.kind == "U":
        return None
    value, expected = value.astype(float), wanted.value.astype(float)
    gaps, tolerances = np.abs(value - expected), np.broadcast_to(wanted.tolerance, value.shape)
    worst = np.unravel_index(np.argmax(gaps - tolerances), value.shape)  # or the first NaN
    if not np.isfinite(expected[worst]):
        return None
    gap = gaps[worst] if np.isfinite(gaps[worst]) else 1.0
    atol = float(f"{2 * max(tolerances[worst], gap / 100):.0e}")  # never less than the tolerance
    index = f"[{', '.join(map(str, worst))}]" if worst else ""
    got = replace(got, recorded=np.asarray(value[worst]), tolerance=atol / 2, index=index)
    source = f"np.testing.assert_allclose(got, {expected[worst]:.9g}, rtol=0, atol={atol})"
    return Assertion((got,), source, comment)
