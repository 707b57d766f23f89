"""A parcel as bytes: the length of a header, the header (types and shapes), then the arrays.

An array of objects (long texts or integers) has its distinct values in the header, and their
numbers in place of the array.
"""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._utils.hashing import factorized

Parcel = Sequence[np.ndarray]
Sent = Iterable[tuple[int, Parcel]]
"""Parcels with their receivers, at most one for each."""
Received = list[tuple[int, list[np.ndarray]]]
"""Parcels with their senders, in the order of the senders."""


def pack(parcel: Parcel, write: Callable[[Any], object]) -> None:
    coded = list(map(_coded, parcel))
    header = json.dumps([(array.dtype.str, array.shape, *own) for array, *own in coded]).encode()
    write(len(header).to_bytes(8, "little"))
    for part in (np.frombuffer(header, np.uint8), *(array for array, _, _ in coded)):
        write(np.ascontiguousarray(part).reshape(-1).view(np.uint8))
        write(bytes(-part.nbytes % 8))


def unpack(packed: memoryview) -> list[np.ndarray]:
    offset = 8 + int.from_bytes(packed[:8], "little")
    parcel = []
    for dtype, shape, distinct, binary in json.loads(bytes(packed[8:offset])):
        offset += -offset % 8
        array = np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape)
        offset += array.nbytes
        if distinct is not None:
            array = np.array(list(map(bytes.fromhex, distinct)) if binary else distinct, object)[
                array
            ]
        parcel.append(array)
    return parcel


def _coded(array: np.ndarray) -> tuple[np.ndarray, list[str | int] | None, bool]:
    """The array to write, any objects that its numbers stand for, and whether those are bytes."""
    if array.dtype != object:
        return array, None, False
    codes, distinct = factorized(array.ravel())
    binary = bool(len(distinct)) and isinstance(distinct[0], bytes)
    return codes.reshape(array.shape), [own.hex() if binary else own for own in distinct], binary
