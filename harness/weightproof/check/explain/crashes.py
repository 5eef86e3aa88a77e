"""A save that does not survive, as a person reads it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from weightproof.check.explain import wording
from weightproof.check.judge import saves
from weightproof.check.judge.crashes import SOUND, AfterAKill
from weightproof.check.program import Interruption
from weightproof.check.recording import SaveCalls
from weightproof.results.records import (
    AFTERMATHS,
    VERIFIED_DIFF,
    Explanation,
    SaveOperation,
    SaveTimeline,
    TargetResult,
)

_WRITE_ASIDE = (
    "write the whole checkpoint under a temporary name beside the old one, and rename it with "
    "os.replace once it is complete. A folder needs a new name each time, such as one with its "
    "step. Remove the old one only after that"
)
REMEDIES = {
    "mixed": f"never load files of two saves together: {_WRITE_ASIDE}",
    "from scratch": f"let an error in loading stop the run, and {_WRITE_ASIDE}",
    "destroyed": _WRITE_ASIDE,
    "older": _WRITE_ASIDE,
    "refuses to start": "resume only from a checkpoint that is complete: rename it into place "
    "last, or fall back to the one before it",
    "fails after the restart": "let a save replace what an interrupted save has left behind",
    "spoils a product": "write that file under a temporary name and rename it with os.replace, "
    "before the checkpoint which says that it has been written",
}
_MOVED = (
    "the checkpoint is written in TMPDIR and then moved. Wherever that is on another file system, "
    "as it was made to seem here, the move is a copy"
)
_FAULTS = {
    "kill": "a kill",
    "torn write": "a kill that cuts a write short",
    "full disk": "a full disk",
    "one rank fails": "one rank's failure",
    "SIGTERM": "SIGTERM",
}


class CrashViolation(NamedTuple):
    save: SaveCalls
    interruption: Interruption
    result: AfterAKill
    moves_copy: bool = False
    """The save moves a file out of the temporary folder."""


def explanation(
    violation: CrashViolation, results: Mapping[Interruption, AfterAKill], diff: str
) -> Explanation:
    save, interruption, outcome, _ = violation
    aftermath, detail = outcome.aftermath, _detail(outcome)
    fault = _FAULTS[interruption.fault]
    alike = [one for one, result in results.items() if result.aftermath == aftermath]
    others = dict.fromkeys(_FAULTS[one.fault] for one in alike if one.fault != interruption.fault)
    lines = [
        ("window", _window(save, interruption, results)),
        ("also after", ", ".join(others)),
        ("because", _MOVED if violation.moves_copy else ""),
        ("to mend", REMEDIES[aftermath]),
        (VERIFIED_DIFF, diff),
        ("traceback", outcome.error.traceback if outcome.error else ""),
    ]
    return Explanation(
        summary=f"{AFTERMATHS[aftermath]}, after {fault} in the save of step {save.step}: {detail}",
        timeline=(f"train({save.step})", f"save, with {fault}", "restart"),
        failing_step=2,
        details=tuple((label, text) for label, text in lines if text),
        picture=timeline(save, results),
    )


def onto(
    result: TargetResult,
    interrupted: Sequence[SaveCalls],
    results: Mapping[Interruption, AfterAKill],
    distinct: int,
    left: int,
) -> TargetResult:
    """`distinct` states of the folder were restarted, and `left` interruptions were not tried."""
    states = f"{wording.count(distinct, 'distinct state')} of the folder"
    update = {
        "saves": tuple(timeline(save, results) for save in interrupted),
        "compared": (*result.compared, f"Restarts from {states} that interrupted saves left."),
        "notes": (*result.notes, *dict.fromkeys(n for save in interrupted for n in _notes(save))),
        "not_checked": (*result.not_checked, wording.POWER_CUT),
        "errors": (*result.errors, *([f"{left} interruptions were not tried."] if left else [])),
    }
    return result.model_copy(update=update)


def _notes(save: SaveCalls) -> Iterator[str]:
    changing = sum(call.name != "fsync" for call in save.calls)
    if (kills := len(saves.kills(save))) < changing:
        yield (
            f"The save after step {save.step} was killed before {kills} of its {changing} file "
            "operations, evenly spaced within each run of writes to one file."
        )
    if renamed := saves.renamed_unsynced(save):
        yield (
            f"No fsync precedes the rename to {wording.listing(renamed, 2)}, so a power cut "
            "could still leave it empty."
        )


def _detail(outcome: AfterAKill) -> str:
    if outcome.error:
        return wording.headline(outcome.error)
    if outcome.products:
        names = wording.listing(difference.leaf.path for difference in outcome.products)
        return f"{names} is not what an uninterrupted run leaves, and the restart does not write it"
    if outcome.ages:
        ages = outcome.ages.items()
        return "; ".join(f"{age}: {wording.listing(sorted(names))}" for age, names in ages if names)
    if outcome.position:
        return f"the restart goes on from step {outcome.position}"
    return "the restart loads nothing, and trains from step 1"


def _window(
    save: SaveCalls, interruption: Interruption, results: Mapping[Interruption, AfterAKill]
) -> str:
    """Every stretch of the save in which this fault has the same outcome, and a count of all."""
    tried = {
        one.call: result.aftermath
        for one, result in results.items()
        if (one.step, one.fault) == (save.step, interruption.fault)
    }
    own = results[interruption].aftermath
    stretches = []
    for aftermath, group in groupby(sorted(tried), tried.get):
        if aftermath == own:
            first, *_, last = [*group] * 2
            after = f"after `{save.calls[first - 1]}`" if first else "from the start of the save"
            until = f"{after}, until `{save.calls[last]}` is done"
            stretches.append(until if interruption.fault == "kill" else _at(save, first, last))
    counts = Counter(aftermath for aftermath in tried.values() if aftermath not in SOUND)
    others = "".join(f", and at {n} more: {AFTERMATHS[a]}" for a, n in counts.items() if a != own)
    share = f"That is {counts[own]} of the {len(tried)} points that were tried{others}"
    return f"{'; and '.join(stretches)}. {share}"


def _at(save: SaveCalls, first: int, last: int) -> str:
    if first == last:
        return f"at `{save.calls[first]}`"
    return f"from `{save.calls[first]}` to `{save.calls[last]}`"


def timeline(save: SaveCalls, results: Mapping[Interruption, AfterAKill]) -> SaveTimeline:
    """Writes to one file that were not interrupted are folded into the one before them."""
    operations: list[SaveOperation] = []
    for number, call in enumerate(save.calls):
        tried = {
            one.fault: result.aftermath
            for one, result in results.items()
            if (one.step, one.call) == (save.step, number)
        }
        if operations and not tried and operations[-1].text == str(call):
            operations[-1] = operations[-1].model_copy(update={"times": operations[-1].times + 1})
        else:
            operations.append(SaveOperation(text=str(call), aftermaths=tried))
    return SaveTimeline(step=save.step, operations=operations)
