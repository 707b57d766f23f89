"""A column's values as features, whose means tell its distribution.

Every encoding adds up rows by place. The sums have the columns: rows, gaps, and then its own.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..._utils.sums import sums_by
from ...inference.histograms import edges_among
from ...samples.rows import Rows
from ...tuples.tiles import square_tile
from ..landmarks.features import FeatureMap, landmarks_for

ROWS, GAPS, OWN = 0, 1, slice(2, None)
MOST_WIDTH = 200
_EDGES, _NAMED, _SHARED, _RANK = 32, 96, 32, 128
_RARE_ROWS = 5
"""A category counts as having at least so many in the smaller group, lest one row weigh much."""
_FAIR_SHARE, _RUN_ROWS = 0.02, 2**13


class Contrast(NamedTuple):
    """How a group is compared with the reference."""

    matrix: np.ndarray
    """From the encoding's own columns to features."""
    covariance: np.ndarray
    """Of those columns, in both together."""
    effect: float
    note: str = ""


class Encoding(ABC):
    kind: str
    width: int

    @abstractmethod
    def sums(self, values: np.ndarray, places: np.ndarray, count: int) -> np.ndarray: ...

    def products(self, values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """Whatever the covariance needs besides the sums, by group."""
        return np.zeros((count, 0))

    @abstractmethod
    def contrast(
        self, sizes: np.ndarray, means: np.ndarray, products: np.ndarray
    ) -> Contrast | None:
        """Each argument has the group and then the reference. It is None for a constant."""


class InBins(Encoding):
    @abstractmethod
    def _bins(self, values: np.ndarray) -> np.ndarray:
        """A gap has -1."""

    @abstractmethod
    def _weighed(
        self, pooled: np.ndarray, gap: np.ndarray, rows: float
    ) -> tuple[np.ndarray, float]:
        """The matrix and the effect, from the shares of the bins that hold rows."""

    def sums(self, values: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        cells = places * (self.width + 2) + self._bins(values) + 2
        sums = np.bincount(cells, minlength=count * (self.width + 2)).reshape(count, -1)
        sums[:, ROWS] = sums.sum(axis=1)
        return sums.astype(float)

    def contrast(
        self, sizes: np.ndarray, means: np.ndarray, products: np.ndarray
    ) -> Contrast | None:
        pooled = np.average(means, 0, sizes)
        if len(filled := np.flatnonzero(pooled)) < 2:
            return None
        own, effect = self._weighed(pooled[filled], (means[0] - means[1])[filled], sizes.min())
        matrix = np.zeros((self.width, own.shape[1]))
        matrix[filled] = own
        return Contrast(
            matrix, np.diag(pooled) - np.outer(pooled, pooled), effect, self._note(pooled)
        )

    def _note(self, pooled: np.ndarray) -> str:
        return ""


class Numbers(InBins):
    """The test is Cramer and von Mises', and the effect Kolmogorov and Smirnov's distance."""

    kind = "number"

    def __init__(self, values: np.ndarray, of_reference: np.ndarray, ends: np.ndarray) -> None:
        """`ends` has the least and the greatest of the whole reference."""
        both = (edges_among(own[~np.isnan(own)], _EDGES) for own in (values, of_reference))
        least, above = ends[0], np.nextafter(ends[1], np.inf)
        self._edges = np.unique(np.concatenate([*both, [least, above]]))
        self.width = len(self._edges) + 1
        starts = np.append(-np.inf, self._edges)
        self.outside = ((starts < least) | (starts > ends[1])).astype(float)
        """For each bin, 1 if it lies outside the reference's range."""

    def _bins(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), -1, np.searchsorted(self._edges, values, "right"))

    def _weighed(
        self, pooled: np.ndarray, gap: np.ndarray, rows: float
    ) -> tuple[np.ndarray, float]:
        below = np.triu(np.ones((len(pooled), len(pooled) - 1)))
        return below * np.sqrt(pooled[:-1] + pooled[1:]), np.abs(gap.cumsum()).max()


class Categories(InBins):
    """The test is about Pearson's, and the effect the share of rows that would have to change."""

    kind = "category"

    def __init__(self, values: np.ndarray) -> None:
        tags, counts = np.unique(values[values != 0], return_counts=True)
        self._named = np.sort(
            np.append(tags[np.argsort(-counts, kind="stable")[:_NAMED]], np.uint64(0))
        )
        self.width = len(self._named) - 1 + _SHARED

    def _bins(self, values: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self._named, values, "right") - 1
        shared = len(self._named) + (values % np.uint64(_SHARED)).astype(np.int64)
        return np.where(self._named[at] == values, at, shared) - 1

    def _note(self, pooled: np.ndarray) -> str:
        shared = pooled[-_SHARED:].sum() > _FAIR_SHARE
        return "many categories, so the effect may be larger" if shared else ""

    def _weighed(
        self, pooled: np.ndarray, gap: np.ndarray, rows: float
    ) -> tuple[np.ndarray, float]:
        return np.diag(np.maximum(pooled, _RARE_ROWS / rows) ** -0.5), np.abs(gap).sum() / 2


def _minus_distance(rows: Rows, landmarks: Rows) -> np.ndarray:
    return -np.sqrt(square_tile(rows[0], landmarks[0]))


class Vectors(Encoding):
    """The effect is the root of the energy distance over twice the mean distance across."""

    kind = "vector"

    def __init__(self, values: np.ndarray) -> None:
        """The values lie in a random order."""
        values = values[~np.isnan(values[:, 0])][:2048]
        values = values if len(values) else np.zeros((1, values.shape[1]))
        distinct = values[np.sort(np.unique(values, True, axis=0)[1])]
        whole = FeatureMap.of(_minus_distance, Rows([distinct[: landmarks_for(values.shape[1])]]))
        self._to_features = whole.leading(Rows([values]), _RANK)
        self.width = self._to_features.matrix.shape[1]

    def sums(self, values: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        gaps, sums = np.isnan(values[:, 0]), np.zeros((count, self.width + 2))
        sums[:, ROWS], sums[:, GAPS] = (
            np.bincount(own, None, count) for own in (places, places[gaps])
        )
        for run in _runs(np.flatnonzero(~gaps)):
            sums[:, OWN] += sums_by(places[run], self._to_features(Rows([values[run]])), count)
        return sums

    def products(self, values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        products, whole = np.zeros((count, self.width, self.width)), ~np.isnan(values[:, 0])
        for group in np.unique(groups):
            for run in _runs(np.flatnonzero(whole & (groups == group))):
                features = self._to_features(Rows([values[run]]))
                products[group] += features.T @ features
        return products

    def contrast(
        self, sizes: np.ndarray, means: np.ndarray, products: np.ndarray
    ) -> Contrast | None:
        pooled, squares = np.average(means, 0, sizes), np.trace(products, 0, 1, 2) / sizes
        covariance = products.sum(axis=0) / sizes.sum() - np.outer(pooled, pooled)
        if not np.trace(covariance) > 1e-12 * squares.sum():
            return None
        across = squares.sum() - 2 * means[0] @ means[1]
        effect = np.sqrt(min(((means[0] - means[1]) ** 2).sum() / across, 1))
        return Contrast(np.eye(self.width), covariance, effect)


def _runs(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[top : top + _RUN_ROWS] for top in range(0, len(rows), _RUN_ROWS)]
