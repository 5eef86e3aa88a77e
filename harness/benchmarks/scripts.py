"""The scripts of the shipped bugs: how long they are, and whether they tell the truth.

    python harness/benchmarks/scripts.py [--target keras-torch]... [--keep FOLDER]

Each bug's main witness on each installed target gets the script that a run would write. It must
fail, and pass once the bug's repair is made. The exit status is 1 if one does not.
"""

import argparse
import re
import statistics
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from weightproof.adapters.registry import adapter
from weightproof.errors import NotInstalled
from weightproof.known import baseline
from weightproof.models import registry
from weightproof.models.subject import WholeModels
from weightproof.search.replay import replay
from weightproof.targets import script
from weightproof.targets.target import Target
from weightproof.workers.environment import Environment

PRIVATE = re.compile(r"""[."']_[a-z]|keras\.src|\bvars\(""")


@dataclass(frozen=True)
class Row:
    name: str
    source: str
    stock: int | None
    repaired: int | str | None

    @property
    def length(self) -> int:
        """A line of more than 100 columns counts as several."""
        return sum(max(1, -(-len(line) // 100)) for line in self.source.splitlines())

    @property
    def public(self) -> bool:
        return not PRIVATE.search(re.sub(r"(?m)^#.*", "", self.source))

    @property
    def truthful(self) -> bool:
        return self.stock == 1 and self.repaired in (0, "no repair")

    def __str__(self) -> str:
        api, mark = "public" if self.public else "private", "ok" if self.truthful else "WRONG"
        exits = f"exits with {self.stock}, then {self.repaired}"
        return f"{mark:5} {self.length:3} {api:7} {self.name}: {exits}"


def measure(target: Target | WholeModels) -> Iterator[Row]:
    host = target.runner if isinstance(target, Target) else target.host
    for known in (known for known in baseline.shipped() if known.witness.target == target.name):
        name, again = f"{target.name}-{known.bug.name}", replay(target, known.witness)
        if again.failure is None:
            print(f"{name}: does not show here")
            continue
        source = target.script(again.program, again.failure)
        stock, edits = script.run(host, source), known.bug.repair_on(target.name)
        with host.repaired(edits):
            repaired = script.run(host, source) if edits else "no repair"
        yield Row(name, source, stock, repaired)


def summarize(title: str, rows: list[Row]) -> None:
    if rows:
        median = statistics.median(row.length for row in rows)
        public, truthful = sum(row.public for row in rows), sum(row.truthful for row in rows)
        counts = f"{public} public, {truthful} truthful"
        print(f"{title}: {len(rows)} scripts, median {median} lines, {counts}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append")
    parser.add_argument("--keep", type=Path, help="a folder for the scripts")
    options, rows = parser.parse_args(), list[Row]()
    for name in options.target or sorted({known.witness.target for known in baseline.shipped()}):
        family, first = registry.family(name), len(rows)
        made = (
            WholeModels(family, Environment()) if family else Target(adapter(name), Environment())
        )
        with closing(made) as target:
            try:
                target.start()
            except NotInstalled as error:
                print(error)
                continue
            for row in measure(target):
                rows.append(row)
                print(row, flush=True)
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    (options.keep / f"{row.name}.py").write_text(row.source, encoding="utf-8")
        summarize(name, rows[first:])
    summarize("all", rows)
    return 0 if rows and all(row.truthful for row in rows) else 1


if __name__ == "__main__":
    raise SystemExit(main())
