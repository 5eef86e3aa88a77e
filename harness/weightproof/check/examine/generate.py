"""The programs that a job is put through, and how a failing one is made simpler."""

from collections.abc import Iterator, Sequence

from hypothesis import strategies as st

from weightproof.check.forms import MAX_STEPS
from weightproof.check.program import (
    SWEEP_STEPS,
    JobLimits,
    JobProgram,
    Operation,
    Restart,
    RunAction,
    SaveRun,
    TrainSteps,
)
from weightproof.check.start import SECOND_HASH_SEED
from weightproof.search.sampling import sample
from weightproof.search.subject import Edit

LONG_CUTS = 4
ROUNDS_PER_INTERPRETER = 3

Operations = tuple[Operation, ...]
_SAVE, _RESTART, _RESTART_ELSEWHERE = SaveRun(), Restart(), Restart(hash_seed=SECOND_HASH_SEED)


def train(steps: int) -> Operations:
    return (TrainSteps(steps=steps),) if steps else ()


def saving_throughout(limits: JobLimits) -> Operations:
    """No restart at all: does saving disturb the run?"""
    return (_SAVE, *train(1)) * limits.steps


def sweep(limits: JobLimits) -> Iterator[tuple[int, Operations]]:
    """Every cut that is to be tried, each resumed in the second interpreter."""
    # Only the first cut is loaded by an interpreter that has never run the job, as after a real
    # restart. That cut is the middle one, which has both state to lose and steps to show it.
    cuts = list(limits.followed or limits.cuts)
    during = [cut for cut in cuts if cut < limits.steps or not limits.owns_loop]
    middle = (during or cuts)[len(during) // 2]
    # An odd stride keeps the cuts that run to the end from all falling on the ends of epochs.
    long = {middle, *cuts[1 :: len(cuts) // LONG_CUTS | 1]}
    for cut in (middle, *(other for other in cuts if other != middle)):
        left = limits.steps - cut
        after = limits.followed.get(cut) or (left if cut in long else min(left, limits.horizon))
        yield cut, (*train(cut), _SAVE, _RESTART_ELSEWHERE, *train(min(after, MAX_STEPS)))


def twice(limits: JobLimits) -> Operations:
    """Restart a restarted run, whose checkpoint may lack what it had only loaded."""
    cuts = list(limits.saves) or [0]
    first, second = [*cuts, cuts[0]][:2]
    onward, restart = second - (limits.resumes.get(first, first) or 0), (_SAVE, _RESTART_ELSEWHERE)
    return (*train(first), *restart, *train(onward), *restart, *train(limits.horizon))


def rollback(limits: JobLimits) -> Operations:
    """Save twice and load the first, which fails if a checkpoint is not all in its folder."""
    cuts = [cut for cut in limits.saves if cut < limits.steps] or limits.cuts
    first, last = cuts[(len(cuts) - 1) // 2], cuts[-1]
    onward = train(last - first or limits.steps)
    return (*train(first), _SAVE, *onward, _SAVE, Restart(back=1), *train(1))


def around_actions(limits: JobLimits) -> Iterator[Operations]:
    """Each action before a cut, after it, and on both sides."""
    middle = limits.steps // 2
    for name in limits.actions:
        act, rest = (RunAction(name=name),), train(min(limits.steps - middle, 6))
        for before, after in ((act, ()), ((), act), (act, act)):
            yield (*train(middle), *before, _SAVE, _RESTART, *after, *rest)
        early, one = train(min(middle, 2)), train(1)
        yield (*early, *act, *one, _SAVE, _RESTART_ELSEWHERE, *one, *act, *rest)


def mixtures(limits: JobLimits, seed: int, round: int) -> list[Operations]:
    """One round of the search. It is shorter for a long job, whose programs cost more."""
    count = max(6, min(24, SWEEP_STEPS // limits.steps))
    mixture = _mixture(limits, SECOND_HASH_SEED + round // ROUNDS_PER_INTERPRETER)
    return sample(mixture, seed * 1000 + round, count // 3 if limits.owns_loop else count)


@st.composite
def _mixture(draw: st.DrawFn, limits: JobLimits, hash_seed: int) -> Operations:
    stride = limits.steps // len(limits.saves or limits.cuts) or 1
    longest = min(99, max(1, limits.steps // (3 * stride)))
    training = st.sampled_from(range(1, longest + 1)).map(lambda n: train(n * stride))
    hash_seeds = st.sampled_from([None, hash_seed])
    phrases = [
        st.just((_SAVE,)),
        st.just((_SAVE, _RESTART)),
        st.tuples(st.builds(Restart, back=st.integers(0, 2), hash_seed=hash_seeds)),
        *(st.just((RunAction(name=name),)) for name in limits.actions),
    ]
    pause = st.lists(st.one_of(phrases), min_size=1, max_size=3)
    operations: list[Operation] = []
    for steps, chosen in draw(st.lists(st.tuples(training, pause), min_size=2, max_size=5)):
        operations += [*steps, *(operation for phrase in chosen for operation in phrase)]
    return (*operations, *draw(training))


def simpler(
    program: JobProgram, component: str, limits: JobLimits, *, is_command: bool
) -> Iterator[Edit[JobProgram]]:
    operations = program.operations
    if not program.focus:
        # One interpreter is tried first, since a witness that needs two starts one on every run.
        focused = program.doing(operations, focus=component)
        if not is_command:
            yield Edit("focus in one interpreter", focused.restarting(elsewhere=False))
        yield Edit("focus", focused)
        return
    if program.reseed:
        yield Edit("do not reseed", program.doing(operations, reseed=False))
    for size in sorted({len(operations) // 2, 2, 1} - {0}, reverse=True):
        for start in reversed(range(0, len(operations) - size + 1, size)):
            label = f"drop {start}+{size} of {len(operations)}"
            yield Edit(label, program.doing(operations[:start] + operations[start + size :]))
    for index, operation in reversed(list(enumerate(operations))):
        for smaller in _smaller(operation, limits):
            edited = program.doing((*operations[:index], smaller, *operations[index + 1 :]))
            yield Edit(f"{index} of {len(operations)}: {smaller}", edited)


def _smaller(operation: Operation, limits: JobLimits) -> Sequence[Operation]:
    if isinstance(operation, TrainSteps):
        steps = operation.steps
        fewer = {1, *(limits.saves or limits.cuts)[:4], steps // 2, steps * 3 // 4, steps - 1}
        return [TrainSteps(steps=n) for n in sorted(fewer) if 0 < n < steps]
    if isinstance(operation, Restart) and operation.back:
        return [Restart(hash_seed=operation.hash_seed)]
    return []
