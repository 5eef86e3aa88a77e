"""A failure to resume as a person reads it, and as a script."""

from collections.abc import Container, Iterator, Sequence
from pprint import pformat
from typing import NamedTuple

from weightproof.check.explain import remedies, wording
from weightproof.check.forms import Command
from weightproof.check.judge.blame import Cause
from weightproof.check.judge.breach import Breach
from weightproof.check.judge.compare import CallPair, Difference
from weightproof.check.judge.generators import Redrawn, waiting_batch
from weightproof.check.judge.harm import RunVerdict, StateChange
from weightproof.check.judge.restarts import FROM_SCRATCH, Displacement, WrongStart
from weightproof.check.program import JobProgram, PlannedCall, timeline
from weightproof.check.recording import UserError
from weightproof.report.wording import printable
from weightproof.results.records import VERIFIED_DIFF, Explanation, Permutation
from weightproof.state.leaf import same
from weightproof.state.randomness import GLOBAL

Line = tuple[str, str]

DIFFERENCES_KEPT = 200

_SCRIPT = '''\
"""{heading}

Run it from the folder in which the job was checked. It exits with 1 while the fault is there.
"""

import sys

import weightproof

JOB = {spec!r}
PROGRAM = {program}

sys.exit(weightproof.reproduce(JOB, PROGRAM{options}))
'''


class JobViolation(NamedTuple):
    calls: Sequence[PlannedCall]
    at: PlannedCall
    """Where the harm or the error showed."""
    verdict: RunVerdict
    cause: Cause | None = None
    error: UserError | None = None
    wrong_start: WrongStart | None = None
    displacement: Displacement | None = None


class Verdict(NamedTuple):
    """A failure that needs no restart of the command itself."""

    heading: str
    breach: Breach

    def explanation(self) -> Explanation:
        breach = self.breach
        details = (breach.label, breach.what), ("to mend", breach.remedy)
        return Explanation(
            summary=breach.what, timeline=(self.heading,), failing_step=0, details=details
        )


class Circumstances(NamedTuple):
    is_command: bool
    lines: remedies.SaveAndLoad
    noisy: bool
    end: CallPair | None
    """The last call of the same run when it is trained to its end, if that is known."""
    redrawn: Redrawn | None = None
    diff: str = ""
    """A change of the script with which a copy of it no longer shows this failure."""
    restored: Container[str] = ()
    """The variables that plain training changes. A loss of one would need no action to show."""


def explanation(program: JobProgram, violation: JobViolation, about: Circumstances) -> Explanation:
    calls, at, verdict, cause, error, wrong_start, _ = violation
    picture, lost_in = None, at.operation
    if error:
        lines = [("error", wording.headline(error))]
        if lost := [c for c in verdict.lasting.values() if c.expected and not c.is_plain]:
            lines.append(("before that", wording.overview(lost)))
        lines.append(("traceback", error.traceback))
    elif wrong_start:
        remedy = remedies.WRONG_STARTS[wrong_start.component]
        if about.is_command and wrong_start.component == FROM_SCRATCH and not program.resume:
            remedy += f". {remedies.GIVE_RESUME}"
        lines = [("lost", wording.wrong_start(wrong_start)), ("to mend", remedy)]
    elif cause and cause.changes and (cause.is_certain or not cause.changes[0].is_plain):
        first = _clearest(cause.changes)
        lines = list(_of_cause(program, verdict, cause, first, about))
        if violation.displacement and violation.displacement.counts_anew:
            lines.insert(1, ("and so", wording.displaced(violation.displacement._replace(step=0))))
        picture, lost_in = _permutation(cause.changes), first.at.call.operation
    else:
        lines = list(_unexplained(violation))
    if actions := list(dict.fromkeys(c.action for c in calls[: calls.index(at) + 1] if c.action)):
        needed = f"the action{'s' * (len(actions) > 1)} {' and '.join(actions)}"
        lines[0] = lines[0][0], f"{lines[0][1]}, after {needed}"
        if (
            program.focus
            and cause
            and cause.changes
            and cause.changes[0].leaf.variable in about.restored
        ):
            remedy = remedies.AFTER_AN_ACTION.format(action=needed, lost=cause.component)
            lines = [(label, remedy if label == "to mend" else text) for label, text in lines]
        lines.append(
            ("needs", f"{needed}; otherwise this sequence passes" if program.focus else "")
        )
    lines.append((VERIFIED_DIFF, about.diff))
    if any(call.undoes for call in calls):
        lines.append(("if only a rollback fails", wording.USE_FOLDER))
    if about.is_command or program.disturb:
        cuts = " and then of step ".join(str(call.cut) for call in calls if call.kind == "load")
        words = {at.operation: f"after the checkpoint of step {cuts}"}
    else:
        words = timeline(program, calls)
    order = list(words)
    return Explanation(
        summary=lines[0][1],
        timeline=tuple(words.values()),
        failing_step=order.index(at.operation) if at.operation in words else None,
        losing_step=order.index(lost_in) if lost_in in words.keys() - {at.operation} else None,
        details=tuple(line for line in (*lines, ("control", _control(program, about))) if line[1]),
        differences=_differences(verdict, cause),
        picture=picture,
    )


def script(job: str | Command, program: JobProgram, account: Explanation, **options: object) -> str:
    heading = f"{account.summary}\n\n{' > '.join(account.timeline)}"
    heading = printable(heading).replace("\\", "\\\\").replace('"', '\\"')
    given = "".join(f", {name}={value!r}" for name, value in options.items() if value)
    data = pformat(program.model_dump(mode="json"), width=88, sort_dicts=False)
    return _SCRIPT.format(heading=heading, spec=job, program=data, options=given)


def _control(program: JobProgram, about: Circumstances) -> str:
    if program.golden:
        return "the continuation that was recorded with the checkpoint"
    if program.disturb:
        return (
            f"{program.disturb} had not moved when the run was stopped, so it was changed by hand"
        )
    control = "two uninterrupted runs are identical"
    if about.noisy:
        control = "uninterrupted runs differ, so the load is compared with the run that saved"
    return (
        f"{control}; global random states are reseeded at every step" if program.reseed else control
    )


def _of_cause(
    program: JobProgram, verdict: RunVerdict, cause: Cause, first: StateChange, about: Circumstances
) -> Iterator[Line]:
    is_loaded = first.at.call.kind == "load"
    batch = list(dict.fromkeys(change.leaf.access for change in waiting_batch(verdict)))
    said = _redrawn(cause, about.redrawn, batch) if about.redrawn else _loss(first, cause)
    yield "lost" if is_loaded else "changed by saving", said
    others = [change for change in cause.changes if change is not first]
    yield "and with it", wording.listing((change.key for change in others), 3)
    yield "effect", _effect(verdict, cause, first, None if program.disturb else about.end)
    if cause.evidence == "tried":
        yield (
            "confirmed",
            "an uninterrupted run also comes out differently if this is changed in it",
        )
    elif cause.evidence == "suspected":
        yield "unconfirmed", "this is the likeliest cause among the state that could be read"
    if not is_loaded:
        yield "to mend", remedies.DISTURBING_SAVE.format(cause.component)
    elif about.redrawn:
        yield "to mend", remedies.of_redrawn(about.redrawn, batch)
    else:
        yield "to mend", remedies.of_loss([first, *others], about.lines)
    if first.leaf.variable == GLOBAL and not about.is_command:
        yield "to go without", "if this loss is acceptable, give the job reseed=True"


def _effect(verdict: RunVerdict, cause: Cause, first: StateChange, end: CallPair | None) -> str:
    """A cause that was tried by itself has its own effects, whatever else the restart has lost."""
    if cause.effects:
        return wording.overview(cause.effects)
    own = {change.key for change in cause.changes}
    for pair in filter(None, (verdict.harmed, end)):
        differences = verdict.harm if pair is verdict.harmed else _firm(pair)
        if effects := wording.overview([d for d in differences if d.key not in own]):
            touched = {difference.component for difference in pair.state} | {cause.component}
            models = [name for name, owner in pair.expected.owners.items() if owner.kind == "model"]
            matching = wording.listing(name for name in models if name not in touched)
            when = "" if verdict.only_products_differ else _later(first, pair)
            return when + effects + (matching and f"; the weights of {matching} match")
    return "nothing else differs yet, but may in a longer run"


def _redrawn(cause: Cause, redrawn: Redrawn, batch: Sequence[str]) -> str:
    restored, drawn = (f" ({line})" if line else "" for line in redrawn[:2])
    if batch and redrawn.was_drawn_before_the_save:
        return (
            f"the batch in {' and '.join(batch)} had been drawn before the save. The restart "
            f"restores {cause.component}{restored}, and then draws another{drawn}"
        )
    return (
        f"the restart restores {cause.component}{restored}, but then seeds it or draws from it "
        f"where an uninterrupted run does not{drawn}, as when the data is shuffled anew"
    )


def _firm(pair: CallPair) -> list[Difference]:
    return [*pair.outputs, *(d for d in pair.state if d.leaf.role == "declared" and d.expected)]


def _loss(first: StateChange, cause: Cause) -> str:
    leaf, got, reading = first.leaf, first.got, first.at.expected
    owner = reading.owners.get(leaf.owner)
    what = owner and (owner.type if owner.kind == "object" else f"{owner.kind} {owner.type}")
    what = "global random state" if leaf.variable == GLOBAL else what
    known = ", ".join(filter(None, [what, reading.places.get(leaf.variable)]))
    subject = f"{cause.component} ({known})" if known else cause.component
    if leaf.kind == "random" and first.at.call.kind == "load":
        return f"{subject} is not restored" + ("" if leaf.rank is None else f" on rank {leaf.rank}")
    if got and got.excerpt:
        copies = (one for one in (first.at.got.state or {}).values() if one.value == got.value)
        models = (
            one
            for one in copies
            if one.kind == "weight" and same(one, (reading.state or {}).get(one.key))
        )
        if origin := next(models, None):
            return f"{subject} starts again from the loaded weights of {origin.component}"
    said = wording.phrase(first, cause.changes)
    return f"{subject}: {said}" if known or not said.startswith(subject) else said


def _unexplained(violation: JobViolation) -> Iterator[Line]:
    verdict, harmed = violation.verdict, violation.verdict.harmed
    suspects = violation.cause.changes if violation.cause else ()
    assert harmed
    if verdict.only_products_differ:
        own = [
            d for d in verdict.harm if violation.cause and d.component == violation.cause.component
        ]
        yield "lost", wording.overview(own or verdict.harm)
        yield "likeliest cause", wording.overview(suspects).replace("should be", "was")
        yield "to mend", remedies.PRODUCT
        return
    summary = f"later steps differ: {wording.overview(verdict.harm, 1)}"
    if violation.displacement and not suspects:
        summary = f"position in the data: {wording.displaced(violation.displacement)}"
    owners = (harmed.expected.owners.get(change.leaf.owner) for change in verdict.changes.values())
    if loader := next((owner for owner in owners if owner and owner.kind == "loader"), None):
        summary = f"the random state in the workers of {loader.access} is lost: {summary}"
    yield "lost", summary
    yield "effect", f"at step {harmed.call.position}: {wording.overview(verdict.harm)}"
    hidden = "module-level variables, files, ignored objects, or state that could not be read"
    if loader:
        yield "unconfirmed", "the state of another process cannot be read"
        yield "to mend", remedies.LOADER_WORKERS
    elif suspects:
        yield "likeliest cause", f"{wording.phrase(_clearest(suspects))}. Or look in {hidden}"
    elif any(difference.leaf.kind in ("position", "end") for difference in verdict.harm):
        yield "cause", "the run went on from another place in its data, or in its count of steps"
        yield "to mend", remedies.of_position(harmed.expected)
    else:
        yield "cause", f"not in the state that was read at the save or load. Look in {hidden}"
    yield "not checked", wording.listing(harmed.expected.unread)


def _differences(verdict: RunVerdict, cause: Cause | None) -> tuple[str, ...]:
    """What the account's lists leave out when they end in "and 2 more", and all before it."""
    changes = list(cause.changes if cause else verdict.lasting.values())
    said = [f"at {c.at.call.kind}: {wording.phrase(c)}" for c in changes[:DIFFERENCES_KEPT]]
    if harmed := verdict.harmed:
        when = harmed.call.action or f"step {harmed.call.position}"
        harm = verdict.harm[:DIFFERENCES_KEPT]
        said += [f"after {when}: {wording.phrase(d, verb='should be')}" for d in harm]
    if max(len(changes), len(verdict.harm)) > DIFFERENCES_KEPT:
        said.append(f"Only the first {DIFFERENCES_KEPT} of each moment were kept.")
    return tuple(said)


def _later(change: StateChange, pair: CallPair) -> str:
    if pair.call.action:
        return f"in {pair.call.action}, "
    steps = pair.call.position - change.at.call.position
    return {0: "", 1: "one step later, "}.get(steps, f"{steps} steps later, ")


def _clearest(changes: Sequence[StateChange]) -> StateChange:
    """An array in the wrong place tells a reader the most, and a number more than an array."""

    def rank(c: StateChange) -> tuple[bool, ...]:
        moved, missing = wording.source_of(c, changes), c.is_plain and c.got is None
        return not moved, c.expected is None, c.is_plain, missing, bool(c.leaf.shape)

    return min(changes[:200], key=rank)


def _permutation(differences: Sequence[Difference]) -> Permutation | None:
    sources = {d.key: wording.source_of(d, differences) for d in differences[:24]}
    moved = {key: source for key, source in sources.items() if source}
    return Permutation(expected=list(moved), got=list(moved.values())) if moved else None
