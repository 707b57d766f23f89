"""A message as bytes: the header's length, the header (names, types, shapes), and the arrays.

An array of objects (long texts or integers) has its distinct values in the header, and their
numbers in place of the array.
"""

import json
import math
from collections.abc import Callable

import numpy as np

from .._utils.hashing import factorized
from ..samples.messages import Message


def pack(message: Message, write: Callable[[bytes | memoryview], object]) -> None:
    coded = list(map(_coded, message.values()))
    entries = [
        (name, array.dtype.str, array.shape, *own) for name, (array, *own) in zip(message, coded)
    ]
    header = json.dumps(entries).encode()
    write(len(header).to_bytes(8, "little"))
    for part in (np.frombuffer(header, np.uint8), *(array for array, _, _ in coded)):
        write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        write(bytes(-part.nbytes % 8))


def unpack(packed: memoryview) -> dict[str, np.ndarray]:
    offset = 8 + int.from_bytes(packed[:8], "little")
    message = {}
    for name, dtype, shape, distinct, binary in json.loads(bytes(packed[8:offset])):
        offset += -offset % 8
        array = np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape)
        offset += array.nbytes
        if distinct is not None:
            array = np.array(list(map(bytes.fromhex, distinct)) if binary else distinct, object)[
                array
            ]
        message[name] = array
    return message


def _coded(array: np.ndarray) -> tuple[np.ndarray, list[str | int] | None, bool]:
    """The array to write, any objects that its numbers stand for, and whether those are bytes."""
    if array.dtype != object:
        return array, None, False
    codes, distinct = factorized(array.ravel())
    binary = bool(len(distinct)) and isinstance(distinct[0], bytes)
    return codes.reshape(array.shape), [own.hex() if binary else own for own in distinct], binary
