"""What an upgrade's finding says beyond an ordinary one: both sides, and the old files."""

import base64
import io
import textwrap
import zipfile
from collections.abc import Iterator, Mapping
from itertools import zip_longest

from weightproof.adapters.source import lines
from weightproof.program.history import OPTIMIZER_COMPONENTS, History, select
from weightproof.upgrades.recording import SavingRun, around_load

Versions = Mapping[str, str]


def details(
    sides: tuple[Versions, Versions], writer: History, reader: History
) -> Iterator[tuple[str, str]]:
    old, new = _label(*sides), _label(*reversed(sides))
    yield "upgrade", f"saved by {old}, loaded by {new}"
    yield "control", "each side reads its own files without this"
    layouts = [_layout(writer), _layout(reader)]
    if layouts[0] != layouts[1]:
        yield "layouts", side_by_side((old, new), *layouts)


def side_by_side(titles: tuple[str, str], left: list[str], right: list[str]) -> str:
    width = max(map(len, [titles[0], *left]))
    rows = [
        f"{place:>2}  {one:<{width}}  {'  ' if one == other else '<>'}  {other}"
        for place, (one, other) in enumerate(zip_longest(left, right, fillvalue="-"))
    ]
    return "\n".join([f"    {titles[0]:<{width}}      {titles[1]}", *rows])


def unpacking(recording: SavingRun, versions: Versions) -> str:
    """Source that puts the recorded files into `folder`, so that a script needs only the reader."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in recording.files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    text = textwrap.wrap(base64.b64encode(buffer.getvalue()).decode(), 88)
    return lines(
        f"# What process_1 saved on {_label(versions, {})}",
        "import base64, io, zipfile",
        'files = base64.b64decode("""',
        *text,
        '""")',
        "zipfile.ZipFile(io.BytesIO(files)).extractall(folder)",
    )


def _label(versions: Versions, other: Versions) -> str:
    """The packages that tell one side from the other, or else its framework."""
    apart = [item for item in versions.items() if item not in other.items()]
    shown = apart or list(versions.items())[:1]
    return ", ".join(f"{package} {version}" for package, version in shown)


def _layout(control: History) -> list[str]:
    """The optimizer's variables in positional order, as they were when it was saved."""
    ends = around_load(control)
    return list(select(ends[0].state, *OPTIMIZER_COMPONENTS)) if ends else []
