"""Mann and Kendall's sums of signs, for many series.

The rows of a series lie season by season. `seasons` has the edges of all seasons.
"""

import numpy as np

from ..._utils.sorting import sort_order
from ..._utils.sums import segment_sums
from ...designs.sorted.agreements import signs_of, with_levels
from ...designs.sorted.algorithm import keys_of
from ...ranks.keys import as_floats, order_keys
from ...ranks.sums import sums_by_rank
from ...samples.records import Records


def _keys(values: np.ndarray) -> np.ndarray:
    return order_keys(values, values.dtype, "trend")


class Signs:
    """What the rows' x tell of their pairs, and what any y adds to that."""

    def __init__(self, x: np.ndarray, seasons: np.ndarray) -> None:
        self._seasons = seasons
        self._rows = with_levels({keys_of(0): _keys(x), "active": np.ones(len(x), bool)}, seasons)

    def by_row(self, y: np.ndarray) -> Records:
        """Each row's "signs", the sum of sign(dx) sign(dy) over its season, and its "ties" in y."""
        return signs_of(self._rows, _keys(y), self._seasons)

    def sums(self, y: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        """Per series: S, its variance without a trend, and the pairs that differ in x, and in y.

        `firsts` has each series' first season.
        """
        rows, n = self.by_row(y), np.diff(self._seasons)
        twos, threes = n * (n - 1.0), n * (n - 1.0) * (n - 2.0)
        # A row that ties with t others adds t to the twos of its run, and t (t - 1) to the threes.
        x2, x3, y2, y3 = (
            everyone - segment_sums(terms, self._seasons)
            for t in (n.repeat(n) - 1.0 - self._rows["pairs"], rows["ties"] - 1.0)
            for everyone, terms in ((twos, t), (threes, t * (t - 1)))
        )
        variance = x2 * y2 / np.maximum(2 * twos, 1) + x3 * y3 / np.maximum(9 * threes, 1)
        s = segment_sums(rows["signs"], self._seasons) / 2
        return segment_sums(np.column_stack([s, variance, x2 / 2, y2 / 2]), firsts).T


def centred_ranks(values: np.ndarray, sizes: np.ndarray, seasons: np.ndarray) -> np.ndarray:
    """The midranks within each season as shares, about 0.

    They are all 0 where the values differ by no more than the rounding of numbers of these `sizes`.
    """
    (order, keys), found = sort_order(_keys(values), seasons), np.empty(len(values))
    below, _, above = sums_by_rank(keys, np.ones(len(keys)), seasons)
    spans = as_floats(keys[seasons[1:] - 1]) - as_floats(keys[seasons[:-1]])
    varies = spans > 1e-13 * np.maximum.reduceat(sizes, seasons[:-1])
    found[order] = (below - above) * (varies / np.diff(seasons)).repeat(np.diff(seasons))
    return found


def medians(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Those of segments without rows mean nothing."""
    order, _ = sort_order(_keys(values), edges)
    low, high = (order.take((edges[:-1] + edges[1:] - up) // 2, mode="clip") for up in (1, 0))
    return (values[low] + values[high]) / 2
