"""A target whose framework can be given mutants, and have them taken out again."""

import marshal
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cache
from itertools import groupby
from pathlib import Path
from types import CodeType

from mutation.population import Mutant, mutated
from weightproof.adapters import registry
from weightproof.program.operations import Program
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment
from weightproof.workers.worker import Snippet


class MutatedTarget(Target):
    def __init__(self, name: str, folder: Path) -> None:
        self._file, self._planted = folder / "mutated", list[Mutant]()
        self._file.write_bytes(marshal.dumps([]))
        adapter = copy(registry.adapter(name))
        adapter.preload = (*adapter.preload, "mutation.planting")
        variables = {"MUTATED": str(self._file), "PYTHONPATH": str(Path(__file__).parents[1])}
        super().__init__(adapter, Environment(variables=variables))

    def plant(self, mutants: Sequence[Mutant]) -> None:
        if list(mutants) == self._planted:
            return
        self._planted = list(mutants)
        by_file = groupby(sorted(mutants, key=lambda m: m.path), lambda m: m.path)
        functions = [row for _, group in by_file for row in _functions(tuple(group))]
        self._file.write_bytes(marshal.dumps(functions))
        (reply,) = self.runner.worker.run([Snippet("from mutation.planting import plant\nplant()")])
        if reply.error:
            raise SystemExit(reply.error.traceback)
        self.runner.source_of.cache_clear()

    def sweep_of_release(self, seed: int) -> tuple[list[Program], Sequence[str]]:
        """It is planned once, so one mutant must not keep a class from the others."""
        self.plant([])
        return super().sweep_of_release(seed)


@cache
def _functions(mutants: tuple[Mutant, ...]) -> list[tuple[str, str, CodeType]]:
    """What `planting` takes, for the mutants of one file."""
    source = mutated(path := mutants[0].path, mutants)
    return [
        (mutants[0].module, source, code)
        for code in _codes(compile(source, path, "exec", dont_inherit=True))
        if any(m.function == code.co_qualname and _spans(code, m.line) for m in mutants)
    ]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes(constant) if isinstance(constant, CodeType) else ()


def _spans(code: CodeType, line: int) -> bool:
    """A property's getter and its setter have one name."""
    last = max(end or 0 for inner in _codes(code) for _, end, _, _ in inner.co_positions())
    return code.co_firstlineno <= line <= last
