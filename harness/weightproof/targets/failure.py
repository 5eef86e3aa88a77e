"""A violation as a failure for the engine, and when two of them are taken for one bug."""

from dataclasses import dataclass

from weightproof.oracles import no_crash, resume, training_step
from weightproof.oracles.violation import Violation
from weightproof.program import operations as ops
from weightproof.program import words
from weightproof.program.history import OPTIMIZER_COMPONENTS, History
from weightproof.program.plan import Step
from weightproof.search.subject import Failure
from weightproof.targets.host import is_in_repair


@dataclass(frozen=True)
class Observation:
    """A violation with the history in which it was seen."""

    violation: Violation
    history: History

    @property
    def step(self) -> Step:
        return self.history.events[self.violation.step].step

    def failure(self, oracle: str) -> Failure:
        violation, crashed = self.violation, oracle == no_crash.NAME
        steps = [event.step for event in self.history.events[: violation.step + 1]]
        error = self.history.events[violation.step].error
        return Failure(
            oracle,
            violation.component,
            words.features(steps),
            self,
            incidental=words.incidental(steps, violation.component, crashed=crashed),
            error=error.headline if error else "",
            summary=violation.summary,
            in_repair=bool(error and is_in_repair(error)),
        )

    @property
    def optimizer_lost_by(self) -> str | None:
        """Whatever loses an optimizer loses slots, averages and counters, yet is one bug."""
        if self.violation.component not in OPTIMIZER_COMPONENTS:
            return None
        if self.step.source:
            return self.step.source.route.name
        return self.step.op.op if isinstance(self.step.op, ops.SetWeights) else None


def alike(original: Failure, other: Failure) -> bool:
    """Whether `other` is `original` again, or a more direct view of its cause."""
    if original.oracle == resume.NAME:
        # Where a difference ends up depends on how much training follows it. A wrong step explains
        # it, and so does a load that loses that very component.
        lost_at_load = other.violation.step.source and other.component == original.component
        return other.oracle in (resume.NAME, training_step.NAME) or bool(lost_at_load)
    if original.component == "training" and other.oracle == training_step.NAME:
        return True  # The step itself is wrong, with or without the rebinding.
    if original.oracle == other.oracle == training_step.NAME and original.component == "slot":
        return other.component in ("slot", "weight")  # At a rate of 0, only slots show it.
    route = original.violation.optimizer_lost_by
    by_one_route = route is not None and route == other.violation.optimizer_lost_by
    return by_one_route or (original.oracle, original.component) == (other.oracle, other.component)
