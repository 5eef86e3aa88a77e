"""Searching several subjects at once, on a fair share of one budget."""

import math
import os
import shlex
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from weightproof.errors import BadInput, HarnessFault, NotInstalled, Unavailable
from weightproof.known.baseline import Known, Shipped
from weightproof.results.folder import Outcome
from weightproof.results.records import (
    BEHAVIOUR,
    Results,
    TargetResult,
    summed_resharding,
    summed_survival,
)
from weightproof.search.causes import one_for_each_cause
from weightproof.search.findings import Findings
from weightproof.search.loop import REDUCTION_ALLOWANCE, SearchLoop, Tally
from weightproof.search.subject import Subject, SubjectInfo

T = TypeVar("T")

ERRORS_KEPT = 5
LEAST_ALLOWANCE = 15.0
"""Seconds by which a reduction may overrun even a short budget."""
INTERRUPTED = "The run was interrupted; these results are partial."
FAILED_FAST = "The run stopped at its first new finding, so there may be more."


@dataclass(frozen=True)
class Effort:
    """How much to search: until `budget` seconds are over or each subject ran `programs`."""

    budget: float | None = None
    programs: int | None = None
    seed: int = 0
    jobs: int = field(default_factory=lambda: min(os.cpu_count() or 1, 4))
    fail_fast: bool = False


@dataclass(frozen=True)
class Request:
    """A subject to search. `open` is called once for each loop that it gets."""

    name: str
    open: Callable[[], Subject[Any]]
    required: bool = True
    """Whether a missing framework makes the run inconclusive, instead of being a skip."""
    divisible: bool = True
    """Whether several loops may search it side by side, each with its own seed."""
    upgrade: bool = False
    absent: str = ""
    """Why it cannot run, if that is known beforehand. It then takes no share of the budget."""
    weight: float = 1
    """Its share of the budget. A subject with slow programs needs more time for as many."""
    source: str = ""
    has_base: bool = False
    """What fails on the base too is passed over, so the shipped bugs need no telling apart."""

    replays_every_bug: bool = True
    """Otherwise a shipped bug is replayed only if it shows, or if the release is another one."""
    whole_models: bool = False
    has_one_order: bool = True
    """Whether what it finds depends on the order of its programs, which threads would shuffle."""

    def owns(self, known: Known) -> bool:
        """A target and its upgrades share a name, but not their findings."""
        witness = known.witness
        if isinstance(known, Shipped) if self.has_base else witness.symptom.oracle == BEHAVIOUR:
            return False
        is_named = witness.target == self.name and witness.source in ("", self.source)
        if self.upgrade or witness.subject == "upgrade":
            return is_named and self.upgrade and witness.subject == "upgrade"
        return is_named and (witness.subject == "model") == self.whole_models


class Observer:
    """Hears about progress, one call at a time, from the searching threads."""

    def program(self, name: str, programs: int) -> None: ...

    def finding(self, so_far: Outcome) -> None: ...

    def status(self, name: str, text: str) -> None: ...

    def warning(self, text: str) -> None: ...


@dataclass
class _SubjectState:
    request: Request
    findings: Findings
    tallies: list[Tally] = field(default_factory=list)
    subjects: list[Subject[Any]] = field(default_factory=list)
    info: SubjectInfo | None = None
    skipped: str = ""
    seconds: float = 0.0

    def note_absence(self, reason: str) -> None:
        if self.request.required:
            self.tallies.append(Tally(errors=[reason]))
        else:
            self.skipped = reason


class _Loop(NamedTuple):
    state: _SubjectState
    number: int
    width: int
    """How many loops search its subject."""


def _weight(loops: Sequence[_Loop]) -> float:
    return sum(loop.state.request.weight for loop in loops)


class Search:
    def __init__(
        self,
        requests: Sequence[Request],
        effort: Effort,
        known: Sequence[Known] = (),
        observer: Observer | None = None,
    ) -> None:
        self._effort = effort
        self._observer = observer or Observer()
        self._states = [
            _SubjectState(request, Findings(filter(request.owns, known))) for request in requests
        ]
        self._lock = threading.RLock()
        self._started = datetime.now(UTC)
        self._began = time.monotonic()
        self._interrupted = self._failed_fast = False

    def run(self) -> Outcome:
        """Search to the end. After Ctrl-C the outcome is partial, and inconclusive."""
        jobs, loops = self._effort.jobs, list[_Loop]()
        present = sum(not state.request.absent for state in self._states)
        for state in self._states:
            if state.request.absent:
                state.note_absence(state.request.absent)
                continue
            share = max(1, jobs // present) if state.request.has_one_order else jobs
            width = share if state.request.divisible else 1
            loops += [_Loop(state, number, width) for number in range(width)]
        with ThreadPoolExecutor(jobs) as pool:
            try:
                for future in [pool.submit(self._run_queue, q) for q in self._queues(loops)]:
                    future.result()
            except KeyboardInterrupt:
                self.abort()
            except BaseException:
                self.abort()
                raise
        if self._failed_fast:
            return self._outcome(finished=False).revised(errors=()).noting(FAILED_FAST)
        return self._outcome(finished=not self._interrupted)

    def abort(self) -> None:
        """From any thread: make `run` return what it has so far."""
        with self._lock:
            self._interrupted = True
            for state in self._states:
                for subject in state.subjects:
                    subject.abort()

    def _queues(self, loops: Sequence[_Loop]) -> list[list[_Loop]]:
        """The loops that run one after the other. With a budget, each job has an even load."""
        heaviest_first = sorted(loops, key=lambda loop: -loop.state.request.weight)
        if self._effort.budget is None:
            return [[loop] for loop in heaviest_first]
        queues: list[list[_Loop]] = [[] for _ in range(self._effort.jobs)]
        for loop in heaviest_first:
            min(queues, key=_weight).append(loop)
        return queues

    def _run_queue(self, queue: Sequence[_Loop]) -> None:
        budget = math.inf if self._effort.budget is None else self._effort.budget
        for place, loop in enumerate(queue):
            left, later = self._began + budget - time.monotonic(), queue[place + 1 :]
            seconds = left * _weight([loop]) / _weight([loop, *later])
            # A late reduction takes its time from the later loops, which must keep half of theirs.
            spare = (left - seconds) / 2 if later else max(LEAST_ALLOWANCE, budget / 10)
            self._run_loop(loop, seconds, spare)

    def _run_loop(self, which: _Loop, seconds: float, spare: float) -> None:
        state, number, width = which
        with self._lock:
            began = time.monotonic()
            deadline = began + seconds
            if self._interrupted or began >= deadline:
                return
            subject, tally = state.request.open(), Tally()
            subject.on_status = partial(self._observer.status, state.request.name)
            subject.on_warning, subject.deadline = self._observer.warning, deadline
            state.subjects.append(subject)
            state.tallies.append(tally)
        total = self._effort.programs
        try:
            state.info = subject.start()
            loop = SearchLoop(
                subject,
                state.info,
                state.findings,
                tally,
                deadline,
                on_program=lambda: self._tell_program(state),
                on_finding=self._tell_finding,
                is_stopped=lambda: self._interrupted,
                began=began,
                allowance=min(REDUCTION_ALLOWANCE, spare),
            )
            loop.replay_stored(every=state.request.replays_every_bug)
            limit = None if total is None else len(range(number, total, width))
            loop.search(self._effort.seed * 1000 + number, limit)
            loop.replay_shown()
        except NotInstalled as error:
            state.note_absence(str(error))
        except (Unavailable, HarnessFault) as error:
            if not self._interrupted:
                tally.errors.append(str(error))
        except (BadInput, OSError):
            raise
        except Exception:  # One subject's trouble must not cost the findings on the others.
            tally.errors.append(f"weightproof's own fault:\n{traceback.format_exc()}")
        finally:
            subject.close()
            state.seconds += time.monotonic() - began

    def _tell_program(self, state: _SubjectState) -> None:
        with self._lock:
            self._observer.program(state.request.name, sum(t.programs for t in state.tallies))
            if self._effort.fail_fast and any(
                e.is_new and e.script for e in state.findings.entries
            ):
                self._failed_fast = True
                self.abort()

    def _tell_finding(self) -> None:
        with self._lock:
            self._observer.finding(self._outcome(finished=False))

    def _outcome(self, *, finished: bool) -> Outcome:
        entries = [
            (entry, shlex.join(state.info.replay))
            for state in self._states
            if state.info
            for entry in one_for_each_cause(state.findings.entries)
        ]
        results = Results(
            started=self._started,
            seconds=round(time.monotonic() - self._began, 1),
            seed=self._effort.seed,
            targets=tuple(_result(state, finished) for state in self._states),
            findings=tuple(entry.finding(replay) for entry, replay in entries),
            errors=() if finished else (INTERRUPTED,),
            notices=tuple(n for s in self._states for n in s.findings.notices(s.request.name)),
        )
        return Outcome(results, {entry.id: entry.evidence() for entry, _ in entries})


def _result(state: _SubjectState, finished: bool) -> TargetResult:
    def total(counts: Callable[[Tally], Mapping[T, int]]) -> Counter[T]:
        # Each is copied, since other threads may be counting.
        return sum((Counter(dict(counts(tally))) for tally in state.tallies), Counter())

    checks = total(lambda tally: tally.checks)
    errors = list(dict.fromkeys(error for tally in state.tallies for error in tally.errors))
    if finished and not (errors or state.skipped or checks.total()):
        errors = ["Nothing was checked. Give the search more time."]
    suppressed = sum(tally.suppressed for tally in state.tallies)
    info = state.info or SubjectInfo({}, ())
    result = TargetResult(
        name=state.request.name,
        versions=dict(info.versions),
        programs=sum(tally.programs for tally in state.tallies),
        operations=dict(sorted(total(lambda tally: tally.operations).items())),
        named_checks=total(lambda tally: tally.named_checks),
        checks={oracle: checks[oracle] for oracle in info.oracles},
        errors=tuple(errors[:ERRORS_KEPT]),
        skipped=state.skipped,
        suppressed=suppressed,
        suppressed_share=round(suppressed / max(1, checks.total() + suppressed), 4),
        seconds=round(state.seconds, 1),
        resharding=summed_resharding(row for tally in state.tallies for row in tally.resharding),
        survival=summed_survival(row for tally in state.tallies for row in tally.survival),
    )
    if finished and state.info:
        result = state.subjects[0].annotate(result)
    return result
