"""A violation on a whole model as a person reads it, and as a script."""

import ast
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from weightproof.adapters.source import block, lines
from weightproof.models import source
from weightproof.models.families import Family
from weightproof.models.history import History
from weightproof.models.judge import Place, Violation, agree, tolerance
from weightproof.models.program import ModelProgram, Recipe, Step
from weightproof.models.runtime.leaves import MOST_OUTPUTS
from weightproof.results.records import Explanation
from weightproof.state.arrays import SAMPLE
from weightproof.state.leaf import Leaf
from weightproof.targets.explain import error_details, last_call
from weightproof.targets.script import header_of
from weightproof.targets.short.layout import laid_out
from weightproof.targets.short.tidying import tidy

NUMBERS_SHOWN = 4
UNSAVED = {
    "unsaved buffer": "Register it as a persistent buffer, so that it is in the state dict.",
    "attribute": "Keep it in a buffer or in the state dict, so that it is saved and loaded.",
}


class Sighting(NamedTuple):
    program: ModelProgram
    recipe: Recipe
    history: History
    check: str
    violation: Violation

    @property
    def steps(self) -> list[Step]:
        return [event.step for event in self.history[: self.violation.step + 1]]

    @property
    def summary(self) -> str:
        violation, error = self.violation, self.history[self.violation.step].error
        told = violation.claim.format(violation.got.path) if violation.got else violation.claim
        return f"{told}: {error.with_cause}" if error and not violation.got else told

    def leaves(self) -> tuple[Leaf | None, Leaf | None]:
        got, expected = self.violation.got, self.violation.expected
        old = expected.leaf(self.history) if expected else self.violation.was
        return got.leaf(self.history) if got else None, old


def explain(seen: Sighting) -> Explanation:
    event, others = seen.history[seen.violation.step], seen.violation.others
    carried_out = list(dict.fromkeys(step.position for step in seen.steps[1:]))
    details = [("warning", text) for text in dict.fromkeys(event.warnings)]
    details += [("also differ", f"{others} more like it")] if others else []
    details += error_details(event.error) if event.error else _causes(seen)
    got, expected = map(_text, seen.leaves())
    return Explanation(
        summary=f"{seen.summary} (in {seen.program.model})",
        setup=seen.program.setup,
        timeline=tuple(str(seen.program.operations[n]) for n in carried_out if n is not None),
        failing_step=len(carried_out) - 1 if carried_out else None,
        route=next((s.name for s in reversed(seen.steps) if s.action in ("save", "load")), ""),
        call=last_call(source.of_step(event.step, seen.recipe)),
        got=event.error.headline if event.error else got,
        expected="no error" if event.error else expected,
        details=(*details, ("check", seen.check)),
    )


def _causes(seen: Sighting) -> Iterator[tuple[str, str]]:
    """What a user's model holds outside its state dict, and has lost in the last load."""
    loads = [n for n, step in enumerate(seen.steps) if step.action == "load"]
    if not (loads and seen.recipe.is_own):
        return
    loaded, saved = (seen.history[n].state for n in (loads[-1], loads[-1] - 1))
    unsaved = (leaf for leaf in saved.values() if leaf.component in UNSAVED)
    if lost := [leaf for leaf in unsaved if not agree(loaded.get(leaf.path), leaf)]:
        yield "not saved", ", ".join(leaf.path for leaf in lost[:8])
        yield "to mend", UNSAVED[lost[0].component]


def _text(leaf: Leaf | None) -> str:
    if leaf is None or not leaf.shape:
        return leaf.value if leaf else "absent"
    numbers = ", ".join(f"{number:.6g}" for number in leaf.numbers[:NUMBERS_SHOWN])
    return f"{leaf.layout} with {numbers}, ..."


def script(family: Family, versions: Mapping[str, str], seen: Sighting) -> str:
    story = lines(*_statements(seen))
    if "previous" not in story.replace("previous = model\n", ""):
        story = story.replace("previous = model\n", "")
    story = lines("folder" in story and "folder = tempfile.mkdtemp()", story)
    return _standalone(family, versions, seen, story)


def two_scripts(family: Family, versions: Mapping[str, str], seen: Sighting) -> str:
    """One file, which the old release runs with `save FOLDER` and the new with `load FOLDER`."""
    body, recipe = _statements(seen), seen.recipe
    cut = next(n for n, statement in enumerate(body) if statement.startswith("previous = model"))
    is_compared = bool(seen.violation.got)
    saving = *body[:cut], is_compared and "torch.save(expected, folder + '/expected.pt')"
    loading = body[cut].removeprefix("previous = model\n"), *body[cut + 1 :]
    story = lines(
        "side, folder = sys.argv[1:]",
        block("if side == 'save'", recipe.handing_over, *saving),
        block(
            "else",
            recipe.taking_over,
            is_compared and "expected = torch.load(folder + '/expected.pt')",
            *loading,
        ),
    )
    usage = "# Run it with `save FOLDER` on the old release, then with `load FOLDER` on the new.\n"
    return usage + _standalone(family, versions, seen, story)


def _statements(seen: Sighting) -> list[str]:
    body, violation = list[str](), seen.violation
    places = {"expected": violation.expected, "got": violation.got}
    known = next(filter(None, seen.leaves()), None)
    for number, step in enumerate(seen.steps):
        body.append(source.of_step(step, seen.recipe))
        for variable, place in places.items():
            if place and known and place.step == number:
                body.append(f"{variable} = {_reading(seen, place, known)}")
    if violation.was:  # The base's value is not at hand, but some of its numbers are.
        body += _against_the_base(violation.was)
    elif len({"float" in leaf.dtype for leaf in seen.leaves() if leaf and leaf.dtype}) > 1:
        body.append("assert got.dtype == expected.dtype, (got.dtype, expected.dtype)")
    elif known and known.shape:
        limit = float(f"{tolerance(known):.1g}") if violation.is_computed else 0
        body.append(seen.recipe.assertion.format(limit))
    elif known:
        body.append("assert got == expected, (got, expected)")
    elif (error := seen.history[violation.step].error) and error.reading:
        body.append("predict(model)")
    return body


def _against_the_base(was: Leaf) -> list[str]:
    if not was.shape:
        return [f"assert repr(got) == {was.value!r}, got"]
    size = math.prod(was.shape)
    stride = size // MOST_OUTPUTS | 1 if was.component == "output" else max(1, size // SAMPLE)
    return [
        f"expected = {was.numbers[:SAMPLE].tolist()}",
        f"assert got.flatten()[::{stride}][:{SAMPLE}].tolist() == expected",
    ]


def _reading(seen: Sighting, place: Place, known: Leaf) -> str:
    """A later step may change an array in place, so an earlier one is copied."""
    access = (place.leaf(seen.history) or known).access
    if place.view == "previous":
        access = _renamed(access, "model", "previous")
    is_live = known.shape and known.component != "output" and place.step < seen.violation.step
    return f"copy.deepcopy({access})" if is_live else access


def _renamed(expression: str, old: str, new: str) -> str:
    tree = ast.parse(expression)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id == old:
            node.id = new
    return ast.unparse(tree)


def _standalone(family: Family, versions: Mapping[str, str], seen: Sighting, story: str) -> str:
    """The story, after those of the recipe's and the runtime's definitions that it uses."""
    for definition in reversed(source.definitions(seen.recipe)):
        name = definition.removeprefix("def ").partition("(")[0]
        if definition == seen.recipe.definitions or name in {*_names(story)}:
            story = lines(definition, story)
    tidy(tree := ast.parse(lines(family.library.needed_by(story)[1], story)))
    whole = ast.unparse(tree)
    imports = family.library.imports_for(whole, family.script_variables)
    text = laid_out(whole)
    return f"{header_of(versions, [seen.summary])}\n{imports}\n\n{text.strip()}\n"


def _names(text: str) -> Iterator[str]:
    return (node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name))
