"""Stable orders of integer keys."""

import numpy as np

from .jit import compiled, read_only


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


@compiled
def group_by(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: the order, and the edges of each key's run in it."""
    edges = np.zeros(n_keys + 1, np.int64)
    for key in keys:
        edges[key + 1] += 1
    edges = np.cumsum(edges)
    ends = edges[:-1].copy()
    order = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        order[ends[keys[i]]] = i
        ends[keys[i]] += 1
    return order, edges
