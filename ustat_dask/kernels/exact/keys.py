"""Values as unsigned integers in the same order, which every exact algorithm sorts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import BadValue
from ..compiling import compiled, read_only


def common_type(dtypes: Sequence[Any]) -> np.dtype:
    """The type in which fields of these types are compared; `object` if only their values tell."""
    return np.result_type(*map(_plain_type, dtypes))


def _plain_type(dtype: Any) -> np.dtype:
    if isinstance(dtype, pd.CategoricalDtype):
        return np.dtype(np.int32 if dtype.ordered else object)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return np.dtype(f"M8[{dtype.unit}]")
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain if isinstance(plain, np.dtype) and plain.kind in "biufmM" else np.dtype(object)


def key_bytes(dtype: np.dtype) -> int:
    return 4 if dtype.itemsize <= 4 else 8


def order_keys(values: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    if dtype.kind == "O":
        dtype = np.dtype(f"{values.dtype.kind}8[us]" if values.dtype.kind in "mM" else np.float64)
    size = key_bytes(dtype)
    working = dtype if dtype.kind in "mM" else np.dtype(f"{dtype.kind.replace('b', 'u')}{size}")
    cast = values.astype(working, copy=False)
    if values.dtype != working and (values.itemsize >= 8 or not np.can_cast(values.dtype, working)):
        with np.errstate(invalid="ignore"):
            if not np.array_equal(cast.astype(values.dtype), values):
                raise BadValue(
                    f"{name}: {values.dtype} values would be rounded to compare them as "
                    f"{working}; give all the scores one type that holds them"
                )
    bits = read_only(cast.view(f"u{size}"))
    top = bits.dtype.type(0 if working.kind == "u" else 1 << (8 * size - 1))
    return _flipped(bits, top, working.kind == "f")


@compiled
def _flipped(bits: np.ndarray, top: np.unsignedinteger, floats: bool) -> np.ndarray:
    keys = np.empty(len(bits), bits.dtype)
    for i in range(len(bits)):
        # Negative floats run backwards. Negating their bits also puts -0 on +0.
        keys[i] = ~bits[i] + np.uint8(1) if floats and bits[i] >= top else bits[i] ^ top
    return keys


def as_floats(keys: np.ndarray) -> np.ndarray:
    """The float64 values of their keys."""
    top = np.uint64(1 << 63)
    return np.where(keys >= top, keys ^ top, -keys).view(np.float64)


def sort_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order, and the keys in it.

    NumPy sorts integers several times faster than it finds their order, so each key's leading
    bits are sorted with its position packed below them.
    """
    if len(keys) < 2048:
        order = np.argsort(keys, kind="stable")
        return order, keys[order]
    position_bits = (len(keys) - 1).bit_length()
    least = int(keys.min())
    dropped = max((int(keys.max()) - least).bit_length() + position_bits - 64, 0)
    packed = _packed(
        read_only(keys), np.uint64(least), np.uint64(dropped), np.uint64(position_bits)
    )
    packed.sort()
    in_order = _unpack(packed, read_only(keys), np.uint64(position_bits))
    order = packed.view(np.int64)
    if dropped:
        _finish_sort(order, in_order, np.uint64(least), np.uint64(dropped))
    return order, in_order


@compiled
def _packed(keys: np.ndarray, least: np.uint64, dropped: np.uint64, bits: np.uint64) -> np.ndarray:
    packed = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        packed[i] = ((keys[i] - least) >> dropped << bits) | np.uint64(i)
    return packed


@compiled
def _unpack(packed: np.ndarray, keys: np.ndarray, bits: np.uint64) -> np.ndarray:
    in_order = np.empty(len(keys), keys.dtype)
    for i in range(len(keys)):
        packed[i] &= (np.uint64(1) << bits) - np.uint64(1)
        in_order[i] = keys[packed[i]]
    return in_order


def _finish_sort(order: np.ndarray, keys: np.ndarray, least: np.uint64, dropped: np.uint64) -> None:
    """Sort the runs of keys whose leading bits agree."""
    for start, stop in _sort_short_runs(order, keys, least, dropped):
        within, keys[start:stop] = sort_order(keys[start:stop].copy())
        order[start:stop] = order[start:stop][within]


@compiled
def _sort_short_runs(
    order: np.ndarray, keys: np.ndarray, least: np.uint64, dropped: np.uint64
) -> list[tuple[int, int]]:
    """By insertion; returns the runs too long for that."""
    long_runs = []
    start = 0
    while start < len(keys):
        stop, leading, rising = start + 1, (keys[start] - least) >> dropped, True
        while stop < len(keys) and (keys[stop] - least) >> dropped == leading:
            rising &= keys[stop] >= keys[stop - 1]
            stop += 1
        if not rising and stop - start > 128:
            long_runs.append((start, stop))
        elif not rising:
            for i in range(start + 1, stop):
                key, row, j = keys[i], order[i], i
                while j > start and keys[j - 1] > key:
                    keys[j], order[j] = keys[j - 1], order[j - 1]
                    j -= 1
                keys[j], order[j] = key, row
        start = stop
    return long_runs
