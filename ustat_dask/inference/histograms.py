"""Quantiles of values that are too many to keep, from histograms that are cut finer and finer."""

from typing import NamedTuple

import numpy as np

BINS = 2**14
_FINER = 1024


class Histogram(NamedTuple):
    """Counts between given edges, with each bin's least and greatest value."""

    counts: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    def of(cls, edges: np.ndarray, values: np.ndarray) -> "Histogram":
        values = np.sort(values, axis=None)
        cuts = np.concatenate([[0], np.searchsorted(values, edges), [len(values)]])
        counts, values = np.diff(cuts), values if len(values) else np.zeros(1)
        least = np.where(counts, values.take(cuts[:-1], mode="clip"), np.inf)
        return cls(counts, least, np.where(counts, values[cuts[1:] - 1], -np.inf))

    @classmethod
    def weighted(cls, edges: np.ndarray, values: np.ndarray, weights: np.ndarray) -> "Histogram":
        """The weights should average about 1, since ranks are whole numbers."""
        counts = np.bincount(np.searchsorted(edges, values, "right"), weights, len(edges) + 1)
        return cls.of(edges, values)._replace(counts=counts)

    def merge(self, other: "Histogram") -> "Histogram":
        ends = np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        return Histogram(self.counts + other.counts, *ends)

    def bins(self, ranks: np.ndarray) -> np.ndarray:
        """The bins of the values with these ranks, the lowest being 1."""
        running = self.counts.cumsum()
        return np.searchsorted(running, np.minimum(ranks, running[-1]))

    def ranks(self, shares: np.ndarray) -> np.ndarray:
        total = self.counts.sum()
        return np.clip(np.ceil(shares * total), 1, total)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """Interpolated within a bin."""
        at = self.bins(ranks := self.ranks(shares))
        behind = (self.counts.cumsum()[at] - ranks) / np.maximum(self.counts[at] - 1, 1)
        return self.greatest[at] - np.clip(behind, 0, 1) * (self.greatest[at] - self.least[at])

    def narrowed(
        self, edges: np.ndarray, ranks: np.ndarray, q: np.ndarray | None
    ) -> np.ndarray | None:
        """Finer edges; None if each rank's bin holds one value, or too few ranks to matter at q."""
        at = self.bins(ranks)
        crowded = q is None or self.counts[at] > np.sqrt(self.counts.sum() * q * (1 - q)) / 8
        wide = np.unique(at[crowded & (self.least[at] < self.greatest[at])])
        finer = [edges_between(self.least[b], self.greatest[b], _FINER) for b in wide]
        return np.unique(np.concatenate([edges, *finer])) if finer else None


def edges_between(low: float, high: float, count: int = BINS) -> np.ndarray:
    """The last is `high` itself. Above 0 they are even among the floats, so about geometric."""
    if low < 0:
        return np.linspace(low, high, count)
    first, last = np.abs([low, high]).view(np.int64).tolist()
    steps = np.arange(count) * max((last - first) // count, 1)
    return np.unique(np.maximum(last - steps, first)).view(np.float64)


def edges_among(values: np.ndarray, count: int) -> np.ndarray:
    """Edges of bins of about equal mass. A value that fills a bin's share gets one to itself."""
    if not len(values):
        return np.zeros(1)
    picked = np.sort(values)[np.linspace(0, len(values) - 1, count + 1).astype(int)]
    repeated = picked[1:][picked[1:] == picked[:-1]]
    return np.unique(np.append(picked, np.nextafter(repeated, np.inf)))
