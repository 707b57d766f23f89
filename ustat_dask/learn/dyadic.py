"""Points as boxes of a dyadic grid, and mergeable counts of the occupied boxes."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from .._utils.jit import compiled, read_only

MAX_BOXES = 2**18
"""Counts give up their finest levels rather than hold more boxes."""
KEY_BITS = 60
MAX_AXIS_BITS = 30
_WORD_BITS = 10
_DROPPED_BITS = 48  # leaves a float's sign, its exponent and 4 bits
_MAGNITUDE = np.int64(2**63 - 1)


def _flipped(bits: np.ndarray) -> np.ndarray:
    """The bits of floats as integers in the same order, or the reverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _columns(points: np.ndarray) -> np.ndarray:
    return read_only(np.ascontiguousarray(points.T, np.float64))


@compiled
def _survey(columns: np.ndarray, low: np.ndarray, high: np.ndarray, histogram: np.ndarray) -> None:
    for j in range(len(columns)):
        least, greatest = low[j], high[j]
        for value in columns[j]:
            least, greatest = min(least, value), max(greatest, value)
            bits = np.float64(value + 0.0).view(np.int64)  # adding 0 turns -0 into 0
            histogram[j, ((bits ^ ((bits >> 63) & _MAGNITUDE)) >> _DROPPED_BITS) + 2**15] += 1
        low[j], high[j] = least, greatest


class Extent(NamedTuple):
    """Per column, the range and a coarse histogram that needs no range."""

    n: int
    low: np.ndarray
    high: np.ndarray
    histogram: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "Extent":
        low, high = np.full(points.shape[1], np.inf), np.full(points.shape[1], -np.inf)
        histogram = np.zeros((points.shape[1], 2**16), np.int64)
        _survey(_columns(points), low, high, histogram)
        return cls(len(points), low, high, histogram)

    def merge(self, other: "Extent") -> "Extent":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Extent(self.n + other.n, low, high, self.histogram + other.histogram)

    def bulk(self, spare: float) -> tuple[np.ndarray, np.ndarray]:
        """Limits without the far outliers, which leave out at most the share `spare`."""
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
def _spaced_bits(stride: int) -> np.ndarray:
    """Every word, with `stride - 1` zeros between its bits, as far as a key has room."""
    words, bits = np.arange(2**_WORD_BITS), range(min(_WORD_BITS, KEY_BITS // stride))
    return np.sum([((words >> bit) & 1) << (bit * stride) for bit in bits], axis=0)


@compiled
def _add_axis(
    keys: np.ndarray,
    values: np.ndarray,
    low: float,
    high: float,
    bits: int,
    stride: int,
    spaced: np.ndarray,
) -> None:
    for i in range(len(keys)):
        if keys[i] < 0 or not low <= values[i] <= high:
            keys[i] = -1
        elif high > low:
            index = min(int((values[i] - low) / (high - low) * (1 << bits)), (1 << bits) - 1)
            key = keys[i] << 1
            for shift in range(0, bits, _WORD_BITS):
                key |= spaced[(index >> shift) & (len(spaced) - 1)] << (shift * stride)
            keys[i] = key


@dataclass(frozen=True, eq=False)
class DyadicGrid:
    """The root box, closed, halved along each varying axis in turn, `bits` times over.

    A key lists the halves that a point falls in, so a box of any level is a range of keys.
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
        """-1 outside the root box."""
        keys, stride = np.zeros(len(points), np.int64), max(len(self.axes), 1)
        for values, low, high in zip(_columns(points), self.low, self.high):
            _add_axis(keys, values, low, high, self.bits, stride, _spaced_bits(stride))
        return keys

    def count(self, points: np.ndarray) -> "BoxCounts":
        keys = self.keys(points)
        keys.sort()
        keys = keys[np.searchsorted(keys, 0) :]
        return BoxCounts.of_sorted(keys, np.ones(len(keys), np.int64), self.depth)

    def corners(self, keys: np.ndarray, side: int) -> np.ndarray:
        """The lower (0) or upper (1) corners of the finest boxes with these keys."""
        share = np.zeros((len(keys), len(self.low)))
        for place, axis in enumerate(self.axes[::-1]):
            bits = ((keys >> (b * len(self.axes) + place) & 1) << b for b in range(self.bits))
            share[:, axis] = (sum(bits) + side) / 2**self.bits
        return np.where(share == 1, self.high, self.low + share * (self.high - self.low))


class BoxCounts(NamedTuple):
    """The occupied boxes of one level. Any order of merging gives the same counts."""

    keys: np.ndarray
    counts: np.ndarray
    depth: int

    @classmethod
    def of_sorted(cls, keys: np.ndarray, counts: np.ndarray, depth: int) -> "BoxCounts":
        """Takes over the two arrays, and works in place."""
        size, dropped = _pack(keys, counts, MAX_BOXES)
        return cls(keys[:size].copy(), counts[:size].copy(), depth - dropped)

    def merge(self, other: "BoxCounts") -> "BoxCounts":
        depth = min(self.depth, other.depth)
        sides = [(read_only(c.keys), read_only(c.counts), c.depth - depth) for c in (self, other)]
        keys, counts = _interleaved(*sides[0], *sides[1])
        return self.of_sorted(keys, counts, depth)

    def parents(self) -> "BoxCounts":
        return self.of_sorted(self.keys >> 1, self.counts.copy(), self.depth - 1)


@compiled
def _pack(keys: np.ndarray, counts: np.ndarray, most: int) -> tuple[int, int]:
    """Sum the counts of equal keys, without the fewest last bits that leave `most` boxes."""
    dropped, too_few, enough = 0, -1, KEY_BITS
    while too_few + 1 < enough:
        changes = 0
        for i in range(len(keys) - 1):
            changes += (keys[i] ^ keys[i + 1]) >> dropped != 0
        too_few, enough = (too_few, dropped) if changes < most else (dropped, enough)
        dropped = (too_few + enough) // 2
    size, last, total = 0, -1, 0
    for i in range(len(keys)):
        key = keys[i] >> enough
        size += key != last
        total = total * (key == last) + counts[i]
        keys[size - 1], counts[size - 1], last = key, total, key
    return size, enough


@compiled
def _interleaved(
    left: np.ndarray,
    left_counts: np.ndarray,
    left_shift: int,
    right: np.ndarray,
    right_counts: np.ndarray,
    right_shift: int,
) -> tuple[np.ndarray, np.ndarray]:
    size = len(left) + len(right)
    keys, counts = np.empty(size, np.int64), np.empty(size, np.int64)
    i = j = 0
    for at in range(size):
        if j == len(right) or (i < len(left) and left[i] >> left_shift <= right[j] >> right_shift):
            keys[at], counts[at] = left[i] >> left_shift, left_counts[i]
            i += 1
        else:
            keys[at], counts[at] = right[j] >> right_shift, right_counts[j]
            j += 1
    return keys, counts


class Region(NamedTuple):
    """A union of boxes, as sorted and disjoint ranges of keys."""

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
        """The volume in the varying axes."""
        sides = (self.grid.high - self.grid.low)[self.grid.axes]
        share = (self.stops - self.starts).sum() / 2**self.grid.depth
        return float(share * sides.prod()) if len(sides) else 0.0
