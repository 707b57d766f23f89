"""What the two forms of `balanced` share: independent pools, and the errors they reveal.

Each replicate gives every row its projection: the sum over the row's slots of the kernel's mean
against that replicate's pool. Their spread between replicates is the Monte Carlo error, and
their products across replicates give the data variance free of that noise.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .options import MIN_REPLICATES
from .scheme import Estimate
from .sums import RARE, Moments, Variety, merged

MAX_TUPLES = 10**14


def split_budget(per_row: float, replicates: int | None, most: int = 32) -> tuple[int, int]:
    """Replicates, and partners per row in each, that spend at most `per_row` where they can."""
    if replicates is not None:
        return replicates, max(int(per_row / replicates), 1)
    total = max(int(per_row), MIN_REPLICATES)
    partners = math.ceil(total / most)
    return max((total // partners, partners), (most, total // most), key=math.prod)


class RowMeans(NamedTuple):
    """Of the projections of one sample's rows."""

    each: Moments
    """Shape (replicates, width)."""
    total: Moments
    """Of their sum over the replicates."""
    variety: Variety
    """Of that sum, then of each replicate."""

    @classmethod
    def of(cls, projections: np.ndarray) -> "RowMeans":
        total = np.einsum("irq->iq", projections)
        columns = total, projections.reshape(len(total), -1)
        variety = Variety(sum((Variety.of(values).counts for values in columns), ()))
        return cls(Moments.of(projections), Moments.of(total), variety)

    def merge(self, other: "RowMeans") -> "RowMeans":
        return RowMeans(*(mine.merge(theirs) for mine, theirs in zip(self, other)))  # type: ignore[attr-defined]


class Added(NamedTuple):
    array: np.ndarray

    def merge(self, other: "Added") -> "Added":
        return Added(self.array + other.array)


class Replicates(NamedTuple):
    rows: dict[int, RowMeans]
    """Per sample."""
    sums: dict[object, Added]

    def merge(self, other: "Replicates") -> "Replicates":
        return Replicates(merged(self.rows, other.rows), merged(self.sums, other.sums))


def solve(
    estimates: np.ndarray, rows: Sequence[RowMeans], patterns: Sequence[int], n_tuples: int
) -> Estimate:
    """From each replicate's estimate. Rows of sample k meet `patterns[k]` sets of partners."""
    count = len(estimates)
    data, raw, noise = np.zeros((3, estimates.shape[1]))
    for (each, total, _), n_patterns in zip(rows, patterns):
        single = each.variance.mean(axis=0)
        clean = (total.variance - count * single) / (count * (count - 1))
        scatter, signal = np.maximum(single - clean, 0), np.maximum(clean, 0)
        error = 2 * scatter**2 / (count * (count - 1)) + 4 * signal * scatter / count
        data += clean / total.n
        raw += total.variance / count**2 / total.n
        noise += error / min(n_patterns, total.n) / total.n**2
    spread = Moments.of(estimates)
    unusual = np.sum([means.variety.unusual for means in rows], axis=0).reshape(count + 1, -1)
    # An unusual row in a pool makes many rows look unusual. If the estimates agree all the same,
    # no two unusual rows have met, and their spread of 0 means nothing.
    unmet = (unusual[1:].min(axis=0) < RARE) & (spread.variance <= 1e-12 * np.abs(data))
    return Estimate(
        value=spread.mean,
        data_variance=data,
        mc_variance=spread.variance / count,
        n_tuples=n_tuples,
        rare=(unusual[0] < RARE) | unmet,
        mc_freedom=count - 1,
        doubt=3 * np.sqrt(noise),
        raw_variance=raw,
    )
