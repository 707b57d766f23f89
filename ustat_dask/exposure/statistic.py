"""Exposures: one consumer's amounts, times one measurement per food and substance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._utils.hashing import GOLDEN_STEP, mixed
from .._utils.jit import compiled, read_only
from ..inference.moments import bessel
from ..inference.statistic import BoundStatistic
from ..samples.rows import Rows

_BATCH_DRAWS = 2**18
_BATCH_TUPLES = 2**13
_TILE = 512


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
        """The measurements, from each pair's stream, substance, food and values."""
        stream, substance, food, values = zip(*pairs)
        sizes = np.array([len(own) for own in values])
        numbers = np.array(food), np.array(substance), np.array(stream)
        return cls(np.concatenate(values), np.cumsum(sizes) - sizes, sizes, *numbers, width)

    def matrix(self, reduced: np.ndarray, foods: int) -> np.ndarray:
        """One number per pair as a matrix, substances by foods."""
        matrix = np.zeros((self.width, foods))
        matrix[self.substance, self.food] = reduced
        return matrix

    @property
    def means(self) -> np.ndarray:
        return np.add.reduceat(self.values, self.starts) / self.sizes

    def averaged(self) -> "Measurements":
        """Each pair has its mean alone."""
        pairs = np.arange(len(self.sizes))
        return replace(self, values=self.means, starts=pairs, sizes=np.ones_like(pairs))

    def influence(self, slopes: np.ndarray) -> np.ndarray:
        """Each measurement's influence on statistics with these slopes in the pairs' means."""
        gaps = self.values - self.values[self.starts].repeat(self.sizes)  # equal ones give 0
        gaps -= (np.add.reduceat(gaps, self.starts) / self.sizes).repeat(self.sizes)
        return gaps[:, None] * (slopes / self.sizes[:, None]).repeat(self.sizes, axis=0)

    def scaled(self, influence: np.ndarray) -> np.ndarray:
        """So that the sum of products is a covariance."""
        return influence * np.sqrt(np.nan_to_num(bessel(self.sizes))).repeat(self.sizes)[:, None]

    def by_pair(self, values: np.ndarray) -> list[np.ndarray]:
        """An array with a row for each measurement, cut into those of each pair."""
        return np.split(values, self.starts[1:])


class Batch(NamedTuple):
    """Some tuples, in the order of their consumers. The next batch overwrites them."""

    consumers: np.ndarray
    """Places among those that have any tuple."""
    drawn: np.ndarray
    """Per pair and tuple, a position among the pair's measurements."""
    exposures: np.ndarray
    """Of shape (tuples, substances)."""
    masses: np.ndarray | None = None
    """Where every tuple is visited, their weights. These average 1."""


class Exposures(BoundStatistic):
    """The survey is its one sample: the measurements are small, and travel with it.

    The survey's rows have one field a food, the "body" weight, and the survey's "weight".
    """

    name = "exposure"
    degrees = (1,)
    column_names = ("weight", "weighted exposure")

    def __init__(self, measurements: Measurements) -> None:
        self.measurements, self.shape = measurements, (measurements.width,)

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
        exposures, intakes = np.empty(m.width * size), np.empty((len(foods) + 1, size))
        for top in range(0, len(used), size):
            own, own_ends = used[top : top + size], ends[top : top + size]
            for amounts, field in zip(intakes, (*(rows[f] for f in foods), rows.named["body"])):
                amounts[: len(own)] = field.take(own)
            for first in range(ends[top - 1] if top else 0, own_ends[-1], size):
                n = min(size, own_ends[-1] - first)
                who, at = consumers[:n], drawn[: len(pairs) * n].reshape(-1, n)
                sums = exposures[: m.width * n].reshape(-1, n)
                sums.fill(0)
                _draw(intakes, own_ends, first, key, pairs, values, who, at, sums)
                who += top
                yield Batch(who, at, sums.T)

    def every_tuple(self, rows: Rows, masses: np.ndarray) -> Iterator[Batch]:
        """All tuples of consumers with these masses. The sums round as those of drawn tuples do."""
        m, each = self.measurements, math.prod(self.measurements.sizes.tolist())
        picks = np.arange(each) // (np.cumprod(m.sizes) // m.sizes)[:, None] % m.sizes[:, None]
        size = max(4 * _BATCH_DRAWS // (each * len(m.sizes)), 1)
        for top in range(0, len(masses), size):
            own = slice(top, top + size)
            sums = np.zeros((m.width, len(masses[own]), each))
            for food, substance, values in zip(
                m.food, m.substance, m.values[m.starts[:, None] + picks]
            ):
                sums[substance] += rows[food][own, None] * values
            sums /= rows.named["body"][own, None]
            consumers = np.arange(top, top + sums.shape[1]).repeat(each)
            drawn = np.tile(picks, sums.shape[1])
            yield Batch(consumers, drawn, sums.reshape(m.width, -1).T, masses[consumers])


@compiled
def _draw(
    intakes: np.ndarray,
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
    amounts = np.empty((len(intakes), _TILE))
    for top in range(0, n, _TILE):
        size = min(_TILE, n - top)
        who = consumers[top : top + size]
        for field in range(len(intakes)):
            source, target = intakes[field], amounts[field]
            for b in range(size):
                target[b] = source[np.uint64(who[b])]
        for pair in range(len(pairs)):
            own, count = values[pairs[pair, 0] :], np.uint64(pairs[pair, 1])
            eaten, sums = amounts[pairs[pair, 2]], exposures[pairs[pair, 3], top : top + size]
            at = drawn[pair, top : top + size]
            state = (
                mixed(key + np.uint64(pairs[pair, 4]) * GOLDEN_STEP)
                + np.uint64(first + top) * GOLDEN_STEP
            )
            for b in range(size):
                bits = mixed(state + np.uint64(b) * GOLDEN_STEP) >> np.uint64(24)
                at[b] = (bits * count) >> np.uint64(40)
            for b in range(size):
                sums[b] += eaten[b] * own[at[b]]
        for column in range(len(exposures)):
            sums, body = exposures[column, top : top + size], amounts[-1]
            for b in range(size):
                sums[b] /= body[b]
