"""What a verdict rests on, in a few lines."""

from collections.abc import Iterator, Sequence

from weightproof.check.explain import wording
from weightproof.check.explain.notes import NAMES_IF_VERBOSE, NAMES_SHOWN
from weightproof.check.explain.wording import listing
from weightproof.check.judge.files import Products
from weightproof.check.judge.restarts import Restarts
from weightproof.check.recording import family

_PLURALS = {
    **{kind: f"{kind}s" for kind in ("model", "optimizer", "scheduler", "average")},
    **{"generator": "generators", "callback": "callbacks", "object": "other state"},
}


def lines(
    restarts: Restarts, products: Products, cuts: Sequence[int], *, verbose: bool
) -> Iterator[str]:
    """`cuts` are those whose restarts were judged."""
    twin, habits, most = (
        restarts.twin,
        restarts.habits,
        NAMES_IF_VERBOSE if verbose else NAMES_SHOWN,
    )
    is_whole = twin.has_ended or not restarts.cuts
    run = f"{'a run of' if is_whole else 'the first'} {wording.steps(twin.steps)}"
    after = listing(map(str, cuts), 2 * most)
    restarted = f", and restarts after steps {after}" if cuts else ""
    yield f"{run.capitalize()}{restarted}."
    owners = {path: owner for reading in twin.readings for path, owner in reading.owners.items()}
    groups: dict[str, list[str]] = {plural: [] for plural in _PLURALS.values()}
    for key, leaf in habits.leaves.items():
        owner = owners.get(leaf.owner)
        is_drawn = leaf.kind == "random" and key in habits.moves
        if is_drawn or (
            habits.is_state(leaf) and (owner or habits.is_like_a_weight(leaf) or not habits.trained)
        ):
            kind = owner.kind if owner and owner.kind in _PLURALS else "object"
            groups[_PLURALS[kind]].append(leaf.holder)
    yield _sentence(groups, most)
    names = {name for reading in twin.readings for name in reading.written}
    left = products.of(twin.readings[-1])
    files = {
        "checkpoints": sorted(restarts.checkpoints),
        "products": [kind for kind in left if kind not in products.volatile],
        "logs, which may repeat lines": sorted(
            {*map(family, names)} & restarts.logs - restarts.checkpoints
        ),
        "not compared, since they differ in every run": sorted(products.volatile),
    }
    if cuts and any(files.values()):
        yield _sentence(files, most)
    if verbose:
        outputs = (leaf.path for reading in twin.readings for leaf in reading.output.values())
        yield _sentence({"in each step": list(outputs)}, most)
        yield from _other_variables(restarts, {name for group in groups.values() for name in group})


def _other_variables(restarts: Restarts, state: set[str]) -> Iterator[str]:
    habits = restarts.habits
    moving = {habits.leaves[key].component for key in habits.moves}
    others = {x.component for x in habits.leaves.values() if x.holder not in state}
    groups = {
        "only by their effects, since they are numbers, logs or made anew in each step": sorted(
            others & moving
        ),
        "only by their effects, since they never change": sorted(others - moving),
    }
    yield from (_sentence({why: names}, NAMES_IF_VERBOSE) for why, names in groups.items() if names)


def _sentence(groups: dict[str, list[str]], most: int) -> str:
    text = "; ".join(f"{title}: {listing(names, most)}" for title, names in groups.items() if names)
    return f"{text[:1].upper()}{text[1:]}."
