"""What a file holds, told without knowing its format."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from weightproof.check.recording import File
from weightproof.state.leaf import Leaf, State

PIECES = 64
CHUNK = 1 << 24
"""Of a larger file, only the beginning of each piece goes into its digest."""
_DECIMAL = re.compile(rb"-?\d+\.\d+(?:[eE][-+]?\d+)?")


def describe(path: Path, excerpts: Collection[str], known: Mapping[str, File]) -> File:
    """`excerpts` are looked for in it, unless a `known` file has its digest."""
    status = path.lstat()
    if not path.is_file() or path.is_symlink():
        return File(str(path.readlink()) if path.is_symlink() else "", 0, time=status.st_mtime_ns)
    size, step = status.st_size, max(1, -(-status.st_size // PIECES))
    with path.open("rb") as file:
        parts = []
        for offset in range(0, size, step):
            file.seek(offset)
            parts.append(file.read(min(step, CHUNK // PIECES)))
    data = b"".join(parts)
    digest = f"{size}:{hashlib.sha256(data).hexdigest()[:20]}"
    if digest in known:
        return known[digest]._replace(time=status.st_mtime_ns)
    form = size
    if b"\0" not in data:  # In a text, the same numbers may take more or fewer characters.
        numbers = _DECIMAL.findall(data)
        form, step = len(numbers), max(1, -(-len(numbers) // PIECES))
        parts = [b" ".join(numbers[n : n + step]) for n in range(0, len(numbers), step)]
    pieces = tuple(hashlib.sha256(part).hexdigest()[:8] for part in parts)
    filled = size - data.count(0) if size <= CHUNK else size
    return File(digest, size, filled, status.st_mtime_ns, form, pieces, _found(path, excerpts))


def telling(state: State, first: State, most: int) -> set[str]:
    """Excerpts by which a file is seen to hold weights: a few moving ones of each component.

    Their first values show a file that is stale.
    """
    arrays = [leaf for leaf in state.values() if leaf.excerpt and "float" in leaf.dtype]
    weights = [leaf for leaf in arrays if leaf.kind in ("weight", "average")]
    layouts = {leaf.layout for leaf in weights}
    held = [leaf for leaf in arrays if leaf.role == "held" and not leaf.aliases]
    weights += [leaf for leaf in held if leaf.layout in layouts or not layouts]
    moved: dict[str, list[Leaf]] = {}
    for leaf in weights:
        if state is first or leaf.key not in first or first[leaf.key].excerpt != leaf.excerpt:
            moved.setdefault(leaf.component, []).append(leaf)
    picked = [leaf for group in moved.values() for leaf in group[:: -(-len(group) // most)]]
    initial = (first[leaf.key] for leaf in picked if leaf.key in first and most > 1)
    return {leaf.excerpt for leaf in (*picked, *initial) if leaf.excerpt}


def _found(path: Path, excerpts: Iterable[str]) -> frozenset[str]:
    sought, found, tail = {bytes.fromhex(excerpt) for excerpt in excerpts}, set[bytes](), b""
    with path.open("rb") as file:
        while found != sought and (chunk := file.read(CHUNK)):
            data = tail + chunk
            found |= {excerpt for excerpt in sought - found if excerpt in data}
            tail = chunk[-64:]
    return frozenset(excerpt.hex() for excerpt in found)
