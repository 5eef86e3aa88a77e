"""Does the run train what its author thinks?"""

from weightproof.check.examine.control import Control
from weightproof.check.examine.questions.answer import Answer
from weightproof.check.examine.trials import Trials
from weightproof.check.judge import one_run
from weightproof.check.judge.breach import Breach, some
from weightproof.check.judge.habits import Habits
from weightproof.check.judge.one_run.run import Run
from weightproof.check.start import Override


def answer(control: Control, trials: Trials, *, fresh: bool) -> Answer:
    run = Run(control.twin, control.habits)
    if fresh:
        start = control.uninterrupted(control.plain)
        again = control.experiments.record(start._replace(takes_notes=True, keeps_copies=True))
        run = Run(again, Habits(again.readings))
    found = Answer(checks=one_run.exercised(run))
    for oracle, breach in one_run.breaches(run):
        if breach.if_used and not _is_used(control, trials, breach):
            found.notes.append(f"Shrunk by weight decay, but not used: {some(breach.if_used)}.")
        else:
            found.breaches.append((oracle, breach))
    found.notes += [] if found.breaches else one_run.notes(run)
    return found


def _is_used(control: Control, trials: Trials, breach: Breach) -> bool:
    control.repeat()
    overrides = {0: [Override(leaf.path, leaf.rank) for leaf in breach.if_used]}
    effects = trials.effects(overrides, control.plain, on_products=False)
    return any(difference.component == "output" for difference in effects or ())
