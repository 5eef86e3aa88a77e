"""Does the run go on rightly under changed conditions?"""

from collections.abc import Sequence

from weightproof.check.examine.control import Control
from weightproof.check.examine.questions.answer import Answer
from weightproof.check.explain import wording
from weightproof.check.forms import MAX_STEPS
from weightproof.check.judge.breach import some
from weightproof.check.judge.changed import ChangedRestart, Setting
from weightproof.check.judge.origins import parameters
from weightproof.check.start import Override, Start, UserCall
from weightproof.errors import Unavailable
from weightproof.state.leaf import differing

_STEPS = tuple(UserCall("step", n, read=n == 1) for n in range(1, MAX_STEPS + 2))


def answer(control: Control, words: tuple[str, ...], *, fresh: bool) -> Answer:
    """From a checkpoint in the middle of the run, and from the folder as the run left it."""
    twin, record = control.twin, control.experiments.record
    anew = record(control.other_command(words, None, (UserCall("build", 0), *_STEPS)))
    saves = [cut for cut in range(1, twin.steps) if control.restarts.seems_a_save(cut)]
    cuts = [*saves[len(saves) // 2 :][:1], *([twin.steps] if twin.has_ended else [])]
    found = Answer("after a restart with --resume-with", "changed restart")
    for cut in cuts:
        start = control.other_command(words, twin.folder_at(cut), (UserCall("load", cut), *_STEPS))
        start = start._replace(takes_notes=True, attempt=int(fresh))
        if (restart := record(start)).error:
            raise Unavailable(wording.failed("The command of --resume-with", restart))
        if restart.readings[0].state is not None:  # Otherwise it had nothing left to train.
            _judge(control, start, ChangedRestart(twin, control.habits, cut, restart, anew), found)
    if not found.compared:
        raise Unavailable("The command of --resume-with took no step from any checkpoint.")
    oracles = "weight-round-trip", "slot-order", "resume"
    found.checks = dict.fromkeys(oracles, len(found.compared))
    return found


def _judge(control: Control, start: Start, changed: ChangedRestart, found: Answer) -> None:
    found.breaches += [("weight-round-trip", breach) for breach in changed.lost_state()]
    found.breaches += [("slot-order", breach) for breach in changed.misplaced_slots()]
    found.breaches += [("resume", breach) for breach in changed.displaced_data()]
    if (settings := changed.overridden_settings()) and _matter(control, start, settings):
        found.breaches.append(("resume", changed.overridden(settings)))
    parts = ["weights", "slots"] if not changed.left_out else []
    parts += ["settings", "data"] if changed.follows_data else ["settings"]
    found.compared.append(f"A changed restart after step {changed.cut}: {', '.join(parts)}.")
    if not changed.follows_data:
        found.gaps.append(wording.DATA_NOT_FOLLOWED)
    if changed.left_out:
        found.gaps.append(f"{some(changed.left_out)}: the ranks split them in another way now.")


def _matter(control: Control, start: Start, settings: Sequence[Setting]) -> bool:
    """Whether the restart trains otherwise once it is given what the command asks for."""
    overrides = tuple(Override(leaf.path, leaf.rank, wanted.value) for leaf, wanted in settings)
    given = start._replace(calls=(start.calls[0]._replace(overrides=overrides), *start.calls[1:]))
    one, other = (control.experiments.record(each).readings for each in (start, given))
    ours, theirs = (
        {leaf.key: leaf for leaf in parameters((readings[-1].state or {}).values())}
        for readings in (one, other)
    )
    outputs = (differing(a.output, b.output) for a, b in zip(one, other, strict=False))
    return bool(differing(ours, theirs)) or any(outputs)
