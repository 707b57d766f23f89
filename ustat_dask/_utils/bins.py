"""Bins between any unsigned keys, in which a key is found by two tables and next to no search."""

from typing import NamedTuple

import numpy as np

from .jit import in_place, per_row, read_only

_CELL_BITS = 12
_STEPS_PER_EDGE = 4


def with_points(keys: np.ndarray) -> np.ndarray:
    """The edges that give each of these keys a bin to itself."""
    return np.union1d(keys, keys[keys < np.iinfo(keys.dtype).max] + keys.dtype.type(1))


def edges_of_equal_mass(keys: np.ndarray, bins: int) -> np.ndarray:
    """Edges for about so many bins. A key that is a fair part of one gets a bin to itself."""
    distinct, counts = np.unique(keys, return_counts=True)
    if 2 * len(distinct) <= bins:
        return with_points(distinct)
    cuts = np.searchsorted(np.cumsum(counts), np.arange(1, bins) * len(keys) // bins, "right")
    heavy = distinct[counts > max(len(keys) / bins, 1)]
    return np.union1d(distinct[cuts], with_points(heavy))


class Bins(NamedTuple):
    """A key's bin is the number of edges up to it.

    Its leading bits pick a cell, and each cell is cut into steps, the finer the more edges it has.
    """

    edges: np.ndarray
    """Distinct and rising."""
    tables: tuple

    @classmethod
    def of(cls, edges: np.ndarray) -> "Bins":
        wide = edges.astype(np.uint64)
        skipped = int(len(wide) > 0 and wide[0] == 0)  # every key has passed it
        wide = wide[skipped:]
        low, high = (wide[0] - np.uint64(1), wide[-1]) if len(wide) else np.zeros(2, np.uint64)
        wide, shift = wide - low, max(int(high - low).bit_length() - _CELL_BITS, 0)
        in_cell = np.bincount((wide >> np.uint64(shift)).astype(int), minlength=1)
        bits = np.minimum(np.frexp(_STEPS_PER_EDGE * in_cell)[1], shift)
        steps = np.left_shift(1, bits, dtype=np.int64)
        firsts, cells = np.cumsum(steps) - steps, np.arange(len(steps)).repeat(steps)
        shifts = (shift - bits).astype(np.uint64)
        starts = (np.arange(len(cells)) - firsts[cells]).astype(np.uint64) << shifts[cells]
        starts += cells.astype(np.uint64) << np.uint64(shift)
        guide = skipped + np.append(np.searchsorted(wide, starts, "right"), len(wide))
        # With the key before each edge, no key passes the last entry.
        before = np.zeros(len(edges) + 1, np.uint64)
        before[skipped:-1], before[-1] = wide - np.uint64(1), np.iinfo(np.uint64).max
        by_cell = np.column_stack([firsts, shift - bits]).astype(np.uint32)
        return cls(edges, (low, high, np.uint64(shift), by_cell, guide.astype(np.uint32), before))

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    @property
    def points(self) -> np.ndarray:
        """Per bin, whether it has room for only one key."""
        ends = np.array([0, np.iinfo(self.edges.dtype).max], self.edges.dtype)
        lasts = np.append(self.edges - self.edges.dtype.type(1), ends[1])
        return np.append(ends[0], self.edges) == lasts

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        bins = np.empty(len(keys), np.uint32)
        _bins(read_only(keys), bins, (*self.tables[:3], *map(read_only, self.tables[3:])))
        return bins


@in_place
def _bins(keys: np.ndarray, bins: np.ndarray, tables: tuple) -> None:
    low, high, shift, by_cell, guide, before = tables
    mask = (np.uint64(1) << shift) - np.uint64(1)
    for i in range(len(keys)):
        key = min(max(np.uint64(keys[i]), low), high) - low
        step = by_cell[key >> shift, 0] + ((key & mask) >> np.uint64(by_cell[key >> shift, 1]))
        found = np.uint64(guide[step])
        found += np.uint64(before[found] < key)
        if before[found] < key:
            found = _searched(before, key, found, np.uint64(guide[step + np.uint64(1)]))
        bins[i] = found


@_bins.in_numpy(40)
def _(keys: np.ndarray, bins: np.ndarray, tables: tuple) -> None:
    low, high, _, _, guide, before = tables
    bins[:] = np.maximum(np.searchsorted(before, np.clip(keys, low, high) - low), guide[0])


@per_row
def _searched(before: np.ndarray, key: np.uint64, first: np.uint64, last: np.uint64) -> np.uint64:
    while first < last:
        middle = (first + last) >> np.uint64(1)
        first, last = (middle + np.uint64(1), last) if before[middle] < key else (first, middle)
    return first
