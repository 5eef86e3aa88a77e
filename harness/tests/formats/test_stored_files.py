"""Files that an earlier weightproof wrote must keep their meaning. Never regenerate the samples."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weightproof.errors import BadInput
from weightproof.known import baseline
from weightproof.known.baseline import Known
from weightproof.program.operations import Program
from weightproof.report.views import VIEWS
from weightproof.results import files, folder
from weightproof.results.folder import Outcome
from weightproof.results.records import ORACLES, Results, Symptom, Witness

SAMPLES = Path(__file__).with_name("format-1")
STORED = {
    "results": (SAMPLES / "run/results.json", Results),
    "witness": (min(SAMPLES.glob("run/findings/*.json")), Witness),
    "known": (min(SAMPLES.glob("baseline/*.json")), Known),
}
each_format = pytest.mark.parametrize(("sample", "kind"), STORED.values(), ids=STORED)


def test_stored_results_keep_their_verdict_and_can_be_shown():
    results = folder.load_results(SAMPLES / "run")
    assert results.exit_status == 1
    assert {(f.target, f.status, f.picture.kind) for f in results.findings} >= {
        ("forgets-averages", "new", "curves"),
        ("swaps-slots", "new", "permutation"),
        ("half-precision", "known", "heat-map"),
    }
    for view in VIEWS.values():
        assert results.failures[0].id in view.render(Outcome(results), Path("run"))


def test_stored_witnesses_keep_their_ids_and_programs():
    witnesses = {p.stem: files.read(p, Witness) for p in SAMPLES.glob("run/findings/*.json")}
    (known,) = baseline.load(SAMPLES / "baseline")
    for id, witness in [*witnesses.items(), (known.id, known.witness)]:
        assert witness.symptom.id_on(witness.target) == id
        assert Program.model_validate(witness.program).operations


@each_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_means_the_same_as_an_editor_saves_it(sample, kind, encoding, tmp_path):
    text = json.dumps(json.loads(sample.read_bytes()), indent="\t", sort_keys=True)
    saved = tmp_path / "copie à moi.json"
    saved.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert files.read(saved, kind) == files.read(sample, kind)


@each_format
@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2, .* Upgrade weightproof"),
        ('"versions"', '"verions"', "Unknown key 'verions'. Did you mean 'versions'"),
        ("}", "", "it is not JSON"),
    ],
)
def test_what_is_wrong_with_a_file_is_named(sample, kind, before, after, message, tmp_path):
    (tmp_path / "it.json").write_text(sample.read_text().replace(before, after, 1))
    with pytest.raises(BadInput, match=message):
        files.read(tmp_path / "it.json", kind)


def test_a_path_in_the_results_leads_nowhere(tmp_path):
    run = shutil.copytree(SAMPLES / "run", tmp_path / "run")
    (tmp_path / "secret.py").write_text("secret")
    data = json.loads((run / "results.json").read_bytes())
    for finding in data["findings"]:
        finding["script"] = "../secret.py"
    (run / "results.json").write_text(json.dumps(data))
    assert folder.load(run).evidence == {}


VALUES = st.sampled_from([None, True, -1, 10**30, 1e308, float("nan"), "", "\udc80", [], {}])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_edited_results_are_refused_or_shown_but_never_crash_a_view(data):
    holder = document = json.loads((SAMPLES / "run/results.json").read_bytes())
    while True:
        key = data.draw(
            st.sampled_from(list(holder if type(holder) is dict else range(len(holder))))
        )
        if not (holder[key] and type(holder[key]) in (dict, list) and data.draw(st.integers(0, 5))):
            break
        holder = holder[key]
    holder[key] = data.draw(VALUES)
    try:
        results = files.validate(document, Results, "edited")
    except BadInput as refusal:
        shown = [str(refusal)]
    else:
        shown = [view.render(Outcome(results), Path("run")) for view in VIEWS.values()]
    assert all(text.encode() for text in shown)


TEXT = st.text(st.characters() | st.sampled_from('\udc80\r\n\0\\"\ufeff\u2028'), max_size=8)
SYMPTOMS = st.builds(Symptom, oracle=st.sampled_from(ORACLES), component=TEXT, needs=st.lists(TEXT))
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner | TEXT) | st.dictionaries(st.text(), inner | TEXT),
    max_leaves=5,
)
WITNESSES = st.builds(
    Witness, target=TEXT, symptom=SYMPTOMS, program=st.fixed_dictionaries({"operations": DATA})
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.builds(Known, id=st.just("0123abcd"), summary=TEXT, reason=TEXT, witness=WITNESSES))
def test_whatever_is_stored_is_read_back_the_same(tmp_path_factory, known):
    path = baseline.save(known, tmp_path_factory.getbasetemp() / "round trip")
    assert files.read(path, Known) == known
    assert baseline.witness_at(str(path)) == known.witness


@each_format
@settings(derandomize=True, deadline=None, max_examples=30)
@given(share=st.floats(0, 0.999))
def test_a_file_that_is_cut_short_is_refused(sample, kind, tmp_path_factory, share):
    content, path = sample.read_bytes().rstrip(), tmp_path_factory.getbasetemp() / "cut.json"
    path.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(BadInput, match=r"cut\.json is not a valid"):
        files.read(path, kind)
