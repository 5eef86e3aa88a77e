"""Fingerprints of arrays and numbers, the same whichever framework holds them."""

import ast
import base64
import hashlib
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from weightproof.state import support
from weightproof.state.support import Arrays

SAMPLE = 32
EXCERPT = 16
LONGEST_TEXT = 60
_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic)


class Fingerprint(NamedTuple):
    value: str
    dtype: str = ""
    shape: tuple[int, ...] = ()
    sample: str = ""
    excerpt: str = ""


def _on_host(array: NDArray[Any], stride: int) -> tuple[NDArray[Any], str]:
    return array if stride == 1 else array.flat[::stride], array.dtype.name


def _disturbed(array: NDArray[Any]) -> NDArray[Any]:
    other = np.asarray(other_values(array, array.dtype.kind == "f", np.roll), array.dtype)
    if not array.flags.writeable:
        return other
    array[...] = other
    return array


_NUMPY = Arrays(lambda value: not np.asarray(value).dtype.hasobject, _on_host, _disturbed)


def other_values(array: Any, is_float: bool, roll: Any) -> Any:
    """Whole numbers may be indices, so those of an array only change places."""
    if is_float:
        return array * 0.5 + 0.25
    return roll(array, 1) if math.prod(array.shape) > 1 else array + 1


def reader_of(value: object) -> Arrays | None:
    """`None` if it is no array."""
    if isinstance(value, np.ndarray):
        return _NUMPY if _NUMPY.is_array(value) else None
    for library in support.of_value(value):
        if library.arrays and library.arrays.is_array(value):
            return library.arrays
    return None


def is_array(value: object) -> bool:
    return reader_of(value) is not None


def is_scalar(value: object) -> bool:
    return isinstance(value, _SCALARS)


def literal(value: Any) -> str:
    """The text of a value. It hides the type, since checkpoints turn 1.0 into 1, for example."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return repr(value)


def from_literal(text: str) -> Any:
    return float(text) if text.lstrip("-") in ("inf", "nan") else ast.literal_eval(text)


def like(array: Any, text: str) -> Any:
    """An array of the same kind that holds this one number."""
    number = from_literal(text)
    return np.array(number, array.dtype) if isinstance(array, np.ndarray) else array * 0 + number


def of_text(text: str) -> Fingerprint:
    if len(text) > LONGEST_TEXT:
        text = f"{text[:30]}... #{_digest(text.encode(errors='replace'))[:12]}"
    return Fingerprint(text)


def on_host(value: Any, stride: int = 1) -> tuple[NDArray[Any], str]:
    reader = reader_of(value)
    assert reader
    return reader.on_host(value, stride)


def of_array(array: NDArray[Any], dtype: str, shape: tuple[int, ...]) -> Fingerprint:
    if not shape:
        return of_text(literal(array.item()))
    flat = np.ascontiguousarray(array).reshape(-1)
    picked = flat[:: max(1, flat.size // SAMPLE)][:SAMPLE]
    numbers = picked.real.astype("<f8").tobytes() if np.can_cast(flat.dtype, complex) else b""
    data = flat.view(np.uint8)
    excerpt = data[max(0, data.size - EXCERPT) // 2 :][:EXCERPT].tobytes()
    is_telling = len(set(excerpt)) > 4  # Zeros or ones are found in any file.
    sample = base64.b64encode(numbers).decode()
    return Fingerprint(
        _digest(data.data), dtype, shape, sample, excerpt.hex() if is_telling else ""
    )


def sample(value: Any) -> str:
    """What the array's `Leaf.sample` is now, at little cost."""
    array, dtype = on_host(value, max(1, math.prod(value.shape) // SAMPLE))
    return of_array(array.reshape(-1)[:SAMPLE], dtype, (SAMPLE,)).sample


def rows(value: Any) -> list[str]:
    """A digest of each row of a batch."""
    return [_digest(np.ascontiguousarray(row).tobytes()) for row in on_host(value)[0]]


def of_generator(state: bytes) -> Fingerprint:
    return Fingerprint(_digest(state))


def _digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
