"""Runs of sorted keys as their differences, seven bits a byte. A set top bit means more follow."""

import numpy as np

from ..._utils.jit import in_place, read_only

_MOST_BYTES = 10
"""Of one difference."""


def packed(keys: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, ...]:
    """The bytes of the runs, and their edges."""
    room, edges = np.empty(_MOST_BYTES * len(keys), np.uint8), np.zeros(len(starts) + 1, np.int64)
    _pack(*map(read_only, (keys, starts, stops)), room, edges)
    return room[: edges[-1]].copy(), edges


def unpacked(steps: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The keys of runs of these sizes."""
    keys = np.empty(sizes.sum(), np.uint64)
    _unpack(read_only(steps), read_only(sizes), keys)
    return keys


@in_place
def _pack(
    keys: np.ndarray, starts: np.ndarray, stops: np.ndarray, out: np.ndarray, edges: np.ndarray
) -> None:
    size = np.uint64(0)
    for run in range(len(starts)):
        last = np.uint64(0)
        for i in range(np.uint64(starts[run]), np.uint64(stops[run])):
            step, last = keys[i] - last, keys[i]
            while step > 127:
                out[size] = step & np.uint64(127) | np.uint64(128)
                step, size = step >> np.uint64(7), size + np.uint64(1)
            out[size] = step
            size += np.uint64(1)
        edges[run + 1] = size


@_pack.in_numpy(100, lambda keys, *rest: len(keys))
def _(*arguments: np.ndarray) -> None:
    keys, starts, stops, out, edges = arguments
    firsts = np.append(0, np.cumsum(stops - starts))
    keys = keys[np.arange(firsts[-1]) + (starts - firsts[:-1]).repeat(stops - starts)]
    steps, heads = np.diff(keys, prepend=np.uint64(0)), firsts[:-1][stops > starts]
    steps[heads] = keys[heads]
    left = steps[:, None] >> np.arange(0, 64, 7, dtype=np.uint64)
    needed = (left > 0) | (np.arange(_MOST_BYTES) == 0)
    kept, edges[:] = left[needed], np.append(0, needed.sum(axis=1).cumsum())[firsts]
    out[: len(kept)] = kept & np.uint64(127) | (kept > 127) * np.uint64(128)


@in_place
def _unpack(steps: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> None:
    at = i = stop = np.uint64(0)
    for run in range(len(sizes)):
        key = shift = np.uint64(0)
        stop += np.uint64(sizes[run])
        while i < stop:
            byte, at = steps[at], at + np.uint64(1)
            key += np.uint64(byte & 127) << shift
            keys[i] = key
            i += np.uint64(byte < 128)
            shift = np.uint64(0) if byte < 128 else shift + np.uint64(7)


@_unpack.in_numpy()
def _(steps: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> None:
    edges = np.append(0, np.flatnonzero(steps < 128) + 1)
    shifts = 7 * (np.arange(len(steps)) - edges[:-1].repeat(np.diff(edges)))
    sums = np.cumsum((steps & 127).astype(np.uint64) << shifts.astype(np.uint64))
    sums = np.append(np.uint64(0), sums)[edges]
    keys[:] = sums[1:] - sums[sizes.cumsum() - sizes].repeat(sizes)
