"""A parcel as bytes: the length of a header, the header (types and shapes), then the arrays."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

Parcel = Sequence[np.ndarray]
Sent = Iterable[tuple[int, Parcel]]
"""Parcels with their receivers, at most one for each."""
Received = list[tuple[int, list[np.ndarray]]]
"""Parcels with their senders, in the order of the senders."""


def pack(parcel: Parcel, write: Callable[[Any], object]) -> None:
    header = json.dumps([(array.dtype.str, array.shape) for array in parcel]).encode()
    write(len(header).to_bytes(8, "little"))
    for part in (np.frombuffer(header, np.uint8), *parcel):
        write(np.ascontiguousarray(part).reshape(-1).view(np.uint8))
        write(bytes(-part.nbytes % 8))


def unpack(packed: memoryview) -> list[np.ndarray]:
    offset = 8 + int.from_bytes(packed[:8], "little")
    parcel = []
    for dtype, shape in json.loads(bytes(packed[8:offset])):
        offset += -offset % 8
        parcel.append(np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape))
        offset += parcel[-1].nbytes
    return parcel
