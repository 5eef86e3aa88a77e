"""Reading and writing one versioned JSON file."""

import json
import os
import re
import uuid
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ValidationError

from weightproof.errors import BadInput, unknown
from weightproof.results.records import FORMAT

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MAX_BYTES = 64 << 20

M = TypeVar("M", bound=BaseModel)


def write_text(path: Path, text: str) -> None:
    """Replace a file whole or not at all, even on a full disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, record: BaseModel) -> None:
    # Pydantic's own writer refuses a lone surrogate, which a framework's message may hold.
    text = json.dumps(record.model_dump(mode="json"), indent=1, ensure_ascii=False)
    write_text(path, text + "\n")


def read(path: Path, kind: type[M]) -> M:
    """A stored record. Whatever is wrong with the file raises `BadInput` with the cause."""
    what = kind.__name__.lower()
    return validate(read_data(path, what), kind, f"{path} is not a valid {what} file")


def read_data(path: Path, what: str) -> dict[str, object]:
    """The JSON object in a file, if it is of a format that this release reads."""
    source = f"{path} is not a valid {what} file"
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)  # A device or a pipe does not tell its size.
        if len(content) > MAX_BYTES:
            raise BadInput(f"{source}: it is larger than {MAX_BYTES >> 20} MB.")
        if not content.strip():
            raise BadInput(f"{source}: it is empty, which is not JSON.")
        # From bytes, JSON detects a BOM and UTF-16.
        data = json.loads(content, object_pairs_hook=partial(_object, source))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source}: it is not JSON ({error}).") from error
    version = data.get("format") if isinstance(data, dict) else None
    if version is None:
        raise BadInput(f'{source}: it has no "format" number.')
    if type(version) not in (int, float) or not version >= 1:
        raise BadInput(f'{source}: its "format" must be a number from 1, not {version!r:.40}.')
    if version > FORMAT:
        raise BadInput(
            f"{path} has format {version}, but this weightproof reads up to {FORMAT}. "
            "Upgrade weightproof."
        )
    return dict(data)


def validate(data: object, kind: type[M], source: str) -> M:
    """`data` as a record, or `BadInput` that starts with `source` and names the first mistake."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and is the better explanation.
        problem = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        place = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            cause = str(unknown("key", str(problem["loc"][-1]), _keys(kind)))
        else:
            cause = _cause(problem)
        raise BadInput(f"{source}: {f'at {place}: ' if place else ''}{cause}") from error


def _object(source: str, pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON would let the last of two equal keys win, which hides a bad merge."""
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise BadInput(f"{source}: it has the key {key!r} twice.")
    return members


def _cause(problem: "ErrorDetails") -> str:
    context = problem.get("ctx", {})
    given = context.get("tag", problem["input"])
    choices = re.findall(r"'(.*?)'", str(context.get("expected_tags") or context.get("expected")))
    if choices and isinstance(given, str):
        return str(unknown("value", given, choices))
    said = str(context.get("error", problem["msg"]))
    return said if said.endswith((".", "?")) else f"{said}."


def _keys(kind: type[BaseModel]) -> list[str]:
    schema = kind.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return sorted({key for part in parts for key in part.get("properties", {})})
