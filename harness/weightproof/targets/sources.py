"""Where the programs of a target come from: the release's own classes, or a user's."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from weightproof.errors import BadInput
from weightproof.program import words
from weightproof.program.contract import Contract
from weightproof.program.operations import Program
from weightproof.program.spec import USER_PREFIX
from weightproof.targets import generator, strategies, sweep, users
from weightproof.targets.coverage import Coverage
from weightproof.targets.subject import FrameworkSubject


class SweepProgress:
    """How far the sweep of one target has come. All loops that search the target share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Program] | None = None
        self.done = 0
        self.set_aside: list[str] = []

    def next(self, plan: Callable[[], Sequence[Program]]) -> Program | None:
        with self._lock:
            self._waiting = deque(plan()) if self._waiting is None else self._waiting
            self.done += bool(self._waiting)
            return self._waiting.popleft() if self._waiting else None

    def refused(self, program: Program, why: str) -> None:
        """Its pieces are tried next, so that one bad guess costs no other option its turn."""
        with self._lock:
            assert self._waiting is not None
            self._waiting.extendleft(smaller := sweep.pieces(program))
            if not smaller:
                self.set_aside.append(f"{', '.join(_guesses_in(program))} ({why[:80]})")

    def notes(self) -> list[str]:
        if self._waiting is None:
            return ["The sweep was not started."]
        total = self.done + len(self._waiting)
        return [f"The sweep ran {self.done} of its {total} programs."]

    def not_checked(self) -> list[str]:
        told = "The sweep found no value that this release takes for"
        return [f"{told}: {'; '.join(dict.fromkeys(self.set_aside))}."] if self.set_aside else []


def _guesses_in(program: Program) -> list[str]:
    parts = [part for part in program.parts if part.catalogued]
    found = [".".join([part.kind, *part.options]) for part in parts]
    return found + [f"compile.{option}" for option in program.model.compile_options]


@dataclass
class Source(ABC):
    subject: FrameworkSubject
    vocabulary: generator.Vocabulary
    is_quick: bool
    """The search was given neither a budget nor a number of programs."""
    progress: SweepProgress

    @abstractmethod
    def drawn(self, seed: int) -> Iterator[Program]: ...

    @abstractmethod
    def planned(self, seed: int) -> list[Program]:
        """The whole sweep."""

    @abstractmethod
    def goes_on_sweeping(self) -> bool: ...

    @abstractmethod
    def required(self) -> int:
        """The programs of the sweep that come on top of any number that was asked for."""

    @abstractmethod
    def concerns(self, program: Program) -> bool: ...

    def extended(self, contract: Contract) -> Contract:
        return contract

    def errors(self) -> list[str]:
        return []

    def notes(self) -> list[str]:
        return self.progress.notes()

    def not_checked(self) -> list[str]:
        return self.progress.not_checked()

    def _generated(self, contract: Contract, seed: int) -> Iterator[Program]:
        for program in generator.programs(contract, self.vocabulary, offered := Coverage(), seed):
            offered.add(program)
            yield program


class Release(Source):
    @property
    def _draws_catalogue(self) -> bool:
        return self.vocabulary == "full" and not self.is_quick

    @property
    def _sweeps(self) -> bool:
        contract = self.subject.runner.contract
        if contract.sweep_words:
            return self.vocabulary == "full"
        return self._draws_catalogue and bool(sweep.of_backend(contract, 0))

    def drawn(self, seed: int) -> Iterator[Program]:
        return self._generated(self.subject.contract(catalogued=self._draws_catalogue), seed)

    def planned(self, seed: int) -> list[Program]:
        programs, set_aside = self.subject.sweep_of_release(seed)
        self.progress.set_aside += set_aside
        return programs

    def goes_on_sweeping(self) -> bool:
        return self._sweeps and not (self.is_quick and self.progress.done >= self.required())

    def required(self) -> int:
        return self.subject.runner.adapter.quick_sweep if self.is_quick and self._sweeps else 0

    def concerns(self, program: Program) -> bool:
        return self.vocabulary == "full" or words.of_program(program) <= strategies.BASIC_WORDS

    def notes(self) -> list[str]:
        return super().notes() if self._sweeps else []

    def not_checked(self) -> list[str]:
        told = "Drawing the release's other classes at random needs --budget or --programs."
        if self._draws_catalogue:
            left_out = self.subject.runner.catalogue.left_out
            names = ", ".join(reason.partition(":")[0] for reason in left_out)
            told = names and f"No way was found to call these classes: {names}."
        return [*filter(None, [told]), *super().not_checked()]


@dataclass
class OwnClasses(Source):
    references: Sequence[users.ClassName] = field(default_factory=list)

    @cached_property
    def _own(self) -> users.UserClasses:
        found = users.UserClasses(self.subject.runner)
        if not found.runner.contract.sweep_words:
            name = self.subject.name
            raise BadInput(f"--layer and --optimizer need torch or a Keras target, not {name}.")
        for reference in self.references:
            found.add(reference)
        return found

    @property
    def _kinds(self) -> list[str]:
        return [entry.part.kind for entry in [*self._own.layers, *self._own.algorithms]]

    def drawn(self, seed: int) -> Iterator[Program]:
        whole = self.subject.contract(catalogued=False)
        programs = self._own.put_into(self._generated(self._own.fair_part_of(whole), seed), seed)
        return (program for program in programs if not words.unsupported(program, whole))

    def planned(self, seed: int) -> list[Program]:
        fair = self._own.fair_part_of(self.subject.runner.contract)
        return sweep.of_user_classes(self.extended(fair), seed)

    def goes_on_sweeping(self) -> bool:
        return True

    def required(self) -> int:
        return len(self.planned(0) if self.is_quick else self._kinds)

    def concerns(self, program: Program) -> bool:
        return any(part.from_user for part in program.parts)

    def extended(self, contract: Contract) -> Contract:
        return self._own.added_to(contract)

    def errors(self) -> list[str]:
        missed = ", ".join(k.removeprefix(USER_PREFIX) for k in self._kinds[self.progress.done :])
        late = f"The time was up before the turn of {missed}. Give the search more time."
        return [*self._own.problems, *[late] * bool(missed)]
