"""Joining the output folders of several machines, and noticing what is missing from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from weightproof.errors import BadInput
from weightproof.gate.fold import fold
from weightproof.results import folder
from weightproof.results.folder import Outcome
from weightproof.results.records import Results, Shard


def merge(folders: Sequence[Path], required: Sequence[str]) -> Outcome:
    """One outcome. A damaged shard costs the verdict, but not the findings of the others."""
    parts: dict[object, Outcome] = {}
    errors, notices = [], []
    for path in folders:
        if not path.is_dir():
            raise BadInput(f"{path} is not a folder. Name the output folders of the runs to merge.")
        try:
            part = folder.load(path)
        except BadInput as error:
            errors.append(f"A shard was left out. {error}")
            continue
        run = part.results
        identity = (run.started, str(run.shard), *(target.name for target in run.targets))
        if parts.setdefault(identity, part) is not part:
            notices.append(f"{path} holds a run that was already named; it counts once.")
    if not parts:
        raise BadInput(" ".join(["There is nothing to merge.", *errors]))
    runs = [part.results for part in parts.values()]
    merged = fold(list(parts.values()))
    ran = {target.name for target in merged.results.targets if not target.skipped}
    errors += [f"No shard ran {name}, which is required." for name in required if name not in ran]
    return merged.doubted(*errors, *_missing(runs)).noting(*notices, *_mixed(runs))


def _missing(runs: Sequence[Results]) -> Iterator[str]:
    """Each target needs all N shards, whether one machine searched many targets or one."""
    arrived: dict[tuple[str, int], set[int]] = defaultdict(set)
    for run in runs:
        for target in run.targets:
            if run.shard and not target.skipped:
                arrived[target.name, run.shard.of].add(run.shard.number)
    absent: dict[Shard, list[str]] = defaultdict(list)
    for (name, of), numbers in arrived.items():
        for number in sorted(set(range(1, of + 1)) - numbers):
            absent[Shard(number=number, of=of)].append(name)
    for shard, names in absent.items():
        yield f"Shard {shard} is missing for {', '.join(names)}."


def _mixed(runs: Sequence[Results]) -> Iterator[str]:
    versions: dict[tuple[str, str], set[str]] = defaultdict(set)
    for target in (target for run in runs for target in run.targets):
        for package, version in target.versions.items():
            versions[target.name, package].add(version)
    for (name, package), seen in versions.items():
        if len(seen) > 1:
            yield f"The shards of {name} differ in {package}: {' and '.join(sorted(seen))}."
