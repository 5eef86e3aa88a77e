"""Reading and writing one versioned JSON file."""

import json
import os
import uuid
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from weightproof.errors import BadInput, unknown
from weightproof.results.records import FORMAT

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
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{source}: it is larger than {MAX_BYTES >> 20} MB.")
        data = json.loads(path.read_bytes())  # from bytes, JSON detects a BOM and UTF-16
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source}: it is not JSON ({error}).") from error
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise BadInput(f'{source}: it has no "format" number.')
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
            cause = f"{problem['msg']}."
        raise BadInput(f"{source}: {f'at {place}: ' if place else ''}{cause}") from error


def _keys(kind: type[BaseModel]) -> list[str]:
    schema = kind.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return sorted({key for part in parts for key in part.get("properties", {})})
