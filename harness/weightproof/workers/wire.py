"""The frames that controller and worker exchange: two lengths, JSON, then array bytes.

Both ends load this file, so it keeps to Python 3.6 and needs only NumPy.
"""

import json
import struct
from typing import Any, Callable, Dict, List

import numpy as np

HEADER = struct.Struct("<4sQQ")
MAGIC = b"wp01"
MAX_BYTES = 1 << 36


def encode(message: Any) -> bytes:
    """One frame for JSON data that may hold NumPy arrays and scalars at any depth."""
    blobs: List[bytes] = []

    def describe(value: Any) -> Dict[str, Any]:
        array = np.asarray(value)
        if array.dtype.kind in "OUS":
            raise TypeError(f"A {type(value).__name__} cannot be sent to another process.")
        blobs.append(array.astype(array.dtype.newbyteorder("=")).tobytes())
        return {"__array__": [array.dtype.name, array.shape, len(blobs[-1])]}

    text = json.dumps(message, default=describe).encode()
    return b"".join([HEADER.pack(MAGIC, len(text), sum(map(len, blobs))), text, *blobs])


def decode(read: Callable[[int], bytes]) -> Any:
    """The next message from `read`, which returns exactly the bytes asked for or raises.

    Whatever is not a frame raises `EOFError`, since nothing after it can be trusted.
    """
    magic, text_size, blob_size = HEADER.unpack(read(HEADER.size))
    if magic != MAGIC or text_size + blob_size > MAX_BYTES:
        raise EOFError("The stream is out of step.")
    text, blob = read(text_size), memoryview(read(blob_size))

    def restore(value: Dict[str, Any]) -> Any:
        nonlocal blob
        if "__array__" not in value:
            return value
        dtype, shape, size = value["__array__"]
        data, blob = blob[:size], blob[size:]
        return np.frombuffer(data, _dtype(dtype)).reshape(shape)

    try:
        return json.loads(text.decode(), object_hook=restore)
    except (ValueError, TypeError) as error:
        raise EOFError(f"The frame is damaged: {error}") from error


def _dtype(name: str) -> Any:
    try:
        return np.dtype(name)
    except TypeError:
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which takes most of a second)

        return np.dtype(name)
