"""A violation as a person reads it: the timeline, the two values, and a picture."""

import ast
import re

import numpy as np

from weightproof.adapters import syntax
from weightproof.oracles.violation import Near, Order, Probe, Unlike, Violation
from weightproof.program import describe
from weightproof.program.history import Array, Error, History, owner_of
from weightproof.program.operations import Program, Save
from weightproof.reference.expect import Estimate
from weightproof.results.records import Curves, Explanation, HeatMap, Number, Permutation, Picture
from weightproof.targets import loads
from weightproof.targets.trigger import with_trigger

TRACEBACK_LINES = 12
HEAT_MAP_SIDE = 12


def explain(program: Program, history: History, oracle: str, violation: Violation) -> Explanation:
    event = history.events[violation.step]
    got = violation.got.value(history) if violation.got else None
    expected = _expected(violation, history)
    details = [("warning", text) for text in dict.fromkeys(event.warnings)]
    details += error_details(event.error) if event.error else []
    if isinstance(violation.expected, Probe) and violation.expected.twin:
        twin = [describe.operation(e.step.op) for e in history.twins[0].events[1:-1]]
        details += [
            ("twin", " > ".join(twin) or "build"),
            ("control", "two uninterrupted runs are identical"),
        ]
    texts = _text(got), _text(expected)
    match violation.expected:
        case None:
            texts = event.error.headline if event.error else "", "no error"
        case Unlike(description=description):
            texts = texts[0], description
        case Order(names=names):
            texts = "\n".join(n for n in event.state if n in names), "\n".join(names)
    timeline, failing = list(map(describe.operation, program.operations)), event.step.index
    if failing is None and event.step.number and not history.twins:  # the closing prediction
        timeline, failing = [*timeline, "predict"], len(timeline)
    return Explanation(
        summary=with_trigger(violation.summary, program),
        setup=describe.setup(program),
        timeline=tuple(timeline),
        failing_step=failing,
        route=_route(history, violation.step),
        layouts=_layouts(history, violation.step),
        got=texts[0],
        expected=texts[1],
        details=tuple(details),
        picture=_picture(history, oracle, violation, got, expected),
    )


def error_details(error: Error) -> list[tuple[str, str]]:
    # Where packages are installed says nothing, and would make reports differ by machine.
    trace = re.sub(r'File "[^"]*-packages/', 'File "', error.traceback)
    details = [("raised in", place)] if (place := _raised_in(trace)) else []
    return [*details, ("traceback", "\n".join(trace.splitlines()[-TRACEBACK_LINES:]))]


def _route(history: History, number: int) -> str:
    steps = [event.step for event in history.events[: number + 1]]
    if isinstance(steps[-1].op, Save):
        return steps[-1].after.checkpoints[-1].route.name
    return next((step.source.route.name for step in reversed(steps) if step.source), "")


def _layouts(history: History, number: int) -> tuple[str, ...]:
    """A load that raises counts too."""
    loaded = next((event for event in history.events[number::-1] if event.step.source), None)
    if loaded is None or loaded.step.source is None:
        return ()
    return loads.layouts(history.events[loaded.step.source.step], loaded)


def last_call(source: str) -> str:
    """The last of the statements' calls of a method, or of a function in a module."""
    statements = (getattr(node, "value", None) for node in ast.walk(syntax.parse(source)))
    calls = (ast.unparse(node.func) for node in statements if isinstance(node, ast.Call))
    named = [name for name in calls if re.fullmatch(r"[\w.]+\.\w+", name)]
    return named[-1].removeprefix("run.") if named else ""


def _raised_in(trace: str) -> str | None:
    """The innermost named function of the package that the program called."""
    trace = re.sub(r'File "/[^"]*/(?=keras/src/)', 'File "', trace)  # a checkout of Keras
    frames = re.findall(r'File "((\w+)/[^"]+)", line \d+, in (\w+)', trace)
    places = [
        f"{file}, {function}" for file, package, function in frames if package == frames[0][1]
    ]
    return next((p for p in reversed(places) if "traceback_utils" not in p), None)


def _expected(violation: Violation, history: History) -> Array | None:
    match expected := violation.expected:
        case (Probe() as probe) | Near(probe=probe):
            return probe.value(history)
        case Estimate():
            return expected.value
    return expected if isinstance(expected, np.ndarray) else None


def _text(array: Array | None) -> str:
    if array is None:
        return "absent"
    shown = array.astype(np.float64) if "float" in array.dtype.name else array
    width = 75 if shown.ndim < 2 else 1000  # A matrix keeps each row on one line.
    return np.array2string(shown, precision=7, threshold=32, max_line_width=width)


def _picture(
    history: History, oracle: str, violation: Violation, got: Array | None, expected: Array | None
) -> Picture | None:
    if violation.moves:
        return Permutation(expected=list(violation.moves), got=list(violation.moves.values()))
    if violation.got is None:
        return None
    name = violation.got.name
    if oracle == "ema-persistence" and name.startswith(("ema/", "weight/")):
        return _curves(history, violation, got, expected)
    if got is None or expected is None or got.shape != expected.shape or got.size < 2:
        return None
    return HeatMap(name=name, got=_matrix(got), expected=_matrix(expected))


def _curves(
    history: History, violation: Violation, got: Array | None, expected: Array | None
) -> Curves:
    assert violation.got
    owner, events = owner_of(violation.got.name), history.events[: violation.step + 1]
    worst = _furthest_apart(got, expected)

    def element(array: Array | None) -> Number:
        return None if array is None or array.size <= worst else _number(array.flat[worst])

    series = {
        label: [element(event.state.get(f"{component}/{owner}")) for event in events]
        for label, component in [("weight", "weight"), ("average", "ema")]
    }
    label = "average" if violation.got.name.startswith("ema/") else "weight"
    series[f"expected {label}"] = [*series[label][:-1], element(expected)]
    return Curves(name=owner, steps=[event.step.op.op for event in events], series=series)


def _furthest_apart(got: Array | None, expected: Array | None) -> int:
    """The flat index of the element that shows the difference best."""
    if got is None or expected is None or got.shape != expected.shape or not got.size:
        return 0
    with np.errstate(invalid="ignore"):
        gaps = np.abs(got.astype(np.float64) - expected.astype(np.float64))
    return int(np.argmax(np.where(np.isfinite(gaps), gaps, 0)))


def _number(value: float) -> Number:
    return float(value) if np.isfinite(value) else None


def _matrix(array: Array) -> list[list[Number]]:
    rows = np.atleast_2d(array.astype(np.float64))
    rows = rows.reshape(-1, rows.shape[-1])[:HEAT_MAP_SIDE, :HEAT_MAP_SIDE]
    return [[_number(value) for value in row] for row in rows]
