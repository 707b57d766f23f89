"""Points as cells of a dyadic grid, and mergeable counts of the occupied cells."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

MAX_CELLS = 2**18
"""Counts give up their finest levels rather than hold more cells."""
KEY_BITS = 60
MAX_AXIS_BITS = 30
_WORD_BITS = 15
_DROPPED_BITS = 48  # leaves a float's sign, its exponent and 4 bits
_MAGNITUDE = np.int64(2**63 - 1)


def _flipped(bits: np.ndarray) -> np.ndarray:
    """Between the bits of floats and integers in the same order. It is its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


class Extent(NamedTuple):
    """Per column, the range and a coarse histogram that needs no range."""

    n: int
    low: np.ndarray
    high: np.ndarray
    histogram: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "Extent":
        # Adding 0 turns -0 into 0.
        columns = np.ascontiguousarray(points.T, np.float64) + 0.0
        bins = (_flipped(columns.view(np.int64)) >> _DROPPED_BITS) + 2**15
        histogram = np.array([np.bincount(column, minlength=2**16) for column in bins])
        return cls(len(points), columns.min(axis=1), columns.max(axis=1), histogram)

    def merge(self, other: "Extent") -> "Extent":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Extent(self.n + other.n, low, high, self.histogram + other.histogram)

    def bulk(self, spare: float) -> tuple[np.ndarray, np.ndarray]:
        """A box without the far outliers, which leaves out at most the share `spare`."""
        each = int(self.n * spare / (2 * len(self.low)))
        below = self.histogram.cumsum(axis=1)
        first, last = (below > each).argmax(axis=1), (below >= self.n - each).argmax(axis=1)
        low = _flipped((first - 2**15) << _DROPPED_BITS).view(np.float64)
        high = _flipped(((last - 2**15) << _DROPPED_BITS) + 2**_DROPPED_BITS - 1).view(np.float64)
        only_zeros = (first == 2**15) & (last == 2**15)
        with np.errstate(over="ignore"):
            margin = np.where(only_zeros, np.inf, (high - low) / 4)
            return np.maximum(low - margin, self.low), np.minimum(high + margin, self.high)


@cache
def _spread(stride: int, bits: int) -> np.ndarray:
    """Every word of so many bits, with `stride - 1` zeros between them."""
    words = np.arange(2**bits)
    return np.sum([((words >> bit) & 1) << (bit * stride) for bit in range(bits)], axis=0)


@dataclass(frozen=True, eq=False)
class DyadicGrid:
    """A closed box, halved along each varying axis in turn, `bits` times over.

    A key lists the halves that a point falls in, so a cell of any level is a range of keys.
    """

    low: np.ndarray
    high: np.ndarray
    bits: int

    @property
    def axes(self) -> np.ndarray:
        return np.flatnonzero(self.high > self.low)

    @property
    def depth(self) -> int:
        return self.bits * len(self.axes)

    def keys(self, points: np.ndarray) -> np.ndarray:
        """-1 outside the box."""
        keys, inside = np.zeros(len(points), np.int64), np.ones(len(points), bool)
        stride, cells = len(self.axes), 2**self.bits
        for column, low, high in zip(points.T, self.low, self.high):
            values = np.ascontiguousarray(column, np.float64)
            inside &= (values >= low) & (values <= high)
            if high > low:
                place = (values.clip(low, high) - low) / (high - low) * cells
                index = np.minimum(place.astype(np.int64), cells - 1)
                spread = _spread(stride, min(self.bits, _WORD_BITS))
                keys <<= 1
                for shift in range(0, self.bits, _WORD_BITS):
                    keys |= spread.take((index >> shift) & (2**_WORD_BITS - 1)) << (shift * stride)
        return np.where(inside, keys, -1)

    def count(self, points: np.ndarray) -> "CellCounts":
        keys = self.keys(points)
        keys = np.sort(keys[keys >= 0])
        return CellCounts.of_sorted(keys, np.ones(len(keys), np.int64), self.depth)

    def corners(self, keys: np.ndarray, side: int) -> np.ndarray:
        """The lower (0) or upper (1) corners of the finest cells with these keys."""
        share = np.zeros((len(keys), len(self.low)))
        for place, axis in enumerate(self.axes[::-1]):
            bits = ((keys >> (b * len(self.axes) + place) & 1) << b for b in range(self.bits))
            share[:, axis] = (sum(bits) + side) / 2**self.bits
        return np.where(share == 1, self.high, self.low + share * (self.high - self.low))


class CellCounts(NamedTuple):
    """The occupied cells of one level. Any order of merging gives the same counts."""

    keys: np.ndarray
    counts: np.ndarray
    depth: int

    @classmethod
    def of_sorted(cls, keys: np.ndarray, counts: np.ndarray, depth: int) -> "CellCounts":
        if not len(keys):
            return cls(keys, counts, depth)
        gaps = keys[1:] ^ keys[:-1]
        dropped = 0
        if np.count_nonzero(gaps) >= MAX_CELLS:
            dropped = int(np.partition(gaps, -MAX_CELLS)[-MAX_CELLS]).bit_length()
        starts = np.append(0, np.flatnonzero(gaps >> dropped) + 1)
        return cls(keys[starts] >> dropped, np.add.reduceat(counts, starts), depth - dropped)

    def merge(self, other: "CellCounts") -> "CellCounts":
        depth = min(self.depth, other.depth)
        keys = np.concatenate([cells.keys >> (cells.depth - depth) for cells in (self, other)])
        order = np.argsort(keys, kind="stable")
        return self.of_sorted(keys[order], np.append(self.counts, other.counts)[order], depth)

    def parents(self) -> "CellCounts":
        return self.of_sorted(self.keys >> 1, self.counts, self.depth - 1)


class Region(NamedTuple):
    """A union of cells, as sorted and disjoint ranges of keys."""

    grid: DyadicGrid
    starts: np.ndarray
    stops: np.ndarray

    def contains(self, points: np.ndarray) -> np.ndarray:
        keys = self.grid.keys(points)
        before = np.searchsorted(self.starts, keys, side="right") - 1
        return (before >= 0) & (keys < self.stops[before])

    def boxes(self) -> np.ndarray:
        corners = self.grid.corners(self.starts, 0), self.grid.corners(self.stops - 1, 1)
        return np.stack(corners, axis=1)

    def volume(self) -> float:
        """In the varying axes."""
        sides = (self.grid.high - self.grid.low)[self.grid.axes]
        share = (self.stops - self.starts).sum() / 2**self.grid.depth
        return float(share * sides.prod()) if len(sides) else 0.0
