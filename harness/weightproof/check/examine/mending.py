"""Trying changes on a copy of the command's script, until one is seen to mend it."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from weightproof.check.examine import generate
from weightproof.check.examine.control import Control
from weightproof.check.examine.crashes import CrashExaminer
from weightproof.check.examine.programs import Examiner
from weightproof.check.explain import edits, remedies
from weightproof.check.explain.edits import Source, Splice
from weightproof.check.explain.notes import Notes
from weightproof.check.explain.remedies import SaveAndLoad
from weightproof.check.judge.blame import POSITION
from weightproof.check.judge.generators import waiting_batch
from weightproof.check.judge.idle import idle_copies
from weightproof.check.program import JobProgram
from weightproof.check.recording import Stack, family
from weightproof.errors import BadInput, Unavailable
from weightproof.search.subject import Failure

MOST_TRIES = 4

Failures = dict[str, Failure]


class Mender:
    """One change mends all the losses that it can, so that their findings show the same diff."""

    def __init__(self, examiner: Examiner, script: Path) -> None:
        self._examiner, self._control = examiner, examiner.control
        self._script, self._numbers = script.absolute(), itertools.count()
        self._lines = SaveAndLoad.of(self._control.restarts)
        self._of_crashes: dict[tuple[int, ...], str] = {}

    def diff_for(self, component: str) -> str:
        mended, diff = self._of_losses
        return diff if component in mended else ""

    def diff_for_crash(self, files: Sequence[str]) -> str:
        """For a save that writes these files in place."""
        stacks = [self._control.twin.wrote.get(family(name), ()) for name in files]
        lines = tuple(dict.fromkeys(line for stack in stacks for line in self._own(stack)[:1]))
        if self._source and lines not in self._of_crashes:
            changes = [next(self._source.saving_aside([line]), []) for line in lines]
            text = self._source.with_(list(dict.fromkeys(itertools.chain(*changes))))
            survives = any(changes) and self._survives_kills(text)
            self._of_crashes[lines] = self._diff(text) if survives else ""
        return self._of_crashes.get(lines, "")

    @cached_property
    def _source(self) -> Source | None:
        with contextlib.suppress(OSError, ValueError, SyntaxError):
            return Source(self._script.read_bytes().decode())
        return None

    @cached_property
    def _of_losses(self) -> tuple[set[str], str]:
        """A copy may show a loss that the others had hidden, which the next try mends too."""
        if not (self._source and self._own(self._lines.load)):
            return set(), ""
        found = wanted = _failures(self._examiner)
        best, tried = (set[str](), ""), set[str]()
        while len(tried) < MOST_TRIES:
            texts = (self._source.with_(splices) for splices in self._changes(wanted))
            if (text := next((text for text in texts if text not in tried), None)) is None:
                break
            tried.add(text)
            if (left := self._check(text)) is None:
                continue
            if left.keys() <= found.keys() and len(found) - len(left) > len(best[0]):
                best = found.keys() - left.keys(), self._diff(text)
            if not left:
                break
            wanted = left | wanted
        return best

    def _changes(self, failures: Failures) -> Iterator[list[Splice]]:
        assert self._source
        saves, loads = self._own(self._lines.save), self._own(self._lines.load)
        additions, batches = dict[str, tuple[str, str]](), dict[str, tuple[str, str]]()
        for failure in failures.values():
            cause, verdict = failure.violation.cause, failure.violation.verdict
            if cause and cause.changes and (code := remedies.as_code(cause.changes)):
                additions[_key(cause.component)] = code
            if cause and cause.changes and cause.changes[0].leaf.kind == "random":
                waiting = [change.leaf.access for change in waiting_batch(verdict)]
                waiting = self._source.bound_together(waiting)
                batches |= {_key(name): (name, f"{name} = saved") for name in waiting}
        counts = list(self._source.counting_otherwise(loads)) if POSITION in failures else []
        savings = list(self._source.saving_more(saves, loads, additions)) if additions else []
        if batches:  # What was drawn before the loop is loaded only after that.
            savings = [
                *list(self._source.saving_more(saves, loads, additions | batches))[1:],
                *savings,
            ]
        yield from (a + b for a in savings or [[]] for b in counts or [[]] if a + b)

    def _own(self, stack: Stack) -> list[int]:
        return [
            line.number for line in stack if Path(line.file).resolve() == self._script.resolve()
        ]

    def _check(self, text: str) -> Failures | None:
        """`None` if the copy cannot be judged, or does not train as the script does."""
        with contextlib.suppress(Unavailable, BadInput):
            examiner = self._copy(text)
            restarts = examiner.control.restarts
            ours, theirs = (
                [r.output for r in c.twin.readings] for c in (examiner.control, self._control)
            )
            if (ours == theirs or self._control.spread) and not restarts.have_loaded_nothing():
                return _failures(examiner)
        return None

    def _survives_kills(self, text: str) -> bool:
        with contextlib.suppress(Unavailable, BadInput):
            crashes = CrashExaminer(self._copy(text))
            programs = (JobProgram(crash=one) for one in crashes.interruptions)
            return not any(crashes.examine(program, fresh=False).failures for program in programs)
        return False

    def _copy(self, text: str) -> Examiner:
        """It stands among links to all that stands beside the script."""
        control = self._control
        home = control.experiments.scratch / f"mended-{next(self._numbers)}"
        home.mkdir()
        for neighbour in self._script.resolve().parent.iterdir():
            if neighbour.name != self._script.name:
                (home / neighbour.name).symlink_to(neighbour)
        (copy := home / self._script.name).write_bytes(text.encode())
        control.experiments.on_status("trying a remedy")
        mended = Control(
            control.experiments, control.description, 0, False, like=control, script=copy
        ).survey()
        return Examiner(
            mended, Notes(control.description, verbose=False), tolerant=self._examiner.tolerant
        )

    def _diff(self, text: str) -> str:
        assert self._source
        inside = self._script.is_relative_to(Path.cwd())
        name = os.path.relpath(self._script) if inside else self._script.name
        return edits.diff(name, self._source.text, text)


def _failures(examiner: Examiner) -> Failures:
    """Those of the sweep, of a second restart, and of idle state."""
    control = examiner.control
    programs = [
        JobProgram(operations=operations) for _, operations in generate.sweep(control.limits)
    ]
    programs.append(JobProgram(operations=generate.twice(control.limits)))
    idle = () if control.twin.has_ended else idle_copies(control.restarts)
    programs += [JobProgram(disturb=name) for name in idle]
    failures = [
        one for program in programs for one in examiner.quietly().examine(program, False).failures
    ]
    return {failure.component: failure for failure in reversed(failures)}


def _key(component: str) -> str:
    return re.sub(r"\W+", "_", component).strip("_")
