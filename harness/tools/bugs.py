"""Maintains the records of the shipped bugs. `docs/known-bugs.md` says how to use it."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import tomlkit
from tomlkit.items import Table

from weightproof.adapters.registry import adapter
from weightproof.errors import RepairDoesNotApply
from weightproof.known import baseline, bugs
from weightproof.models import registry
from weightproof.models.subject import WholeModels
from weightproof.results.records import Symptom
from weightproof.search.patterns import Pattern, classes_in
from weightproof.search.reduce import Reduction, reduce
from weightproof.search.subject import Failure, Subject
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

GENERATED = "<!-- `python harness/tools/bugs.py manual` writes the rest of this page. -->"
FRAMEWORKS = {
    "keras-": "Keras 3",
    "tf-keras-": "tf-keras",
    "torch-": "torch",
    "torch-distributed-": "torch.distributed",
    "tensorflow-": "TensorFlow",
    "tf1-graph-": "TensorFlow",
    "flax-": "Flax, Optax and Orbax",
    "transformers-": "transformers",
    "peft-": "PEFT",
    "keras-mxnet-": "keras-mxnet",
}
"""By how the name of a bug starts."""


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("target")
@click.argument("names", nargs=-1)
@click.option("--first", is_flag=True, help="Only the first witness of each bug.")
def check(target: str, names: tuple[str, ...], first: bool) -> None:
    """Test the records of these bugs, or of all, on one target."""
    chosen = [bug for bug in bugs.shipped() if not names or bug.name in names]
    sound = True
    with _started(target) as subject:
        for bug in (bug for bug in chosen if target in bug.targets and bug.kind != "withdrawn"):
            problems = list(_problems(subject, bug, first_only=first))
            click.echo("\n  ".join([f"{'WRONG' if problems else 'ok':<6}{bug.name}", *problems]))
            sound &= not problems
    raise SystemExit(not sound)


@main.command()
@click.argument("target")
@click.argument("name")
@click.argument("programs", nargs=-1, required=True)
def add(target: str, name: str, programs: tuple[str, ...]) -> None:
    """Reduce programs on a target, and add them as witnesses to an existing record.

    A program is a witness file, the id of a shipped witness, or JSON. All other bugs are repaired
    meanwhile, so that it cannot turn into one of them.
    """
    path = bugs.FOLDER / f"{name}.toml"
    document = tomlkit.parse(path.read_text())
    taken = {other.id for bug in bugs.shipped() for other in bug.witnesses}
    with _started(target) as subject, subject.repaired(_other_repairs(subject, name)):
        for given in programs:
            data = (
                json.loads(given) if given.startswith("{") else baseline.witness_at(given).program
            )
            program = subject.program_type.model_validate(data)
            if not (examination := subject.examine(program)).failures:
                raise click.ClickException(f"{given} passes on {target}.")
            case = reduce(subject, Reduction(program, examination.failures[0], examination))
            id, symptom = case.failure.symptom.id_on(target), Pattern.of(case.failure).symptom
            id = symptom.id_on(target, name) if id in taken else id
            taken.add(id)
            row = table_of(id, target, symptom, case.failure.error, case.program, case.neighbour)
            if subject.kind != "target":
                row["subject"] = subject.kind
            document.setdefault("witnesses", tomlkit.aot()).append(row)
            path.write_text(tomlkit.dumps(document))
            click.echo(f"{id}  {_compact(case.program)}: {case.failure.summary}")


@main.command()
@click.argument("page", type=click.Path(exists=True, path_type=Path), default="docs/findings.md")
def manual(page: Path) -> None:
    """Write the counts and the list of bugs into the manual."""
    head = page.read_text(encoding="utf-8").partition(GENERATED)[0]
    page.write_text("\n".join([head + GENERATED, *_listing()]) + "\n", encoding="utf-8")


def _listing() -> Iterator[str]:
    groups: dict[str, list[bugs.Bug]] = {title: [] for title in FRAMEWORKS.values()}
    for bug in bugs.shipped():
        prefix = max((prefix for prefix in FRAMEWORKS if bug.name.startswith(prefix)), key=len)
        groups[FRAMEWORKS[prefix]] += [bug] * (bug.kind != "withdrawn")
    yield "\n| Framework | Defects | Hazards | Also in another | Repaired | Publicly reported |"
    yield "|---|---|---|---|---|---|"
    for title, group in groups.items():
        facts = [
            (b.kind == "defect", b.kind == "hazard", b.same_as, b.repair, b.report) for b in group
        ]
        counts = [str(sum(map(bool, column))) for column in zip(*facts, strict=True)]
        yield f"| {title} | {' | '.join(counts)} |"
    for title, group in groups.items():
        yield f"\n## {title}\n"
        for kind in ("defect", "hazard"):
            if links := [_link(bug) for bug in group if bug.kind == kind]:
                yield f"- **{kind.capitalize()}s:** {', '.join(links)}"
    yield "\n## Withdrawn\n\nThese were no bugs, and excuse nothing. Their ids still replay.\n"
    yield ", ".join(_link(bug) for bug in bugs.shipped() if bug.kind == "withdrawn")


def _link(bug: bugs.Bug) -> str:
    return f"[{bug.name}](../harness/weightproof/known/shipped/{bug.name}.toml)"


def _problems(subject: Subject[Any], bug: bugs.Bug, *, first_only: bool) -> Iterator[str]:
    """A witness fails on the stock framework and with the other repairs, and passes with all."""
    own, others = bug.repair_on(subject.name), _other_repairs(subject, bug.name)
    try:
        subject.try_repair(own, beside=others)
    except RepairDoesNotApply as error:
        yield f"the repair does not apply: {error}"
        return

    def failures(program: object, edits: list[bugs.SourceEdit]) -> list[Failure]:
        with subject.repaired(edits):
            examination = subject.examine(subject.program_type.model_validate(program))
        if not examination.checks:
            raise click.ClickException(f"A program of {bug.name} could not be run: {program}")
        return [*examination.failures, *examination.repeats]

    def not_of_other_bugs(found: list[Failure], its_own: Pattern) -> list[Failure]:
        """Some bugs show in every program of a kind, such as every one with several replicas."""
        patterns = [
            Pattern(case.symptom, case.error)
            for other in bugs.shipped()
            if other is not bug
            for case in other.cases_on(subject.name)
        ]
        return [f for f in found if its_own.matches(f) or not any(p.matches(f) for p in patterns)]

    def told(found: list[Failure]) -> str:
        return " | ".join(f"{f.oracle}, {f.component}: {f.summary}" for f in found) or "it passes"

    for number, case in enumerate(bug.cases_on(subject.name)[: 1 if first_only else None]):
        pattern, found = Pattern(case.symptom, case.error), failures(case.program, [])
        if (shown := next(filter(pattern.matches, found), None)) is None:
            yield f"{case.id} does not show on the stock framework: {told(found)}"
            continue
        if shown.error and not case.error:
            yield f"{case.id} lacks: error = {json.dumps(shown.error)}"
        named = classes_in(case.symptom.needs)
        if not named and (wanted := classes_in(shown.features)):
            yield f"{case.id} should need its class and options: {json.dumps(sorted(wanted))}"
        if number == 0 and not failures(case.program, others):
            yield f"{case.id} passes with only the other repairs"
        alone = failures(case.program, own) if own and number == 0 else []
        if left := not_of_other_bugs(alone, pattern):
            yield f"{case.id} still fails with the repair: {told(left)}"
        if own and (left := failures(case.program, [*others, *own])):
            yield f"{case.id} still fails with all repairs: {told(left)}"
        if number == 0 and not case.neighbour:
            yield f"{case.id} has no neighbour"
        if case.neighbour and (left := failures(case.neighbour, [])):
            yield f"the neighbour of {case.id} fails: {told(left)}"


def _other_repairs(subject: Subject[Any], name: str) -> list[bugs.SourceEdit]:
    edits: list[bugs.SourceEdit] = []
    for known in baseline.shipped():
        if known.witness.target == subject.name and known.bug.name != name:
            with suppress(RepairDoesNotApply):  # Checking that bug reports it.
                subject.try_repair(repair := known.bug.repair_on(subject.name), beside=edits)
                edits += repair
    return edits


def table_of(
    id: str, target: str, symptom: Symptom, error: str, program: Any, neighbour: Any
) -> Table:
    inline = tomlkit.inline_table()
    inline.update(symptom.model_dump(mode="json"))
    table = tomlkit.table()
    table.update(
        {"id": id, "target": target, "symptom": inline} | ({"error": error} if error else {})
    )
    for key, value in {"program": program, "neighbour": neighbour}.items():
        if value:
            table[key] = tomlkit.string(_compact(value), literal=True)
    return table


def _compact(program: Any) -> str:
    data = program.model_dump(mode="json", exclude_defaults=True)
    operations = zip(program.operations, data.get("operations", ()), strict=True)
    return json.dumps(data | {"operations": [{"op": op.op, **rest} for op, rest in operations]})


@contextmanager
def _started(target: str) -> Iterator[Subject[Any]]:
    family = registry.family(target)
    made = WholeModels(family, Environment()) if family else Target(adapter(target), Environment())
    with closing(made) as subject:
        subject.start()
        yield subject


if __name__ == "__main__":
    main()
