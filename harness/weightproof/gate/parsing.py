"""Values as people type them into flags and settings."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from weightproof.results.records import Shard

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
}
_AMOUNT = r"(?>\d+\.?\d*|\.\d+)"
_PART = rf"({_AMOUNT})\s*({'|'.join(_UNITS)})(?![a-z])\s*"
_LONGEST = 7 * 24 * 3600


def seconds(value: object) -> float:
    """`90`, `90s`, `1.5m`, `1m30s` and `1 min 30 s` are all the same."""
    text = str(value).strip().lower()
    if re.fullmatch(_AMOUNT, text):
        total = float(text)
    elif re.fullmatch(f"(?:{_PART})+", text):
        total = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, text))
    else:
        raise ValueError(f"{str(value)!r} is not a duration such as 90, 90s, 1.5m or 1h30m")
    if not 0 < total <= _LONGEST:
        raise ValueError(f"{str(value)!r} must be longer than zero and at most a week")
    return total


def _shard(value: object) -> Shard:
    if isinstance(value, Shard):
        return value
    parts = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", str(value))
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]) <= 1024:
        raise ValueError(f"{str(value)!r} is not I/N with 1 <= I <= N <= 1024, such as 1/4")
    return Shard(number=int(parts[1]), of=int(parts[2]))


def _names(value: object) -> object:
    """One name, several with commas between them, or a list of either."""
    items = _several(value)
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        return value
    return tuple(dict.fromkeys(re.findall(r"[^,\s]+", ",".join(items).lower())))


def _several(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _folder(value: object) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise ValueError(f"{value!r} is not the path of a folder")
    return Path(value).expanduser()


Duration = Annotated[float, BeforeValidator(seconds)]
ShardText = Annotated[Shard, BeforeValidator(_shard)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Pins = Annotated[tuple[str, ...], BeforeValidator(_several)]
References = Pins
Patterns = Pins
Folder = Annotated[Path, BeforeValidator(_folder)]
