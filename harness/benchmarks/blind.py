"""How many since-fixed Keras bugs the ordinary search finds on the releases that had them.

    python harness/benchmarks/blind.py [--budget 300] [--seed 0] [--out DIR] [BUG...]

The search knows nothing of them: it has no baseline, and the signs below only score it. A bug
counts if a witness fails on the bad release, passes on the good one, and has that bug's signs.
Bugs that share a release share one search, which ends early once all of them are found.
"""

import argparse
import queue
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from weightproof import environments, targets
from weightproof.adapters import registry
from weightproof.errors import BadInput, Unavailable
from weightproof.results import files
from weightproof.results.folder import Outcome
from weightproof.results.records import Finding, Witness
from weightproof.search.engine import Effort, Observer, Search
from weightproof.search.replay import replay
from weightproof.targets.target import Target


@dataclass(frozen=True)
class Bug:
    name: str
    backend: str
    bad: str
    good: str
    signs: str
    """Each is part of the witness's oracle, its component, or a feature that it needs."""

    @property
    def target(self) -> str:
        return f"keras-{self.backend}"

    def resembles(self, witness: Witness) -> bool:
        symptom = witness.symptom
        marks = " ".join([symptom.oracle, symptom.component, *symptom.needs])
        return all(sign in marks for sign in self.signs.split())


BUGS = (
    Bug("fit-ends-on-zeros", "jax", "3.0.1", "3.0.2", "ema-persistence optimizer.ema train"),
    Bug("lora-saved-twice", "torch", "3.0.3", "3.0.4", "lora load output"),
    Bug("callback-write-lost", "jax", "3.0.4", "3.0.5", "callback=write"),
    Bug("statistics-in-16-bits", "tensorflow", "3.1.1", "3.2.0", "precision=mixed norm"),
    Bug("backup-drops-optimizer", "tensorflow", "3.2.1", "3.3.0", "resume callback=backup"),
    Bug("shared-model-rewired", "torch", "3.2.1", "3.3.0", "model.reuse load output"),
    Bug("schedule-drops-slots", "torch", "3.2.1", "3.3.0", "set_rate.schedule load"),
    Bug("copy-trains-original", "torch", "3.2.1", "3.3.0", "route=deepcopy train"),
    Bug("interrupt-loses-weights", "jax", "3.9.2", "3.10.0", "callback=interrupt"),
    Bug("clone-unties", "torch", "3.13.2", "3.14.0", "route=shared_clone wrapper"),
    Bug("stale-best-epoch", "torch", "3.14.1", "3.15.0", "early_stopping reused"),
    Bug("nested-list-not-saved", "torch", "3.14.1", "3.15.0", "wrapper=nested_list load"),
    Bug("averages-stay-swapped", "jax", "3.15.1", "3.16.0", "ema-persistence swap_ema"),
)


class Mailbox(Observer):
    def __init__(self) -> None:
        self.outcomes: queue.Queue[Outcome] = queue.Queue()

    def finding(self, so_far: Outcome) -> None:
        self.outcomes.put(so_far)


def passes(target: Target, witness: Witness) -> bool:
    with suppress(BadInput, Unavailable):
        return replay(target, witness).failure is None
    return False


def hunt(bugs: list[Bug], effort: Effort, out: Path | None) -> dict[Bug, Finding]:
    name = bugs[0].target
    bad, good = (
        environments.resolve([f"keras=={version}"], None, name)
        for version in (bugs[0].bad, bugs[0].good)
    )
    mailbox, found, seen = Mailbox(), dict[Bug, Finding](), set[str]()
    search = Search(targets.requests([name], lambda _: bad), effort, observer=mailbox)
    with ExitStack() as stack:
        mended = stack.enter_context(closing(Target(registry.adapter(name), good)))
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(search.run)
        stack.callback(search.abort)
        while len(found) < len(bugs) and not (running.done() and mailbox.outcomes.empty()):
            with suppress(queue.Empty):
                outcome = mailbox.outcomes.get(timeout=1)
                for finding in outcome.results.findings:
                    if finding.status != "new" or finding.id in seen:
                        continue
                    seen.add(finding.id)
                    witness = outcome.evidence[finding.id].witness
                    for bug in bugs:
                        if bug not in found and bug.resembles(witness) and passes(mended, witness):
                            found[bug] = finding
    if out:
        out.mkdir(parents=True, exist_ok=True)
        files.write(out / f"{name}-{bugs[0].bad}.json", running.result().results)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help=", ".join(b.name for b in BUGS))
    parser.add_argument("--budget", type=float, default=300, help="seconds for each release")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="where to keep each search's results")
    arguments = parser.parse_args()
    chosen = [bug for bug in BUGS if bug.name in arguments.bugs or not arguments.bugs]
    effort = Effort(budget=arguments.budget, seed=arguments.seed, jobs=arguments.jobs)
    lengths = []
    for _, group in groupby(chosen, lambda bug: (bug.target, bug.bad)):
        found = hunt(bugs := list(group), effort, arguments.out)
        for bug in bugs:
            result = "missed"
            if finding := found.get(bug):
                lengths.append(len(finding.timeline))
                result = f"{finding.seconds_to_find:4.0f} s  {' > '.join(finding.timeline)}"
            print(f"{bug.name:25}{bug.target:17}{bug.bad:8}{result}", flush=True)
    median = statistics.median(lengths or [0])
    print(f"Found {len(lengths)} of {len(chosen)}; the median witness has {median:g} operations.")


if __name__ == "__main__":
    main()
