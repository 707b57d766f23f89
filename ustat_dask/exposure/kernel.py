"""Exposures: one consumer's amounts, times one measurement per food and substance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._utils.jit import compiled, read_only
from ..kernels.contract import Kernel
from ..samples.rows import Rows
from ..samples.sample import Sample

_BATCH_DRAWS = 2**18
_BATCH_TUPLES = 2**13
_TILE = 512
_STEP = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Measurements:
    """The small samples, end to end: one per pair of a food and a substance."""

    values: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    food: np.ndarray
    substance: np.ndarray
    """The column of the exposures that a pair adds to."""
    stream: np.ndarray
    """A pair draws the same measurements whichever other substances are asked for."""
    width: int

    @classmethod
    def of(cls, pairs: Sequence[tuple[int, int, int, np.ndarray]], width: int) -> "Measurements":
        """From each pair's stream, substance, food and values."""
        stream, substance, food, values = zip(*pairs)
        sizes = np.array([len(own) for own in values])
        numbers = np.array(food), np.array(substance), np.array(stream)
        return cls(np.concatenate(values), np.cumsum(sizes) - sizes, sizes, *numbers, width)

    def table(self, reduced: np.ndarray, foods: int) -> np.ndarray:
        """One number per pair as a matrix, substances by foods."""
        table = np.zeros((self.width, foods))
        table[self.substance, self.food] = reduced
        return table

    @property
    def means(self) -> np.ndarray:
        return np.add.reduceat(self.values, self.starts) / self.sizes

    @property
    def variances(self) -> np.ndarray:
        """0 for a single value."""
        gaps = self.values - np.repeat(self.means, self.sizes)
        return np.add.reduceat(gaps**2, self.starts) / np.maximum(self.sizes - 1, 1)


class Batch(NamedTuple):
    """Some tuples, in the order of their consumers. The next batch overwrites them."""

    consumers: np.ndarray
    drawn: np.ndarray
    """Per pair and tuple, a position among the pair's measurements."""
    exposures: np.ndarray
    """Of shape (tuples, substances)."""


class ExposureKernel(Kernel):
    """The survey is its one sample: the measurements are small, and travel with it.

    The survey's rows have one field a food, then the body weights, then the survey weights.
    """

    degrees = (1,)

    def __init__(self, name: str, measurements: Measurements) -> None:
        self.name, self.measurements = name, measurements

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        return self, list(samples)

    @property
    def nanoseconds(self) -> float:
        return 10 + 2 * len(self.measurements.sizes)

    def batches(self, rows: Rows, counts: np.ndarray, key: np.uint64) -> Iterator[Batch]:
        """`counts[i]` tuples for row i, with measurements that the key decides."""
        m = self.measurements
        foods, food = np.unique(m.food, return_inverse=True)
        pairs = read_only(np.stack([m.starts, m.sizes, food, m.substance, m.stream], axis=1))
        values, used = read_only(m.values), np.flatnonzero(counts)
        ends = counts[used].cumsum()
        size = min(max(_BATCH_DRAWS // len(pairs), 2048), _BATCH_TUPLES, int(ends[-1]))
        # Workers hand freed memory back at once, so fresh arrays would cost more than the draws.
        consumers, drawn = np.empty(size, np.int64), np.empty(len(pairs) * size, np.uint32)
        exposures, table = np.empty(m.width * size), np.empty((len(foods) + 1, size))
        for top in range(0, len(used), size):
            own, own_ends = used[top : top + size], ends[top : top + size]
            for amounts, field in zip(table, (*foods, -2)):
                amounts[: len(own)] = rows[field].take(own)
            for first in range(ends[top - 1] if top else 0, own_ends[-1], size):
                n = min(size, own_ends[-1] - first)
                who, at = consumers[:n], drawn[: len(pairs) * n].reshape(-1, n)
                sums = exposures[: m.width * n].reshape(-1, n)
                sums.fill(0)
                _draw(table, own_ends, first, key, pairs, values, who, at, sums)
                who += top
                yield Batch(who, at, sums.T)


@compiled
def _mixed(state: np.uint64) -> np.uint64:
    """SplitMix64's output function: a draw from a counter, so that draws vectorise."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@compiled
def _draw(
    table: np.ndarray,
    ends: np.ndarray,
    first: int,
    key: np.uint64,
    pairs: np.ndarray,
    values: np.ndarray,
    consumers: np.ndarray,
    drawn: np.ndarray,
    exposures: np.ndarray,
) -> None:
    n, row = len(consumers), 0
    for b in range(n):
        while ends[row] <= first + b:
            row += 1
        consumers[b] = row
    amounts = np.empty((len(table), _TILE))
    for top in range(0, n, _TILE):
        size = min(_TILE, n - top)
        who = consumers[top : top + size]
        for field in range(len(table)):
            source, target = table[field], amounts[field]
            for b in range(size):
                target[b] = source[np.uint64(who[b])]
        for pair in range(len(pairs)):
            own, count = values[pairs[pair, 0] :], np.uint64(pairs[pair, 1])
            eaten, sums = amounts[pairs[pair, 2]], exposures[pairs[pair, 3], top : top + size]
            at = drawn[pair, top : top + size]
            state = _mixed(key + np.uint64(pairs[pair, 4]) * _STEP) + np.uint64(first + top) * _STEP
            for b in range(size):
                bits = _mixed(state + np.uint64(b) * _STEP) >> np.uint64(24)
                at[b] = (bits * count) >> np.uint64(40)
            for b in range(size):
                sums[b] += eaten[b] * own[at[b]]
        for column in range(len(exposures)):
            sums, body = exposures[column, top : top + size], amounts[-1]
            for b in range(size):
                sums[b] /= body[b]
