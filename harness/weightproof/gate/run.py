"""One run of the gate. The command line and pytest both go through here."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from weightproof.errors import BadInput
from weightproof.gate import history, output
from weightproof.gate.compare import compare
from weightproof.gate.settings import Settings
from weightproof.known import baseline
from weightproof.known.baseline import Known
from weightproof.results.folder import Outcome
from weightproof.results.records import Canary, Results
from weightproof.search.engine import INTERRUPTED, Effort, Observer, Request, Search

NO_FRAMEWORK = (
    "No framework ran. Install one (pip install torch, tensorflow, or keras with a backend), "
    "or try weightproof itself with --target reference."
)


class Gate:
    """Knows what was accepted and what happened before, and judges searches by that."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._accepted = {known.id: known for known in _accepted(settings)}
        self._history = (
            history.read(settings.history) if settings.history else history.EarlierRuns()
        )

    def run(
        self,
        requests: Sequence[Request],
        programs: int | None = None,
        observer: Observer | None = None,
    ) -> Outcome:
        """Search, and keep the output folder up to date from the first finding on."""
        with output.claim(self.settings.out) as notices:
            outcome = self.search(requests, programs, observer, self.save_progress)
            return self.conclude(outcome.noting(*notices))

    def give_up(self, reason: str) -> None:
        """Report a run that could not start, so that nobody takes the last report for today's."""
        with output.claim(self.settings.out):
            self.conclude(self._nothing(reason))

    def search(
        self,
        requests: Sequence[Request],
        programs: int | None,
        observer: Observer | None,
        on_finding: Callable[[Outcome], None],
    ) -> Outcome:
        """`programs` applies if the settings limit nothing; `None` is to the subjects' end."""
        settings, began, started = self.settings, time.monotonic(), datetime.now(UTC)
        try:
            canary = self._canary
        except KeyboardInterrupt:
            return self._nothing(INTERRUPTED)

        left_out = self._left_out(requests)

        def judged(outcome: Outcome) -> Outcome:
            return self._compared(
                outcome.revised(
                    started=started,
                    seconds=round(time.monotonic() - began, 1),
                    seed=settings.seed,
                    profile=settings.profile,
                    shard=settings.shard,
                    canary=canary,
                    left_out=left_out,
                )
            )

        if settings.budget is None:
            effort = Effort(programs=settings.programs or programs, seed=self._seed)
        else:
            effort = Effort(budget=settings.budget - (time.monotonic() - began), seed=self._seed)
        effort = replace(effort, fail_fast=settings.fail_fast)
        if settings.jobs:
            effort = replace(effort, jobs=settings.jobs)
        elif settings.budget is None:  # Threads steer by each other's findings, in no fixed order.
            requests = [replace(r, divisible=r.divisible and not r.has_one_order) for r in requests]
        relay = _Relay(observer or Observer(), judged, on_finding)
        outcome = judged(Search(requests, effort, self._stored, relay).run())
        if canary and not canary.caught:
            outcome = outcome.doubted(
                f"The canary's planted fault was not caught in {canary.programs} programs, "
                "so real faults may have been missed too."
            )
        unasked = any(request.name == "reference" and not request.required for request in requests)
        if unasked and all(t.skipped for t in outcome.results.targets if t.name != "reference"):
            outcome = outcome.doubted(NO_FRAMEWORK)
        return outcome

    def in_history(self, merged: Outcome) -> Outcome:
        """Merged shards, compared with the history if there is one."""
        if not self.settings.history:
            return merged
        results = compare(merged.results, self._history.before(merged.results))
        return replace(merged, results=results).noting(*self._history.notices)

    def save_progress(self, so_far: Outcome) -> None:
        """Write the results so far. If the disk is still full at the end, `conclude` reports it."""
        with contextlib.suppress(OSError):
            output.publish(so_far, self.settings.out)

    def conclude(self, outcome: Outcome) -> Outcome:
        """Write the history and the claimed output folder. If that fails, the outcome says so."""
        settings = self.settings
        if not (outcome.results.digest.checks or outcome.results.doubts):
            outcome = outcome.doubted("Everything was skipped, so nothing was checked.")
        if settings.history and not outcome.results.shard:  # Shards go in once they are merged.
            try:
                history.add(outcome, settings.history)
            except OSError as error:
                outcome = outcome.noting(
                    f"This run could not be added to {settings.history}: {error.strerror}."
                )
        try:
            output.publish(outcome, settings.out)
        except OSError as error:
            outcome = outcome.doubted(
                f"The results could not be written to {settings.out}: {error.strerror}. "
                "The files there do not show this run's verdict."
            )
        return outcome

    def _left_out(self, requests: Sequence[Request]) -> tuple[str, ...]:
        named = self.settings.targets or ()
        if not any(request.name in named and not request.upgrade for request in requests):
            return ()
        from weightproof.models import registry  # Jobs do not need the adapters.

        return tuple(name for name in registry.names() if name not in (*named, "reference"))

    @property
    def _seed(self) -> int:
        """Shards of one seed search different programs."""
        seed, shard = self.settings.seed, self.settings.shard
        return seed * shard.of + shard.number - 1 if shard else seed

    @cached_property
    def _stored(self) -> list[Known]:
        """What the search replays first, and then need not reduce again."""
        if self.settings.no_baseline:
            return []
        watched = {
            id: Known(id=id, kind=f.kind, summary=f.summary, reason="", witness=evidence.witness)
            for id, (f, evidence) in self._history.watched.items()
        }
        return list((watched | self._accepted).values())

    @cached_property
    def _canary(self) -> Canary | None:
        if not self.settings.canary:
            return None
        from weightproof.gate import canary  # It brings in every adapter, which jobs do not need.

        return canary.hunt(self._seed, self._stored)

    def _nothing(self, reason: str) -> Outcome:
        settings = self.settings
        results = Results(
            started=datetime.now(UTC),
            seed=settings.seed,
            profile=settings.profile,
            shard=settings.shard,
            errors=(reason,),
        )
        return self._compared(Outcome(results))

    def _compared(self, outcome: Outcome) -> Outcome:
        results = compare(outcome.results, self._history.before(outcome.results), self._accepted)
        watched = self._history.watched
        # A finding that did not show in this run keeps the script from when it did.
        kept = {
            f.id: watched[f.id][1] for f in results.findings if f.id in watched and not f.reproduced
        }
        return Outcome(results, {**outcome.evidence, **kept}).noting(*self._history.notices)


class _Relay(Observer):
    def __init__(
        self,
        observer: Observer,
        judged: Callable[[Outcome], Outcome],
        on_finding: Callable[[Outcome], None],
    ) -> None:
        self._observer, self._judged, self._on_finding = observer, judged, on_finding

    def program(self, name: str, programs: int) -> None:
        self._observer.program(name, programs)

    def status(self, name: str, text: str) -> None:
        self._observer.status(name, text)

    def warning(self, text: str) -> None:
        self._observer.warning(text)

    def finding(self, so_far: Outcome) -> None:
        so_far = self._judged(so_far)
        self._on_finding(so_far)
        self._observer.finding(so_far)


def _accepted(settings: Settings) -> list[Known]:
    if settings.no_baseline:
        return []
    if settings.baseline.exists() and not settings.baseline.is_dir():
        raise BadInput(f"The baseline {settings.baseline} is a file; it must be a folder.")
    return baseline.with_shipped(baseline.load(settings.baseline))
