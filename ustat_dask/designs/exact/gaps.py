"""The means of |x - y| on a line: Gini's mean difference, and the energy distance."""

from dataclasses import dataclass

import numpy as np

from ..._utils.jit import compiled
from ..._utils.sorting import sort_order
from ..._utils.sums import segment_numbers, sums_before
from ...inference.dependence import Dependence
from ...inference.statistic import BoundStatistic
from ...ranks.keys import as_floats
from ...samples.rows import Rows
from ..groups.kernel_sweeps import sweep_pairs
from ..groups.segments import Segments, Swept
from ..sorted.algorithm import Algorithm
from ..sorted.gaps import GapSums
from ..sorted.scheme import Sorted
from .base import Exact


@dataclass(frozen=True)
class Distances(Sorted):
    weighted: Exact | None = None

    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Algorithm:
        return GapSums(statistic, self, dependence)

    def with_weights(self) -> Exact | None:
        return self.weighted

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        orders, lines = zip(*map(self._in_order, segments.rows, segments.edges))

        def row_sums(a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
            first = _gaps(*lines[a], *lines[b], orders[a])
            return first, first if a == b else _gaps(*lines[b], *lines[a], orders[b])

        return sweep_pairs(segments, row_sums, chosen)

    def sums_over(self, own: Rows, others: Rows, k: int) -> np.ndarray:
        (order, line), (_, met) = (self._in_order(r, np.array([0, r.size])) for r in (own, others))
        return _gaps(*line, *met, order)

    def _in_order(
        self, rows: Rows, edges: np.ndarray
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        order, keys = sort_order(self.numbers(rows)[0], edges)
        return order, (as_floats(keys), edges)


@compiled
def _gaps(
    x: np.ndarray, x_edges: np.ndarray, y: np.ndarray, y_edges: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Both are in order within each segment. Sums about the median keep their digits."""
    sums = np.zeros(len(x))
    for s in range(len(x_edges) - 1):
        own = y[y_edges[s] : y_edges[s + 1]]
        centre, net, passed = own[len(own) // 2] if len(own) else 0.0, 0.0, 0
        for value in own:
            net += value - centre
        for i in range(x_edges[s], x_edges[s + 1]):
            while passed < len(own) and own[passed] < x[i]:
                net, passed = net - 2 * (own[passed] - centre), passed + 1
            sums[places[i]] = (x[i] - centre) * (2 * passed - len(own)) + net
    return sums


@_gaps.in_numpy(80)
def _(*arguments: np.ndarray) -> np.ndarray:
    x, x_edges, y, y_edges, places = arguments
    of_x, of_y, sizes = segment_numbers(x_edges), segment_numbers(y_edges), np.diff(y_edges)
    centres = np.append(y, 0)[np.where(sizes, y_edges[:-1] + sizes // 2, -1)]
    gaps = y - centres[of_y]
    # Complex numbers sort by their real part first.
    passed = np.searchsorted(_paired(of_y, y), _paired(of_x, x)) - y_edges[of_x]
    below = np.append(sums_before(gaps, y_edges) + gaps, 0)[y_edges[of_x] + passed - 1]
    net = np.bincount(of_y, gaps, len(sizes))[of_x] - 2 * np.where(passed, below, 0)
    sums = np.empty(len(x))
    sums[places] = (x - centres[of_x]) * (2 * passed - sizes[of_x]) + net
    return sums


def _paired(segments: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([segments, values]).view(complex)[:, 0]
