"""A violation as a script that needs only the framework."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from weightproof.adapters import syntax
from weightproof.adapters.adapter import Adapter
from weightproof.adapters.source import block, call, lines
from weightproof.oracles.violation import Near, Order, Probe, Unlike, Violation
from weightproof.program import describe
from weightproof.program.history import Array, Error, History
from weightproof.program.plan import Step
from weightproof.reference.expect import Estimate
from weightproof.results.words import in_plain_words
from weightproof.targets.host import PYTHON_MISTAKES, Host
from weightproof.targets.render import StepSource, processes
from weightproof.targets.runner import Runner
from weightproof.targets.short.draft import Draft, drafts
from weightproof.targets.short.layout import comment
from weightproof.workers.worker import Snippet


def standalone(
    runner: Runner,
    history: History,
    violation: Violation,
    *,
    verify: bool,
    remarks: Sequence[str] = (),
) -> str:
    """A short script if it is seen to fail as the program did, and otherwise the long one.

    At most one script is run, unless `verify` allows more. `remarks` are added to the header.
    """
    adapter, event = runner.adapter, history.events[violation.step]
    header = header_of(runner.versions, [violation.summary, *remarks])
    survives = not (event.error and event.error.type in ("Hang", "ProcessDied"))
    for draft in islice(drafts(adapter, history, violation), (2 if verify else 1) * survives):
        if source := _checked(runner, f"{header}\n{draft.source}", draft, event.error):
            return source
    whole = partial(write, adapter, runner.versions, history, violation, remarks=remarks)
    return whole(watchful=verify and run(runner, whole()) == 0)


def run(runner: Host, source: str) -> int | None:
    """A script's exit status, or `None` if it broke down. The worker spares it the slow imports."""
    outcome = outcome_of(runner, source)
    slipped = outcome.get("in_script") and outcome["type"] in {*PYTHON_MISTAKES, "SyntaxError"}
    return None if slipped else outcome.get("status")


def outcome_of(runner: Host, source: str, variables: Sequence[str] = ()) -> dict[str, Any]:
    worker = runner.worker
    # A script's decorators, devices and ranks would take the place of the worker's own.
    is_apart = any(mark in source for mark in ("\n@", "logical_device", "init_process_group"))
    with worker.folder() as folder, worker.in_fresh_process() if is_apart else nullcontext():
        (path := folder / "script.py").write_text(source, encoding="utf-8")
        running = call("outcome_of_script", str(path), variables)
        (reply,) = worker.run([Snippet(runner.preparation(quickly=False), running)])
    return reply.value or {}


def _checked(runner: Runner, source: str, draft: Draft, error: Error | None) -> str | None:
    """The script up to the line that fails, if that is its assertion or the same crash."""
    readings = [reading for reading in draft.readings if reading.recorded is not None]
    outcome = outcome_of(runner, source, [reading.variable for reading in readings])
    if not outcome.get("line"):
        return None
    statements = syntax.parse(source).body
    failing = next(s for s in reversed(statements) if s.lineno <= outcome["line"])
    if draft.readings:
        repeated = all(r.is_repeated_by(outcome["values"].get(r.variable)) for r in readings)
        own_lines = (source.splitlines()[number - 1].strip() for number in outcome["lines"])
        asserts = any(line.startswith(("assert ", "np.testing.")) for line in own_lines)
        shows = failing is statements[-1] and asserts and repeated
        shows &= outcome["type"] == "AssertionError"
    else:
        assert error
        shows = (outcome["type"], outcome["function"]) == (error.type, error.function)
    return "\n".join([*source.splitlines()[: failing.end_lineno], ""]) if shows else None


def write(
    adapter: Adapter,
    versions: Mapping[str, str],
    history: History,
    violation: Violation,
    *,
    watchful: bool = False,
    stored: str = "",
    remarks: Sequence[str] = (),
) -> str:
    """The long script: the worker's own source, followed by the definitions that it uses.

    `watchful` reads the state after every step, for a bug that only shows when watched.
    `stored` is source that stands in for the first process, where that ran in another environment.
    """
    expected = violation.expected
    earlier = expected.probe if isinstance(expected, Near) else expected
    probes = {"got": violation.got} | {"expected": earlier}
    places = {name: probe for name, probe in probes.items() if isinstance(probe, Probe)}
    steps = [event.step for event in history.events[: violation.step + 1]]
    error = history.events[violation.step].error
    last_read = [violation.step] if error and error.reading else []
    watched = range(len(steps)) if watchful else last_read

    own = {name: probe for name, probe in places.items() if not probe.twin}
    parts = _parts(adapter, steps, own, watched, names_only=isinstance(expected, Order))
    apart = parts if parts[-1].ranks else parts[:-1]
    others = {f"process_{i}": part for i, part in enumerate(apart, start=1)}
    body = [_calling(name, part, "in_new_process") for name, part in others.items()]
    if stored:
        body[0] = stored
        del others["process_1"]
    body += [part.source for part in parts[len(apart) :]]
    if history.twins and isinstance(earlier, Probe) and earlier.twin:
        twin_steps = [event.step for event in history.twins[0].events]
        for i, part in enumerate(_parts(adapter, twin_steps, {"expected": earlier}, ())):
            others[name := f"twin_{i + 1}" if i else "twin"] = part
            body.append(_calling(name, part))

    may_refuse = violation.got is not None and steps[-1].after.unsettled
    story = "\n\n\n".join(
        [
            block("def story(folder)", *body, _closing(violation)),
            *(
                block(f"def {name}(folder)", source, f"return [{', '.join(results)}]")
                for name, (source, results, _) in others.items()
            ),
        ]
    )
    main = f"raise SystemExit(verdict(story{', may_refuse=True' * may_refuse}))"
    main = block('if __name__ == "__main__"', main)
    imports, definitions = adapter.library.needed_by(f"{story}\n{main}")
    settings = [f"os.environ[{key!r}] = {value!r}" for key, value in adapter.variables.items()]
    return "\n".join(
        [
            header_of(versions, [violation.summary, *remarks]),
            lines(settings and "import os\n", *settings),
            f"{imports}\n\n\n{story}\n\n",
            "# What follows only builds data and reads state.\n\n",
            f"{definitions}\n\n\n{main}\n",
        ]
    )


def header_of(versions: Mapping[str, str], remarks: Sequence[str]) -> str:
    seen_on = ", ".join(f"{package} {version}" for package, version in versions.items())
    texts = [*map(in_plain_words, remarks), f"This fails on {seen_on}."]
    return lines(*(line for text in texts for line in comment(text)))


class _Part(NamedTuple):
    """What one process runs, or one group of ranks."""

    source: str
    results: list[str]
    """Which of `got` and `expected` it reads."""
    ranks: int


def _parts(
    adapter: Adapter,
    steps: Sequence[Step],
    probes: Mapping[str, Probe],
    watched: Sequence[int],
    *,
    names_only: bool = False,
) -> list[_Part]:
    parts = []
    for sources in processes(adapter, steps):
        source, results = [], []
        for written in sources:
            number = written.step.number
            source += [f"# {describe.operation(written.step.op)}", written.source]
            source += written.views.values() if number in watched else ()
            for variable, probe in probes.items():
                if probe.step == number:
                    source.append(f"{variable} = {_reading(written, probe, names_only)}")
                    results.append(variable)
        parts.append(_Part(lines(*source), results, adapter.ranks(sources[0].step.after)))
    return parts


def _reading(written: StepSource, probe: Probe, names_only: bool) -> str:
    names = f"list({written.views[probe.view]})"
    return names if names_only else written.reading(probe.view, probe.name)


def _calling(name: str, part: _Part, through: str = "") -> str:
    called = f"{through}({name}, folder)" if through else f"{name}(folder)"
    called = f"on_ranks({part.ranks}, {name}, folder)" if part.ranks else called
    return f"[{', '.join(part.results)}] = {called}" if part.results else called


def _closing(violation: Violation) -> str:
    match expected := violation.expected:
        case None:
            return 'return "no error", "no error", True'
        case Probe():
            return "return got, expected, identical(got, expected)"
        case Near():
            return f"return got, expected, within(got, expected, {expected.tolerance!r})"
        case Estimate():
            return lines(
                f"expected = {_literal(expected.value)}  # in float64, from the state before",
                f"tolerance = {_literal(expected.tolerance)}",
                "return got, expected, within(got, expected, tolerance)",
            )
        case Unlike():
            wrong = _literal(expected.value)
            return f"return got, {expected.description!r}, not identical(got, {wrong})"
        case Order():
            return lines(
                f"expected = {list(expected.names)!r}",
                "got = [name for name in got if name in expected]",
                "return got, expected, got == expected",
            )
    return lines(
        f"expected = {_literal(expected)}", "return got, expected, identical(got, expected)"
    )


def _literal(array: Array) -> str:
    array = np.asarray(array)
    if array.dtype.kind == "U":
        return repr(array.item())
    text = repr((array if array.dtype.kind in "biu" else array.astype(np.float64)).tolist())
    return (
        f"np.array({text.replace('inf', 'np.inf').replace('nan', 'np.nan')}, {array.dtype.name!r})"
    )
