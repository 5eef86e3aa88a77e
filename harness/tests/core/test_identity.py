"""When two failures are one finding, and when one must not hide the other."""

from types import SimpleNamespace

import pytest

from weightproof.adapters.keras import contract as keras_contract
from weightproof.program import words
from weightproof.program.operations import Load, Program, Save, Train
from weightproof.program.plan import plan
from weightproof.program.spec import Layer, ModelSpec
from weightproof.results.records import Explanation, Witness
from weightproof.search.causes import one_for_each_cause
from weightproof.search.findings import Entry, Findings
from weightproof.search.patterns import Pattern
from weightproof.search.reduce import Reduction, reduce
from weightproof.search.subject import Edit, Examination, Failure


def failure(component, *features):
    return Failure("weight-round-trip", component, frozenset(features), None)


def entry(found):
    witness = Witness(target="t", symptom=found.symptom, program={})
    told, patterns = Explanation(summary=""), [Pattern(found.symptom, found.error)]
    return Entry(witness.symptom.id_on("t"), "new", "defect", witness, told, patterns)


def test_a_finding_matches_only_programs_with_all_that_it_needs():
    findings = Findings()
    known = findings.add(entry(failure("slot", "load", "route=h5")))
    assert findings.match(failure("slot", "load", "route=h5", "fit")) is known
    assert findings.match(failure("slot", "load")) is None
    assert findings.match(failure("weight", "load", "route=h5")) is None


def test_the_order_of_discovery_does_not_decide_how_many_findings_there_are():
    general, special = failure("rng", "load"), failure("rng", "load", "layer.catalogued")
    findings = Findings()
    findings.add(entry(special))
    added = findings.add(entry(general))
    assert findings.entries == [added]
    assert findings.match(special) is added


def test_a_fault_of_every_run_takes_its_likely_signs_with_it_until_it_is_accepted():
    setting, loading = (
        entry(failure("weight", "set_weights")),
        entry(failure("weight", "load", "save")),
    )
    usage, other = entry(failure("lazy", "usage", "usage=lazy")), entry(failure("rate", "route=h5"))
    usage.explanation = Explanation(summary="a lazy module loads no bias")
    entries = [usage, loading, other, setting]

    *_, cause = joined = one_for_each_cause(entries)
    assert [one.id for one in joined] == [other.id, setting.id]
    assert "a lazy module loads no bias" in cause.details["may also cause"]
    assert cause.evidence().witness.variants == ()

    setting.status = "known"
    assert [one.id for one in one_for_each_cause(entries)] == [loading.id, other.id, setting.id]


@pytest.mark.parametrize(("error", "count"), [("KeyError: 'eps'", 1), ("KeyError: 'rho'", 2)])
def test_faults_of_single_classes_are_one_only_if_they_say_the_same(error, count):
    entries = [entry(failure("slot", f"algorithm={kind}")) for kind in ("Lion", "Lamb")]
    entries[0].what_is_wrong, entries[1].what_is_wrong = "KeyError: 'eps'", error
    assert len(one_for_each_cause(entries)) == count


def test_a_consequence_is_explained_only_beside_its_cause():
    cause, effect = failure("variables", "load"), failure("output", "load")
    findings = Findings()
    known = findings.add(entry(cause))
    known.consequences.append(Pattern(effect.symptom))
    assert findings.match(effect, [cause, effect]) is known
    assert findings.match(effect, [effect]) is None


def test_reduction_follows_a_failure_whose_component_changed_on_the_way():
    """A lost optimizer is alike by its route, and then by its component on a plainer route."""
    path = [("counter", "shards"), ("slot", "shards"), ("slot", "weights")]
    programs = [Program(operations=[Train(steps=n)]) for n in (3, 2, 1)]
    failures = [failure(*stop) for stop in path]
    subject = SimpleNamespace(
        in_fast_mode=lambda program: program,
        in_default_mode=lambda program: program,
        simpler=lambda p, _: [Edit(repr(q), q) for q in programs[programs.index(p) + 1 :][:1]],
        reexamine=lambda program, _: Examination([failures[programs.index(program)]]),
        same_failure=lambda a, b: a.component == b.component or a.features == b.features,
    )
    start = Reduction(programs[0], failures[0], Examination(failures[:1]))
    assert reduce(subject, start).failure == failures[-1]


def test_reduction_does_not_slip_into_the_shadow_of_another_bug():
    ours, other = failure("output"), failure("variables")
    start, plainer = Program(operations=[Save(route="weights")]), Program(operations=[Save()])
    subject = SimpleNamespace(
        in_fast_mode=lambda program: program,
        in_default_mode=lambda program: program,
        simpler=lambda program, _: [Edit("route", plainer)] * (program == start),
        reexamine=lambda *_: Examination([other, ours]),
        same_failure=lambda a, b: a.component == b.component,
    )
    assert reduce(subject, Reduction(start, ours, Examination([ours]))).program == start


@pytest.mark.parametrize(
    ("layer", "route", "blamed"),
    [
        ({}, None, True),
        ({"options": {"use_bias": False}}, None, False),
        ({"frozen": True}, None, False),
        ({}, "h5", False),
    ],
)
def test_a_class_is_blamed_only_if_nothing_else_about_it_is_needed(layer, route, blamed):
    model = ModelSpec(layers=[Layer(name="l0", kind="GRU", **layer)])
    program = Program(model=model, operations=[Train(), Save(route=route), Load()])
    steps = plan(program, keras_contract.keras3("3.16.0", "jax"))[:-1]
    needs = words.features(steps) - words.incidental(steps, "weight")
    assert ("layer=GRU" in needs) == blamed
    assert "train" not in needs
