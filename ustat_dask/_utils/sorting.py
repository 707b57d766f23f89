"""Stable orders of integer keys."""

from collections.abc import Sequence

import numpy as np

from .jit import compiled, per_row, read_only

_COUNTED, _INSERTED = 32, 12
"""Up to so many keys, a segment is sorted by counting, and a bucket is left to insertion."""
_MOST_BUCKETS = 2**11


def sort_order(keys: np.ndarray, edges: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A stable order of unsigned keys, and the keys in it. Each segment between `edges` is sorted
    apart from the others.
    """
    order, in_order = np.arange(len(keys)), keys.copy()
    _sort(in_order, order, np.array([0, len(keys)]) if edges is None else edges.copy())
    return order, in_order


def run_starts(values: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
    """True where a value differs from the one before, or begins a segment."""
    starts = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:-1])
    if edges is not None:
        starts[edges] = True
    return starts[:-1]


@compiled
def _sort(keys: np.ndarray, order: np.ndarray, edges: np.ndarray) -> None:
    """Keys are dealt into buckets by their leading bits, and large buckets again."""
    longest = 0
    for s in range(len(edges) - 1):
        longest = max(longest, edges[s + 1] - edges[s])
    spare = np.empty(longest, keys.dtype), np.empty(longest, order.dtype)
    ends, waiting = np.empty(_MOST_BUCKETS, np.int64), np.empty((2**15, 2), np.int64)
    for s in range(len(edges) - 1):
        first, last = edges[s], edges[s + 1]
        waiting[0, 0], waiting[0, 1], count = first, last, 1
        while count:
            count -= 1
            start, stop = waiting[count, 0], waiting[count, 1]
            if stop - start <= _COUNTED:
                _by_counting(keys, order, start, stop, spare)
                continue
            low = 0
            for bucket in range(_deal(keys[start:stop], order[start:stop], spare, ends)):
                if ends[bucket] - low > _INSERTED:
                    waiting[count, 0], waiting[count, 1] = start + low, start + ends[bucket]
                    count += 1
                low = ends[bucket]
        if last - first > _COUNTED:
            _by_insertion(keys[first:last], order[first:last])


@per_row
def _by_counting(keys: np.ndarray, order: np.ndarray, start: int, stop: int, spare: tuple) -> None:
    """A key's place is the number of keys before it, which takes no branch to count."""
    (held, rows), n = spare, stop - start
    for i in range(n):
        held[i], rows[i] = keys[start + i], order[start + i]
    for i in range(n):
        key, place = held[i], start
        for j in range(n):
            place += (held[j] < key) | ((held[j] == key) & (j < i))
        keys[np.uint64(place)], order[np.uint64(place)] = key, rows[i]


@per_row
def _by_insertion(keys: np.ndarray, order: np.ndarray) -> None:
    one = np.uint64(1)
    for i in range(1, len(keys)):
        key, row, j = keys[i], order[i], np.uint64(i)
        while j > 0 and keys[j - one] > key:
            keys[j], order[j] = keys[j - one], order[j - one]
            j -= one
        keys[j], order[j] = key, row


@per_row
def _deal(keys: np.ndarray, order: np.ndarray, spare: tuple, ends: np.ndarray) -> int:
    """Return the number of buckets, with their `ends`; or 0 if the keys are now in order."""
    (held, rows), n = spare, len(keys)
    least = most = keys[0]
    falls = 0
    for i in range(n):
        least, most = min(least, keys[i]), max(most, keys[i])
    for i in range(n - 1):
        falls += keys[i + 1] < keys[i]
    if not falls:
        return 0
    span, shift, limit = np.uint64(most - least), np.uint64(0), np.uint64(min(2 * n, len(ends)))
    while shift < 48 and span >> (shift + np.uint64(8)) >= limit:
        shift += np.uint64(8)
    while span >> shift >= limit:
        shift += np.uint64(1)
    buckets, passed = np.int64(span >> shift) + 1, 0
    for bucket in range(buckets):
        ends[bucket] = 0
    for i in range(n):
        ends[np.uint64(keys[i] - least) >> shift] += 1
    for bucket in range(buckets):
        ends[bucket], passed = passed, passed + ends[bucket]
    for i in range(n):
        own = np.uint64(keys[i] - least) >> shift
        place = np.uint64(ends[own])
        held[place], rows[place] = keys[i], order[i]
        ends[own] += 1
    for i in range(n):
        keys[i] = held[i]
    for i in range(n):
        order[i] = rows[i]
    return int(buckets) if shift else 0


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


def grouped(
    arrays: Sequence[np.ndarray], keys: np.ndarray, n_keys: int
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The arrays in the order that `group_by` gives, and its edges.

    Putting each row in its place reads the arrays once; taking them in order would many times.
    """
    if (keys[1:] >= keys[:-1]).all():
        return tuple(arrays), np.searchsorted(keys, np.arange(n_keys + 1, dtype=keys.dtype))
    places, edges = _places_by(read_only(keys.astype(np.int32, copy=False)).view(np.uint32), n_keys)
    arranged = tuple(np.empty(own.shape, own.dtype) for own in arrays)
    for own, out in zip(arrays, arranged):
        if own.size == len(own) and own.itemsize in (1, 2, 4, 8):
            bits = f"u{own.itemsize}"
            _put(read_only(own).reshape(-1).view(bits), places, out.reshape(-1).view(bits))
        else:
            out[places] = own
    return arranged, edges


@compiled
def _places_by(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    counts, places = np.zeros(n_keys, np.uint32), np.empty(len(keys), np.uint32)
    for i in range(len(keys)):
        places[i] = counts[keys[i]]
        counts[keys[i]] += 1
    edges = np.zeros(n_keys + 1, np.int64)
    for key in range(n_keys):
        edges[key + 1], counts[key] = edges[key] + counts[key], edges[key]
    for i in range(len(keys)):
        places[i] += counts[keys[i]]
    return places, edges


@compiled
def _put(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        out[places[i]] = values[i]
