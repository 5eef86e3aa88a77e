"""Putting idle state to the test: change it before a save, and see whether it comes back."""

from weightproof.check.examine.control import Control
from weightproof.check.explain import wording
from weightproof.check.explain.account import JobViolation
from weightproof.check.judge.blame import Cause
from weightproof.check.judge.compare import CallPair
from weightproof.check.judge.harm import RunVerdict, StateChange, harm_between_runs
from weightproof.check.judge.idle import idle_copies
from weightproof.check.program import JobProgram, PlannedCall, features
from weightproof.check.start import SECOND_HASH_SEED, Override
from weightproof.search.subject import Examination, Failure
from weightproof.state.leaf import same


def examine(control: Control, program: JobProgram, doubts: list[str]) -> Examination:
    """Only an average's class says that it is state. Any other copy that is lost is in doubt."""
    experiments, name = control.experiments, program.disturb
    saves = [cut for cut in control.limits.followed if cut in control.restarts.saves]
    if not (leaves := idle_copies(control.restarts).get(name)) or not saves:
        return Examination(checks_skipped=1)
    cut = saves[0]
    position = control.restarts.aligned(cut)
    overrides = {0: [Override(leaf.path, leaf.rank) for leaf in leaves]}
    start = control.uninterrupted((None,) * cut, overrides=overrides)
    changed = experiments.carry_out(start._replace(keeps_copies=True))
    try:
        keys = {leaf.key for leaf in leaves}
        pairs = control.pairs((None,) * cut, changed)
        if any(d.key not in keys for p in pairs for d in harm_between_runs(p, control.habits)):
            return Examination(checks={"resume": 1})  # Training uses it as it is, so it is frozen.
        first_step = control.restart(cut).calls[:1]
        origin = None if changed.error else changed.folder_at(cut)
        restart = experiments.carry_out(
            control.restart(cut)._replace(calls=first_step, origin=origin)
        )
    finally:
        experiments.discard(changed)
    saved = {} if changed.error else changed.readings[position].state or {}
    has_changed = any(
        key in saved and not same(saved[key], control.habits.first[key]) for key in keys
    )
    if not (has_changed and restart.readings):
        doubts.append(wording.idle(name, control.twin.steps, tried=False))
        return Examination(checks_skipped=1)
    load = PlannedCall("load", (None,) * position, hash_seed=SECOND_HASH_SEED, cut=cut)
    pair = CallPair.of(load, restart.readings[0], changed.readings, control.comparison())
    lost = [StateChange(d.got, d.expected, pair) for d in pair.state if d.key in keys]
    if lost and leaves[0].kind != "average":
        doubts.append(wording.idle(name, control.twin.steps, tried=True))
        return Examination(checks_skipped=1)
    verdict = RunVerdict({change.key: change for change in lost}, [*lost], pair)
    violation = JobViolation([load], load, verdict, Cause(name, lost, "lasts"))
    failure = Failure("resume", name, features(program, [load]), violation)
    return Examination([failure] if lost else [], {"resume": 1})
