"""The frames between controller and worker. Golden checkpoints store them too."""

import io
import math
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weightproof.workers import wire

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

DTYPES = ["bool", "uint8", "int64", "float16", "float32", "float64", ml_dtypes.bfloat16]


@st.composite
def arrays(draw):
    """From raw bytes, so that NaN payloads, denormals and signed zeros all occur."""
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    size = math.prod(shape) * dtype.itemsize
    array = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), dtype).reshape(shape)
    return array.T if draw(st.booleans()) else array


messages = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | arrays(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def exactly(message):
    match message:
        case np.ndarray():
            return message.dtype.name, message.shape, message.tobytes()
        case dict():
            return [(key, exactly(value)) for key, value in message.items()]
        case list():
            return list(map(exactly, message))
    return repr(message)


def reader(data):
    stream = io.BytesIO(data)

    def read(size):
        if size > len(data) - stream.tell():
            raise EOFError
        return stream.read(size)

    return read


@seeded
@given(st.lists(messages, max_size=3))
def test_messages_arrive_in_order_with_every_bit(sent):
    read = reader(b"".join(map(wire.encode, sent)))
    assert exactly([wire.decode(read) for _ in sent]) == exactly(sent)
    with pytest.raises(EOFError):
        wire.decode(read)


@seeded
@given(messages, st.data())
def test_a_frame_that_is_cut_short_is_never_taken_for_a_message(message, data):
    frame = wire.encode(message)
    with pytest.raises(EOFError):
        wire.decode(reader(frame[: data.draw(st.integers(0, len(frame) - 1))]))


def test_any_damaged_byte_raises_nothing_but_the_end_of_the_stream():
    frame = wire.encode({"value": [np.ones((2, 2), "float32"), "é"], "warnings": []})
    survived = 0
    for place in range(len(frame)):
        for byte in b'\0\xff9O"[':
            with suppress(EOFError):
                wire.decode(reader(frame[:place] + bytes([byte]) + frame[place + 1 :]))
                survived += 1
    assert 0 < survived < len(frame) * 3, "there is no checksum, so damage to values goes unseen"


def test_the_byte_order_of_an_array_does_not_change_its_values():
    assert wire.decode(reader(wire.encode(np.array([1, 2], ">i4")))).tolist() == [1, 2]


def test_objects_are_refused_and_never_pickled():
    with pytest.raises(TypeError, match="cannot be sent"):
        wire.encode({"value": object()})


def test_a_frame_of_format_1_keeps_its_meaning():
    text = b'{"w": {"__array__": ["bfloat16", [2], 4]}}'
    frame = b"wp01" + bytes([len(text), *[0] * 7, 4, *[0] * 7]) + text + b"\xc0\x3f\x00\x80"
    assert str(wire.decode(reader(frame))["w"].astype(float).tolist()) == "[1.5, -0.0]"
