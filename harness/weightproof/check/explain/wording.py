"""Differences, errors and reasons for doubt, in words."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from weightproof.check.judge.compare import Difference, by_component
from weightproof.check.judge.restarts import AFTER_THE_END, FROM_SCRATCH, Displacement, WrongStart
from weightproof.check.program import PlannedCall
from weightproof.check.recording import Reading, Recording, UserError
from weightproof.check.start import Description
from weightproof.program.history import Error
from weightproof.report.wording import count as count
from weightproof.state.leaf import Leaf

NOT_REPEATED = (
    "The second run differs only when its state is not read after each step, or only now and then. "
    "If a state_dict() or a reader changes the run, add that object to `ignore`."
)
NOTHING_TO_COMPARE = (
    "Only counters and plain numbers change, and `step` returns nothing, so no loss could show. "
    "Return the loss, and make sure that the model is part of the run and is being trained."
)
USE_FOLDER = (
    "Write the whole checkpoint into the folder that is passed in, and read it only from there. "
    "Keep none of it at a fixed path or in a module-level variable."
)
EMPTY_SAVE = f"`save` wrote nothing into its folder. {USE_FOLDER}"
SAVES_OVERLAP = (
    "Crashes could not be judged: one save had not ended when the next seemed to begin. "
    "Save less often, or wait for each save."
)
NOTHING_LOADED = (
    "No restart from before the last step loaded anything, so nothing was shown about resuming. "
    "Make it save while it trains. If it does, say which files are checkpoints, with --checkpoint."
)
NO_STEP_SEEN = (
    "No training step was seen. Steps are seen wherever torch, Keras, TensorFlow or JAX takes a "
    "gradient, in a Python 3.10 or later that has NumPy and is started without -I, -E or -S. For "
    "anything else, write a weightproof.Job or Loop. The command's output ended with:"
)
USE_TOLERANCE = (
    "What was loaded was still compared exactly with what was saved. To judge the later steps too, "
    "against the spread of uninterrupted runs, give --tolerance auto."
)
NOT_CONFINED = (
    "This system cannot keep compiled code or other programs from writing outside the scratch "
    "folder, which takes Linux 6.2 with Landlock. Only Python's own writes are refused."
)
NO_CRASHES = "Crashes were not tried. --crashes also kills the run inside its saves."
POWER_CUT = "A power cut, which also loses what has not reached the disk, is not modelled."
SAVES_TWICE = "With --crashes, `save` is called on a folder that holds the previous checkpoint."
DATA_NOT_FOLLOWED = (
    "Whether a changed restart skips or repeats data. That takes a torch run that ends after whole "
    "passes over rows which no augmentation changes."
)
STOPPED_BEFORE_THE_END = "Training was stopped before its end, since it is long. Shorten it."
NO_RESUME = "Resuming, since --no-resume was given."
END_IS_CHANGED = "The command itself after its end, since --resume-with goes on from there."
ONLY_CHANGED = "Restarts of the command itself, since none of them loads a checkpoint."
TOO_FEW_SAVES = (
    "Crashes were not tried: they need two saves from which a restart goes on. Save more often."
)
NO_STEP = (
    "The loop never called watch.step. Is the watch's callback installed? "
    "Did the loop resume from a finished run's checkpoint outside watch.folder?"
)
OTHER_START = (
    "A second uninterrupted run of the loop took fewer steps than the first, "
    f"as if it had resumed from the first one's checkpoint. {USE_FOLDER}"
)
_SEED_EVERYTHING = (
    "`build` must seed all randomness from its argument, and reset any module-level state. "
    "Add what may differ, such as a duration, to `ignore`."
)
_HASH_ORDER = "Look for iteration over a set, for hash(), and for state at module level."


def phrase(difference: Difference, peers: Sequence[Difference] = (), verb: str = "was") -> str:
    """`peers` are the other differences after that call, to which its value may have moved."""
    said, rank = _phrase(difference, peers, verb), difference.leaf.rank
    return said if rank is None else f"{said} on rank {rank}"


def _phrase(difference: Difference, peers: Sequence[Difference], verb: str) -> str:
    got, expected, leaf = difference.got, difference.expected, difference.leaf
    path = leaf.path.removesuffix("._raw_value")
    if leaf.kind == "end":
        return ending(early=got is not None)
    if leaf.kind == "product":
        return _of_product(path, int(got.value) if got else None, int(leaf.value))
    if leaf.kind == "memory" and not got:
        return f"{leaf.about} no longer shares its memory with {leaf.value}"
    if leaf.kind == "updates" and not got:
        return f"{leaf.owner} no longer updates {leaf.about}"
    if got is None:
        return f"{path} is missing"
    if expected is None:
        return f"{path} has appeared"
    if leaf.kind == "random":
        return f"{path} is in another state"
    if got.layout != expected.layout or not got.layout:
        return f"{path} is {_shown(got, expected)}, {verb} {_shown(expected, got)}"
    if source := source_of(difference, peers):
        return f"{path} holds what belongs in {source}"
    with np.errstate(invalid="ignore"):
        gap = np.abs(got.numbers - expected.numbers).max(initial=0)
    if np.isnan(got.numbers).any() and not np.isnan(expected.numbers).any():
        return f"{path} holds NaN"
    return f"{path} differs by {gap:.2g}" if gap > 0 else f"{path} differs"


def _of_product(name: str, written: int | None, should: int) -> str:
    if written is None or written < should:
        return f"{name} is not written after step {should}, as it is in an uninterrupted run"
    if written > should:
        keeps = f"an uninterrupted run keeps that of step {should}"
        return f"{name} is overwritten after step {written}, where {keeps}"
    return f"{name} holds other values than an uninterrupted run leaves in it"


def wrong_start(wrong: WrongStart) -> str:
    if wrong.component == AFTER_THE_END:
        return f"the run had ended, and a restart trains {steps(wrong.steps)} more"
    files = listing(wrong.saved, 2)
    if wrong.component == FROM_SCRATCH:
        return f"restarted from scratch, although it had saved {files}"
    saved = f"although it had saved {files} after step {wrong.cut}"
    return f"ignored the newest checkpoint: it went on from step {wrong.position}, {saved}"


def displaced(displacement: Displacement) -> str:
    skipped, step, counts_anew = displacement
    if counts_anew and not step and skipped < 0:
        return (
            f"repeats {steps(-skipped)}: the restart counts from zero, and trains a whole run again"
        )
    shift = "skips a batch" if skipped == 1 else f"skips {skipped} batches"
    shift = f"repeats {steps(-skipped)}" if skipped < 0 else shift
    where = f"step {step} gets the batch of step {step + skipped}"
    return f"{shift}: {where if step else ending(early=skipped > 0)}"


def idle(name: str, taken: int, *, tried: bool) -> str:
    found = (
        "and does not come back after a restart" if tried else "and could not be put to the test"
    )
    return (
        f"{name} is a copy of the weights that {steps(taken)} have not needed, {found}. "
        "It may be an average, or a best model, that matters later. Shorten the run so that it "
        f"ends within {steps(taken - 1)}, or give --ignore {name} if it is no state."
    )


def ending(*, early: bool) -> str:
    return "the loop has ended too early" if early else "the loop goes on past its end"


def steps(number: int) -> str:
    return count(number, "step")


def no_checkpoint(description: Description, readings: Sequence[Reading]) -> str:
    files = listing(name for reading in readings[:-1] for name in reading.written)
    if files and description.checkpoint:
        return f"The glob for checkpoints matches none of the files that were saved: {files}."
    if description.form == "loop":
        return f"The loop wrote no checkpoint into watch.folder before its last step. {USE_FOLDER}"
    return (
        f"The command wrote no checkpoint that a step follows, in {steps(len(readings) - 1)}. "
        "Make it save more often, into {dir} or into its working folder. If it is not meant to "
        "resume, give --no-resume."
    )


def refused(paths: Sequence[str]) -> str:
    return (
        f"The command was kept from changing {listing(paths, 3)}, which is outside its scratch "
        "folder. Give it {dir} for what it writes, as in: --out {dir}. "
        "Or let it change a folder, with --allow-write."
    )


def within_spread(margin: float, repeats: int) -> str:
    return (
        f"Uninterrupted runs differ, so later steps may be {margin:g} times as far from one of "
        f"them as {repeats} others are. What is loaded is compared exactly."
    )


def disk_is_full(folder: str) -> str:
    return f"The disk that holds {folder} is full. Point TMPDIR at one that has more room."


def time_is_up(steps_taken: int, stack: str) -> str:
    where = f"It was last seen here:\n{stack}" if stack else ""
    when = f"after step {steps_taken} had begun" if steps_taken else "before its first step"
    return f"The budget was used up while the run was still going, {when}. {where}".rstrip()


def crashes_unavailable(why: str) -> str:
    return f"Crashes cannot be tried here: {why}."


def source_of(difference: Difference, peers: Sequence[Difference]) -> str | None:
    """The path where this array's elements belong, if they are another's."""
    got = difference.got
    if got is None or not got.layout or np.unique(got.numbers).size < 2:
        return None
    return next((p.key for p in peers if p.expected and p.expected.value == got.value), None)


def overview(differences: Sequence[Difference], most: int = 3) -> str:
    """The first difference in each of the first few components."""
    groups = by_component(differences)
    phrases = [phrase(group[0], verb="should be") for group in list(groups.values())[:most]]
    rest = list(groups)[most:]
    return "; ".join([*phrases, *([f"also {listing(rest)}"] if rest else [])])


def listing(names: Iterable[str], most: int = 4) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


def nondeterministic(
    call: PlannedCall, harm: list[Difference], loose: list[Difference], elsewhere: bool, advice: str
) -> str:
    """`loose` is all that differs between the two runs, whether or not it is harm."""
    when = f"step {call.position}" if call.kind == "step" else call.action or "build"
    where = " in interpreters with different hash seeds" if elsewhere else ""
    lines = [
        f"The job is nondeterministic: two uninterrupted runs{where} differ, "
        "so the steps after a resume cannot be judged.",
        f"After {when}: {overview(harm).replace(', should be', ', then')}.",
    ]
    if unseeded := [d.key for d in loose if d.leaf.kind == "random"]:
        lines.append(f"Drawn from, but not the same in both runs: {listing(unseeded)}.")
    harmed = by_component(harm)
    if others := [d.key for d in loose if d.leaf.kind != "random" and d.component not in harmed]:
        lines.append(f"Also different: {listing(others)}.")
    return "\n".join([*lines, advice or (_HASH_ORDER if elsewhere else _SEED_EVERYTHING)])


def headline(error: UserError) -> str:
    return f"{error.function} raised {Error(error.type, error.message).headline}"


def failed(name: str, run: Recording) -> str:
    assert run.error
    when = f" after {steps(run.steps)}" if run.steps > 0 else ""
    return f"{name} failed{when}: {headline(run.error)}\n{run.error.traceback}".rstrip()


def motionless(steps: int, unread: Mapping[str, str]) -> str:
    hint = f" Not readable: {listing(unread)}; `readers` can help." if unread else ""
    return (
        f"No state changed in {steps} steps, so there is nothing to lose. "
        f"`step` must change the run that `build` returned.{hint}"
    )


def _shown(leaf: Leaf, other: Leaf) -> str:
    if leaf.layout:
        return f"a {leaf.layout} of its own" if other.aliases else leaf.layout
    if leaf.numbers.size and other.numbers.size and "." in leaf.value:
        short, other_short = (f"{side.numbers[0]:.4g}" for side in (leaf, other))
        return leaf.value if short == other_short else short
    return leaf.value
