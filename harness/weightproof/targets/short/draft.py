"""The short scripts that are worth trying for a violation. None of them has been run yet."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from weightproof.adapters import syntax
from weightproof.adapters.adapter import Adapter
from weightproof.adapters.public import PublicApi
from weightproof.adapters.source import block, lines
from weightproof.oracles.violation import Near, Probe, Violation
from weightproof.program import operations as ops
from weightproof.program.history import Event, History, State
from weightproof.program.refusals import skips_optimizer
from weightproof.targets.render import processes
from weightproof.targets.short import rewriting
from weightproof.targets.short.assertion import ValueRead, assertion
from weightproof.targets.short.layout import laid_out, remark
from weightproof.targets.short.tidying import drop_annotations, tidy


@dataclass(frozen=True)
class Draft:
    source: str
    readings: tuple[ValueRead, ...]
    """What its assertion compares. Without any, the script ends in the step that raises."""


def drafts(adapter: Adapter, history: History, violation: Violation) -> Iterator[Draft]:
    """The likeliest first."""
    steps = [event.step for event in history.events[: violation.step + 1]]
    # What another package builds may have parts that our public expressions know nothing of.
    homes = type(adapter).definitions.__module__, adapter.runtime
    ours = all(home.startswith("weightproof.") for home in homes)
    if not (ours and adapter.public_api) or len(processes(adapter, steps)) > 1:
        return
    if of_usage := _of_usage(adapter, history, violation):
        yield of_usage
    if not all(adapter.public_api(step.after, {}, True).is_usable for step in steps):
        return
    for exact in [False, True] if _any_weights_will_do(history, violation) else [True]:
        if draft := _Writer(adapter, history, violation, exact).draft():
            yield draft


def _of_usage(adapter: Adapter, history: History, violation: Violation) -> Draft | None:
    """A usage is in public API already, and needs nothing of the program around it."""
    step, got, expected = history.events[violation.step].step, violation.got, violation.expected
    if not isinstance(step.op, ops.Usage) or (got and violation.check != "equivalence/usages"):
        return None
    running = adapter.call_of_usage(step.op, step)
    story = f"list({running})"
    if got:
        label, bracket, rest = got.name.partition("/")[2].partition("[")
        index, comparing = bracket + rest, "np.testing.assert_equal(got, expected)"
        if isinstance(expected, Near) and got.value(history) is not None:
            limits = f"rtol=0, atol={expected.tolerance:.3g}"
            comparing = f"np.testing.assert_allclose(got{index}, expected{index}, {limits})"
        story = lines(
            f"seen = {{label: copied(shown) for label, *shown in {running}}}",
            f"got, expected = seen[{label!r}][:2]",
            comparing,
        )
    story = lines("(folder" in running and "folder = tempfile.mkdtemp()", story)
    drop_annotations(tree := syntax.parse(lines(adapter.library.needed_by(story)[1], story)))
    source = re.sub(r"(?m)^Observations = .*\n", "", ast.unparse(ast.fix_missing_locations(tree)))
    imports = adapter.library.imports_for(source, adapter.variables)
    return Draft(
        laid_out(f"{imports}\n\n{source}") + "\n", (ValueRead("got", got, None),) if got else ()
    )


def _any_weights_will_do(history: History, violation: Violation) -> bool:
    """Whether the promise holds whatever the numbers, and the default ones could show it broken.

    Training is judged, and a twin is chosen, by the numbers of the run. Biases and layers other
    than dense ones start with constants, which a new model has as well until it trains.
    """
    expected, step = violation.expected, history.events[violation.step].step
    if isinstance(expected, Near) and not expected.tolerance:
        expected = expected.probe
    if not isinstance(expected, Probe):
        return expected is None or violation.component == "damage"
    dense = all(layer.kind == "dense" for layer in step.after.model.layers)
    has_trained = any(isinstance(e.step.op, ops.Train) for e in history.events[: violation.step])
    is_drawn = dense and not expected.name.endswith(".bias")
    shows = is_drawn or has_trained or violation.component not in ("weight", "output")
    judges_training = isinstance(step.op, ops.Train | ops.Fit) and expected.view == "live"
    return shows and not (expected.twin or judges_training)


@dataclass(frozen=True)
class _Writer:
    adapter: Adapter
    history: History
    violation: Violation
    exact: bool

    def draft(self) -> Draft | None:
        violation, ending = self.violation, None
        if violation.got:
            ending = assertion(self.history, violation, self.adapter.handle, self._api_at)
            if ending is None:
                return None
        readings = ending.readings if ending else ()
        events = self.history.events[: violation.step + 1]
        body = self._run(events, [r for r in readings if not r.probe.twin])
        if of_twin := [r for r in readings if r.probe.twin]:
            heading = lines(remark(), remark("The same training, uninterrupted, must end alike."))
            body += syntax.parse(heading).body + self._run(self.history.twins[0].events, of_twin)
        closing = lines(ending.comment and remark(ending.comment), ending.source) if ending else ""
        return Draft(self._completed(ast.Module(body, []), closing), readings)

    def _api(self, events: Sequence[Event], number: int, view: str = "live") -> PublicApi:
        seen = [event.views[view] for event in events[: number + 1] if view in event.views]
        step = events[number].step
        state = seen[-1] if seen else self._state_of_run_at(step.op)
        assert self.adapter.public_api
        has_load = any(event.step.source for event in self.history.events)
        return self.adapter.public_api(step.after, state, self.exact, has_load)

    def _state_of_run_at(self, op: ops.Base) -> State:
        """A twin is watched only at its end. Until then it has the variables that the run had."""
        events = self.history.events
        return next((e for e in events if e.views and e.step.op == op), events[0]).state

    def _api_at(self, probe: Probe) -> PublicApi:
        history = self.history.twins[0] if probe.twin else self.history
        return self._api(history.events, probe.step, probe.view)

    def _run(self, events: Sequence[Event], readings: Sequence[ValueRead]) -> list[ast.stmt]:
        expansion, body, refusable = rewriting.Expansion(), list[ast.stmt](), list[ast.stmt]()
        sources = [p for part in processes(self.adapter, [e.step for e in events]) for p in part]
        expected = self.violation.expected
        ends_like_twin = isinstance(expected, Probe) and expected.twin and expected.view == "live"
        for event, written in zip(events, sources, strict=True):
            step, source = event.step, written.source
            if event.error and event.error.reading:
                source = lines(source, *written.reads.values())
            if step.number and step.index is None and ends_like_twin:
                source = ""  # the closing prediction
            if not any(r.probe.name == "loss" for r in readings):
                source = source.replace("model.reset_metrics()\n", "")
            if readings and _may_skip_optimizer(event):
                source = lines('warnings.filterwarnings("error", ".*skip.*optimizer")', source)
            api = self._api(events, step.number)
            statements = expansion.statements(source, api)
            for reading in (r for r in readings if r.probe.step == step.number):
                probe = reading.probe
                expression = reading.expression or written.reading(probe.view, probe.name)
                line = f"{reading.variable} = {expression}{reading.index}"
                by_name = expression.startswith("state(")
                statements += (
                    syntax.parse(line).body if by_name else expansion.statements(line, api)
                )
            may_refuse = readings and (
                refusable or step.after.unsettled or _may_skip_optimizer(event)
            )
            (refusable if may_refuse else body).extend(statements)
        if refusable:
            refusal = block(
                "except Exception", remark("To refuse is correct too."), "raise SystemExit(0)"
            )
            (attempt,) = syntax.parse(lines(block("try", "pass"), refusal)).body
            assert isinstance(attempt, ast.Try)
            attempt.body, refusable = refusable, [attempt]
        return body + refusable

    def _completed(self, tree: ast.Module, closing: str) -> str:
        """The statements, tidied, after the imports, definitions and data that they need."""
        library, source = self.adapter.library, ast.unparse(ast.fix_missing_locations(tree))
        # The runtime finds variables by the names of layers, and a state tree is keyed by them.
        if ".name" not in library.needed_by(source)[1] and "state_tree" not in source:
            rewriting.without_names(tree)
        steps, api = ast.unparse(tree), self._api(self.history.events, 0)
        if not self.exact:  # Seeded only once, each new model has other weights.
            first, seeding, rest = steps.partition("keras.utils.set_random_seed(0)\n")
            steps = first + seeding + re.sub(r" *keras.utils.set_random_seed\(0\)\n", "", rest)
        steps = lines(re.search(r"\bfolder\b", steps) and "folder = tempfile.mkdtemp()", steps)
        steps = _with_data(steps, api)
        needed = syntax.parse(library.needed_by(steps)[1]).body
        kept = [node for node in needed if api.in_place_of(ast.unparse(node)) != ""]
        tidy(tree := ast.Module([*kept, *syntax.parse(steps).body], []))
        definitions, story = ast.Module([], []), ast.Module([], [])
        names = [getattr(node, "name", "") for node in tree.body]
        for node, name in zip(tree.body, names, strict=True):
            comes_first = _is_definition(node) and names.count(name) == 1
            (definitions if comes_first else story).body.append(node)
        framed = api.framed(ast.unparse(definitions), ast.unparse(story), closing)
        source = ast.unparse(syntax.parse(framed))
        imports = library.imports_for(source, api.variables(self.adapter.variables))
        return laid_out(f"{imports}\n\n{source}") + "\n"


def _is_definition(statement: ast.stmt) -> bool:
    """Of a function or a class that can stand before the rest, since it reads nothing yet."""
    is_function = isinstance(statement, ast.FunctionDef) and statement.name != "load_damaged"
    return is_function or isinstance(statement, ast.ClassDef)


def _may_skip_optimizer(event: Event) -> bool:
    """Whether a load could leave out an optimizer that does not match, if only it said so."""
    step, source = event.step, event.step.source
    if not (source and source.route.may_skip_optimizer) or skips_optimizer(event):
        return False
    live = getattr(step.op, "into", "") == "live"
    return source.unbuilt or (live and source.setup.untouched and not step.before.untouched)


def _with_data(source: str, api: PublicApi) -> str:
    """One batch becomes `x` and `y`. Several come from a function."""
    calls = set(re.findall(r"\bbatch(?:es)?\(.*?\)", source))
    if not calls or any("=" in call for call in calls):
        return source
    if len(calls) > 1 or re.search(r"\bbatches\(|^x = |np\.inf", source, re.MULTILINE):
        return lines(block("def batch(seed)", f"return tuple({api.batch('seed')})"), source)
    call = calls.pop()
    source = source.replace(f"*{call}", "x, y").replace(f"{call}[0]", "x").replace(call, "(x, y)")
    return lines(f"x, y = {api.batch(call[len('batch(') : -1])}", source)
