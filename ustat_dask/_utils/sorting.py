"""Stable orders of integer keys."""

from collections.abc import Sequence

import numpy as np

from .jit import compiled, per_row, read_only

_COUNTED, _INSERTED = 32, 12
"""Up to so many keys, a segment is sorted by counting, and a bucket is left to insertion."""
_MOST_BUCKETS, _STREAMS, _BUCKETS_PER_KEY = 2**14, 2**9, 4


def sort_order(keys: np.ndarray, edges: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A stable order of unsigned keys, and the keys in it. Each segment between `edges` is sorted
    apart from the others.
    """
    order, in_order = np.arange(len(keys)), keys.copy()
    _sort(in_order, order, np.array([0, len(keys)]) if edges is None else edges.copy())
    return order, in_order


def sort_keys(keys: np.ndarray) -> None:
    """Sort the keys in place. NumPy's own sort is fast only on some processors."""
    _sort(keys, None, np.array([0, len(keys)]))


@compiled
def _sort(keys: np.ndarray, order: np.ndarray | None, edges: np.ndarray) -> None:
    """Keys are dealt into buckets by their leading bits, and large buckets again."""
    longest = 0
    for s in range(len(edges) - 1):
        longest = max(longest, edges[s + 1] - edges[s])
    spare = np.empty(longest, keys.dtype), np.empty(0 if order is None else longest, np.int64)
    ends, waiting = np.empty(_MOST_BUCKETS, np.uint32), np.empty((2**15, 2), np.uint64)
    for s in range(len(edges) - 1):
        waiting[0, 0], waiting[0, 1], count = edges[s], edges[s + 1], 1
        while count:
            count -= 1
            start, stop = waiting[count, 0], waiting[count, 1]
            if stop - start <= _COUNTED:
                _by_counting(keys, order, start, stop, spare)
                continue
            low = np.uint32(0)
            for bucket in range(_deal(keys, order, start, stop, spare, ends)):
                if ends[bucket] - low > _INSERTED:
                    waiting[count, 0], waiting[count, 1] = start + low, start + ends[bucket]
                    count += 1
                low = ends[bucket]
        if edges[s + 1] - edges[s] > _COUNTED:
            _by_insertion(keys, order, np.uint64(edges[s]), np.uint64(edges[s + 1]))


@per_row
def _by_counting(
    keys: np.ndarray, order: np.ndarray | None, start: np.uint64, stop: np.uint64, spare: tuple
) -> None:
    """A key's place is the number of keys before it, which takes no branch to count."""
    (held, rows), n = spare, stop - start
    for i in range(n):
        held[i] = keys[start + i]
        if order is not None:
            rows[i] = order[start + i]
    for i in range(n):
        key, place = held[i], start
        for j in range(n):
            place += np.uint64((held[j] < key) | ((held[j] == key) & (j < i)))
        keys[place] = key
        if order is not None:
            order[place] = rows[i]


@per_row
def _by_insertion(
    keys: np.ndarray, order: np.ndarray | None, start: np.uint64, stop: np.uint64
) -> None:
    one = np.uint64(1)
    for i in range(start + one, stop):
        key, j = keys[i], np.uint64(i)
        if keys[j - one] <= key:
            continue
        row = 0 if order is None else order[i]
        while j > start and keys[j - one] > key:
            keys[j] = keys[j - one]
            if order is not None:
                order[j] = order[j - one]
            j -= one
        keys[j] = key
        if order is not None:
            order[j] = row


@per_row
def _deal(
    keys: np.ndarray,
    order: np.ndarray | None,
    start: np.uint64,
    stop: np.uint64,
    spare: tuple,
    ends: np.ndarray,
) -> int:
    """Return the number of buckets, with their `ends`; or 0 if the keys are now in order."""
    (held, rows), n, own = spare, stop - start, keys[start:stop]
    least = most = own[0]
    falls = 0
    for i in range(n):
        least, most = min(least, own[i]), max(most, own[i])
    for i in range(len(own) - 1):
        falls += own[i + 1] < own[i]
    if not falls:
        return 0
    # Only in cache may there be a bucket for every key.
    limit = np.uint64(min(_BUCKETS_PER_KEY * len(own), len(ends)))
    limit = limit if len(own) <= len(ends) else np.uint64(_STREAMS)
    span, shift = np.uint64(most - least), np.uint64(0)
    while shift < 48 and span >> (shift + np.uint64(8)) >= limit:
        shift += np.uint64(8)
    while span >> shift >= limit:
        shift += np.uint64(1)
    buckets, passed = np.int64(span >> shift) + 1, 0
    for bucket in range(buckets):
        ends[bucket] = 0
    for i in range(n):
        ends[np.uint64(own[i] - least) >> shift] += 1
    for bucket in range(buckets):
        ends[bucket], passed = passed, passed + ends[bucket]
    for i in range(n):
        at = np.uint64(own[i] - least) >> shift
        place = ends[at]
        held[place] = own[i]
        if order is not None:
            rows[place] = order[start + i]
        ends[at] += 1
    for i in range(n):
        own[i] = held[i]
    if order is not None:
        for i in range(n):
            order[start + i] = rows[i]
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
    arranged = empty_like_all(arrays)
    for own, out in zip(arrays, arranged):
        if own.size == len(own) and own.itemsize in (1, 2, 4, 8) and own.dtype != object:
            bits = f"u{own.itemsize}"
            _put(read_only(own).reshape(-1).view(bits), places, out.reshape(-1).view(bits))
        else:
            out[places] = own
    return arranged, edges


def empty_like_all(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Empty arrays in one piece of memory, which gets huge pages that are cheaper to touch."""
    starts = np.cumsum([0, *(own.nbytes + -own.nbytes % 64 for own in arrays)])
    room = np.empty(starts[-1], np.uint8)
    return tuple(
        np.empty_like(own) if own.dtype == object else np.ndarray(own.shape, own.dtype, room, at)
        for own, at in zip(arrays, starts)
    )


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
