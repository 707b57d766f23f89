"""The metrics of ranked lists, as means over all orders of the rows that tie."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from .._utils.sorting import sort_order
from .._utils.sums import run_edges, segment_numbers, segment_sums
from .keys import order_keys


class RankedLists:
    """Lists that lie between edges, each ranked from its least key. A grade above 0 is relevant.

    Only relevant rows add to a metric, so the arrays here have an entry for each of those.
    """

    def __init__(
        self, keys: np.ndarray, grades: np.ndarray, edges: np.ndarray, is_exponential: bool
    ) -> None:
        order, keys = sort_order(keys, edges)
        places = np.flatnonzero((grades > 0).take(order))
        self._edges, self._longest = np.searchsorted(places, edges), int(np.diff(edges).max())
        self.relevant = np.diff(self._edges)
        """How many each list has."""
        runs = run_edges(keys, edges)
        self._blocks = places if len(runs) > len(keys) else runs.searchsorted(places, "right") - 1
        self._above = runs[self._blocks] - edges[:-1].repeat(self.relevant)
        self._tied = runs[self._blocks + 1] - runs[self._blocks]
        gains = grades.take(order.take(places)).astype(float)
        self._gains = np.expm1(gains * math.log(2)) if is_exponential else gains

    def _mean_of(self, by_place: np.ndarray) -> np.ndarray:
        """For each row, the mean of some values over the first places that its ties hold."""
        sums, last = np.append(0, by_place.cumsum()), len(by_place)
        ends = np.minimum(self._above + self._tied, last), np.minimum(self._above, last)
        return (sums[ends[0]] - sums[ends[1]]) / self._tied

    def _places(self, k: int | None) -> np.ndarray:
        return np.arange(1.0, min(k or self._longest, self._longest) + 1)

    def _share(self, values: np.ndarray, whole: np.ndarray | int) -> np.ndarray:
        return segment_sums(values, self._edges) / np.where(self.relevant, whole, 1)

    @cached_property
    def _in_blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the relevant rows above its ties, and those among them."""
        firsts = run_edges(self._blocks)
        above = firsts[:-1].repeat(np.diff(firsts)) - self._edges[:-1].repeat(self.relevant)
        return above, np.diff(firsts).repeat(np.diff(firsts))

    def ndcg(self, k: int | None) -> np.ndarray:
        discounts = 1 / np.log2(1 + self._places(k))
        best, _ = sort_order(~order_keys(self._gains, self._gains.dtype, "y_true"), self._edges)
        places = np.arange(len(best)) - self._edges[:-1].repeat(self.relevant)
        ideal = self._gains[best] * np.append(discounts, 0).take(places, mode="clip")
        return self._share(self._gains * self._mean_of(discounts), segment_sums(ideal, self._edges))

    def recall(self, k: int | None) -> np.ndarray:
        return self._share(self._mean_of(np.ones_like(self._places(k))), self.relevant)

    def precision(self, k: int | None) -> np.ndarray:
        return self._share(self._mean_of(np.ones_like(self._places(k))), k or 1)

    def average_precision(self, k: int | None) -> np.ndarray:
        """At place p, a row has passed `slope` more relevant rows than at p - 1."""
        (above, tied), places = self._in_blocks, self._places(k)
        slope = (tied - 1) / np.maximum(self._tied - 1, 1)
        precisions = (above + 1 - slope * (self._above + 1)) * self._mean_of(1 / places)
        return self._share(precisions + slope * self._mean_of(np.ones_like(places)), self.relevant)

    def reciprocal_rank(self, k: int | None) -> np.ndarray:
        """The first of r relevant rows among t that tie is j-th with C(t - j, r - 1) / C(t, r)."""
        firsts, found = self._edges[:-1][self.relevant > 0], np.zeros(len(self.relevant))
        above, tied, among = self._above[firsts], self._tied[firsts], self._in_blocks[1][firsts]
        edges = np.append(0, np.clip(len(self._places(k)) - above, 0, tied - among + 1).cumsum())
        at = segment_numbers(edges)
        j, t, r = np.arange(1, edges[-1] + 1) - edges[at], tied[at], among[at]
        log = special.gammaln
        chances = r / t * np.exp(log(t - j + 1) - log(t) + log(t - r + 1) - log(t - j - r + 2))
        found[self.relevant > 0] = segment_sums(chances / (above[at] + j), edges)
        return found


METRICS = {
    "ndcg": RankedLists.ndcg,
    "mrr": RankedLists.reciprocal_rank,
    "map": RankedLists.average_precision,
    "recall": RankedLists.recall,
    "precision": RankedLists.precision,
}
