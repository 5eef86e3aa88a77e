"""Is the model that is evaluated, or exported, one that was trained?"""

from weightproof.check.examine.control import Control
from weightproof.check.examine.questions.answer import Answer
from weightproof.check.explain import wording
from weightproof.check.forms import MAX_STEPS, Command
from weightproof.check.judge.evaluation import EvaluatedModel
from weightproof.check.judge.one_run.run import Run
from weightproof.check.judge.origins import parameters
from weightproof.check.recording import Recording
from weightproof.check.run.arguments import name_of
from weightproof.check.start import Override, UserCall
from weightproof.errors import Unavailable
from weightproof.state.leaf import Leaf, same

ORACLE = "weight-round-trip"
INFERENCES = 6
"""How many calls of different models, or of one with different weights, are read."""


def answer(control: Control, words: tuple[str, ...], *, fresh: bool) -> Answer:
    """One right model is enough. Others may be a baseline, or the same one before its load."""
    name = name_of(Command(words))
    heading = f"{name} does not run the model that was trained"
    found = Answer(heading, f"evaluation by {name}", checks={ORACLE: 1})
    for model in _models(control, words, control.twin, attempt=int(fresh)):
        breach = model.breach(_dependent(control, words, model) if model.doubtful else ())
        found.breaches = [(ORACLE, breach)] if breach else []
        if breach is None:
            found.compared.append(f"{name} runs {model.identity()}.")
            break
    return found


def _models(
    control: Control, words: tuple[str, ...], training: Recording, attempt: int = 0
) -> list[EvaluatedModel]:
    calls = UserCall("load", 0), *(UserCall("step", n) for n in range(1, INFERENCES))
    start = control.other_command(words, training.folder_at(training.steps), calls)
    run = control.experiments.record(start._replace(evaluates=True, attempt=attempt))
    if models := EvaluatedModel.all_of(run.readings, Run(control.twin, control.habits)):
        return models
    subject = f"The evaluation {name_of(Command(words))}"
    why = f"{subject} was not seen to run a model like the trained one."
    why = wording.failed(subject, run) if run.error else why
    raise Unavailable(why if training.has_ended else f"{why}\n{wording.STOPPED_BEFORE_THE_END}")


def _dependent(control: Control, words: tuple[str, ...], model: EvaluatedModel) -> list[Leaf]:
    """The doubtful weights that come out the same again, and otherwise after another training.

    That is so for a merged adapter or a quantized weight, and not for one that was never loaded.
    """

    def changed_after(training: Recording) -> set[Leaf]:
        others = _models(control, words, training, attempt=2)
        states = [other.reading.state or {} for other in others if other.name == model.name]
        return {x for x in model.doubtful if not any(same(x, s.get(x.key)) for s in states)}

    twin, trained = control.twin, {leaf.key for leaf in control.habits.trained}
    weights = (leaf for leaf in parameters(control.habits.first.values()) if leaf.key in trained)
    overrides = {0: [Override(leaf.path, leaf.rank) for leaf in weights]}
    steps = (None,) * (MAX_STEPS + 1 if twin.has_ended else twin.steps)
    start = control.uninterrupted(steps, read=False, overrides=overrides)
    other = control.experiments.record(start._replace(keeps_copies=True))
    return list(changed_after(other) - changed_after(twin))
