from pathlib import Path

import pytest

from weightproof.errors import BadInput
from weightproof.gate.parsing import seconds
from weightproof.gate.settings import load

TABLE = """\
[tool.weightproof]
targets = ["torch", "keras-jax"]
programs = 10
out = "résultats du jour"

[tool.weightproof.nightly]
budget = "1.5m"
"""


def configure(text, encoding="utf-8"):
    Path("pyproject.toml").write_bytes(text.encode(encoding))


@pytest.mark.parametrize("text", [90, 90.0, "90", "90s", "1.5m", "1m30s", " 1 min 30 S", ".025h"])
def test_durations_as_people_type_them(text):
    assert seconds(text) == pytest.approx(90)


@pytest.mark.parametrize(
    "text",
    ["", "0", "-5", "nan", "inf", "1e999", "1,5m", "1:30", "500ms", "1m30", "1.2.3m", "999h"],
)
def test_a_duration_is_never_guessed(text):
    with pytest.raises(BadInput, match=f"--budget: '{text}'"):
        load({"budget": text})


def test_a_commit_is_repeatable_and_remembers_nothing():
    assert load({}) == load({})
    assert (load({}).budget, load({}).history, load({}).canary) == (None, None, False)


def test_a_night_has_a_budget_a_canary_a_history_and_a_fresh_seed():
    nights = [load({"profile": "nightly"}) for _ in range(3)]
    assert len({night.seed for night in nights}) > 1
    assert (nights[0].budget, nights[0].canary) == (1800, True)
    assert nights[0].history == Path("reports/history")


def test_a_seed_of_zero_is_a_seed():
    assert load({"budget": "5m", "seed": "0"}).seed == 0


def test_flags_win_over_the_profiles_table_which_wins_over_the_shared_one():
    configure(TABLE)

    def effort(**flags):
        return load(flags).budget, load(flags).programs

    assert effort() == (None, 10)
    assert effort(profile="nightly") == (90, None)
    assert effort(profile="nightly", programs="3") == (None, 3)
    assert load({"targets": ("Tf-Keras, torch",)}).targets == ("tf-keras", "torch")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_as_windows_saves_them(encoding):
    configure(TABLE)
    expected = load({})
    configure(TABLE.replace("\n", "\r\n"), encoding)
    assert load({}) == expected
    assert expected.out == Path("résultats du jour")


def test_stored_paths_start_at_the_project_and_typed_ones_here(project, monkeypatch):
    configure(TABLE)
    (project / "src").mkdir()
    monkeypatch.chdir("src")
    assert load({}).out.resolve() == project / "résultats du jour"
    assert load({}).baseline.resolve() == project / "reports/baseline"
    assert load({"out": "here"}).out.resolve() == project / "src/here"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            'budjet = "5m"',
            "tool.weightproof.budjet: Unknown setting 'budjet'. Did you mean 'budget'",
        ),
        ("[tool.weightproof.nighty]", "Did you mean 'nightly'"),
        ("[tool.weightproof.nightly]\nsead = 1", "nightly.sead: .* Did you mean 'seed'"),
        ('profile = "comit"', "Did you mean 'commit'"),
        ("nightly = 3", "tool.weightproof.nightly must be a table"),
        ("programs = 0", "programs: .* greater than or equal to 1"),
        ("programs = true", "programs: it takes a value"),
        ('shard = "0/2"', "shard: '0/2' is not I/N"),
        ("out = 3", "out: 3 is not the path of a folder"),
        ("budget = 5\nprograms = 5", "budget cannot be combined with programs"),
        ("budget = 5m", "pyproject.toml is not valid TOML: .* line 2"),
    ],
)
def test_a_mistake_is_named_with_its_place(line, message):
    configure(f"[tool.weightproof]\n{line}\n")
    with pytest.raises(BadInput, match=message):
        load({})


def test_the_manuals_example():
    manual = (Path(__file__).parents[3] / "docs/settings.md").read_text()
    configure(manual.split("```toml")[1].split("```")[0])
    assert load({}).programs == 50
    night = load({"profile": "nightly"})
    assert (night.budget, night.pins, night.targets) == (
        7200,
        ("keras-nightly",),
        ("keras-jax", "torch"),
    )
