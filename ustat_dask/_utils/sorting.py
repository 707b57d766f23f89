"""Stable orders of integer keys."""

import timeit
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from .jit import in_place, per_row, read_only

_COUNTED, _INSERTED = 32, 12
"""Up to so many keys, a segment is sorted by counting, and a bucket is left to insertion."""
_MOST_BUCKETS, _STREAMS, _BUCKETS_PER_KEY = 2**14, 2**9, 4
_LONG_SEGMENT = 2**12


@cache
def numpy_sorts_fast() -> bool:
    """With vector code, NumPy sorts twice as fast as our loop; without, several times slower.

    Which processors have that depends on NumPy's build, so it is timed against NumPy's merge sort,
    which never has any. The order is the same either way.
    """
    keys = np.random.default_rng(0).integers(2**63, size=2**12, dtype=np.uint64)
    quick, plain = (
        min(timeit.repeat(partial(np.sort, keys, kind=kind), number=1, repeat=3))
        for kind in ("quicksort", "stable")
    )
    return 3 * quick < plain


def sort_order(keys: np.ndarray, edges: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A stable order of unsigned keys, and the keys in it. Each segment between `edges` is sorted
    apart from the others.
    """
    edges = np.array([0, len(keys)]) if edges is None else edges.copy()
    if numpy_sorts_fast() and (len(edges) - 2) * _LONG_SEGMENT < len(keys):
        return _by_packing(keys.astype(np.uint64, copy=False), edges)
    order, in_order = np.arange(len(keys)), keys.astype(np.uint64)
    _sort(in_order, order, edges, _room(edges))
    return order, in_order


def sort_keys(keys: np.ndarray) -> None:
    """Sort the keys in place."""
    if not numpy_sorts_fast():
        edges = np.array([0, len(keys)])
        _sort(keys, None, edges, _room(edges))
    elif len(keys) and keys[0] < 2**32 and keys.max() < 2**32:  # twice as many fit in a vector
        narrow = keys.astype(np.uint32)
        narrow.sort()
        keys[:] = narrow
    else:
        keys.sort()


def _by_packing(keys: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NumPy sorts values far faster than it finds their order. So each value is made of a row's
    segment, the leading bits of its key, and its place.
    """
    if len(keys) < 2:
        return np.arange(len(keys)), keys.copy()
    sizes, least = np.diff(edges), keys.min()
    of_segment, of_place = (len(sizes) - 1).bit_length(), int(sizes.max()).bit_length()
    dropped = max(int(keys.max() - least).bit_length() + of_segment + of_place - 64, 0)
    values = keys - least
    values >>= np.uint64(dropped)
    values <<= np.uint64(of_place)
    values += np.arange(len(keys), dtype=np.uint64)
    if of_segment:
        heads = np.arange(len(sizes), dtype=np.uint64) << np.uint64(64 - of_segment)
        values += (heads - edges[:-1].astype(np.uint64)).repeat(sizes)
    values.sort()
    order = (values & np.uint64(2**of_place - 1)).view(np.int64)
    if of_segment:
        order += edges[:-1].repeat(sizes)
    in_order = keys.take(order)
    if dropped and len(falls := np.flatnonzero(in_order[1:] < in_order[:-1])):
        values >>= np.uint64(of_place)
        _by_last_bits(order, in_order, values, falls[values[falls] == values[falls + 1]])
    return order, in_order


def _by_last_bits(
    order: np.ndarray, keys: np.ndarray, leading: np.ndarray, falls: np.ndarray
) -> None:
    """Sort again each run of equal leading bits in which a key falls."""
    firsts, stops = (
        np.searchsorted(leading, np.unique(leading[falls]), side) for side in ("left", "right")
    )
    sizes = stops - firsts
    edges = np.append(0, sizes.cumsum())
    rows = np.arange(edges[-1]) + (firsts - edges[:-1]).repeat(sizes)
    again = rows[np.lexsort((keys[rows], leading[rows]))]
    order[rows], keys[rows] = order[again], keys[again]


def _room(edges: np.ndarray) -> tuple[np.ndarray, ...]:
    longest = np.diff(edges).max(initial=0)
    spare = np.empty(longest, np.uint64), np.empty(longest, np.int64)
    return *spare, np.empty(_MOST_BUCKETS, np.uint32), np.empty((2**15, 2), np.uint64)


@in_place
def _sort(keys: np.ndarray, order: np.ndarray | None, edges: np.ndarray, room: tuple) -> None:
    """Keys are dealt into buckets by their leading bits, and large buckets again."""
    spare, ends, waiting = (room[0], room[1]), room[2], room[3]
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


@_sort.in_numpy(steps=lambda keys, *rest: len(keys))
def _(keys: np.ndarray, order: np.ndarray | None, edges: np.ndarray, room: tuple) -> None:
    if order is None:
        keys.sort()
    else:
        order[:], keys[:] = _by_packing(keys, edges)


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


def group_by(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: the order, and the edges of each key's run in it."""
    order, edges = np.empty(len(keys), np.int64), np.zeros(n_keys + 2, np.int64)
    _group_by(read_only(keys), order, edges)
    return order, edges[:-1]


@in_place
def _group_by(keys: np.ndarray, order: np.ndarray, edges: np.ndarray) -> None:
    for i in range(len(keys)):
        edges[np.uint64(keys[i] + 2)] += 1
    for key in range(1, len(edges)):
        edges[key] += edges[key - 1]
    for i in range(len(keys)):
        at = np.uint64(keys[i] + 1)
        order[np.uint64(edges[at])] = i
        edges[at] += 1


@_group_by.in_numpy(10)
def _(keys: np.ndarray, order: np.ndarray, edges: np.ndarray) -> None:
    order[:] = _by_packing(keys.astype(np.uint64), np.array([0, len(keys)]))[0]
    edges[1:] = np.bincount(keys, minlength=len(edges) - 1).cumsum()


def grouped(
    arrays: Sequence[np.ndarray], keys: np.ndarray, n_keys: int
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The arrays in the order that `group_by` gives, and its edges.

    Putting each row in its place reads the arrays once; taking them in order would many times.
    """
    if (keys[1:] >= keys[:-1]).all():
        return tuple(arrays), np.searchsorted(keys, np.arange(n_keys + 1, dtype=keys.dtype))
    places, edges = np.empty(len(keys), np.uint32), np.zeros(n_keys + 1, np.int64)
    keys = read_only(keys.astype(np.int32, copy=False)).view(np.uint32)
    _places_by(keys, np.zeros(n_keys, np.uint32), places, edges)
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


@in_place
def _places_by(keys: np.ndarray, counts: np.ndarray, places: np.ndarray, edges: np.ndarray) -> None:
    for i in range(len(keys)):
        places[i] = counts[keys[i]]
        counts[keys[i]] += 1
    for key in range(len(counts)):
        edges[key + 1], counts[key] = edges[key] + counts[key], edges[key]
    for i in range(len(keys)):
        places[i] += counts[keys[i]]


@_places_by.in_numpy(10)
def _(keys: np.ndarray, counts: np.ndarray, places: np.ndarray, edges: np.ndarray) -> None:
    order, edges[:] = group_by(keys, len(counts))
    places[order], counts[:] = np.arange(len(keys)), edges[:-1]


@in_place
def _put(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        out[places[i]] = values[i]


@_put.in_numpy(3)
def _(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    out[places] = values
