"""The variance of all pairs, from one scan."""

from dataclasses import dataclass

import numpy as np

from ..._utils.sums import segment_sums
from ...inference.estimate import Estimate
from ...inference.summaries import Centred, Summary
from ...inference.tag_sums import Influence
from ...samples.rows import Rows
from ..groups.kernel_sweeps import sweep_pairs
from ..groups.segments import Segments, Swept
from ..scheme import Estimator, Problem, Scan
from .base import Exact

_ROW_NANOSECONDS = 10.0
_ROW_BYTES = 32


@dataclass(frozen=True)
class Squares(Exact):
    """The mean of (x - x')^2 / 2."""

    weighted: Exact | None = None

    def scheme(self, problem: Problem) -> Estimator:
        return VarianceScan(problem, self)

    def shortcut(self, problem: Problem) -> str:
        return "it takes one scan"

    def with_weights(self) -> Exact | None:
        return self.weighted

    @np.errstate(invalid="ignore", over="ignore")
    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        (values,), (edges,) = self.numbers(segments.rows[0]), segments.edges
        sizes = np.diff(edges)
        gaps = values - values[edges[:-1]].repeat(sizes)
        squares = (gaps - (segment_sums(gaps, edges) / sizes).repeat(sizes)) ** 2
        sums = (squares * sizes.repeat(sizes) + segment_sums(squares, edges).repeat(sizes)) / 2
        return sweep_pairs(segments, lambda a, b: (sums, sums), chosen)


class VarianceScan(Scan, Estimator[Centred]):
    """A row's projection is its squared distance from the mean, so its columns are the distance
    from a centre, and the square of that.
    """

    name = "complete"
    note = "The kernel has an exact algorithm that takes one scan."

    def __init__(self, problem: Problem, exact: Exact) -> None:
        self.problem, self.n_tuples, self._exact = problem, problem.n_total, exact

    @property
    def nanoseconds(self) -> float:
        return _ROW_NANOSECONDS * sum(self.problem.sizes)

    @property
    def task_bytes(self) -> int:
        return _ROW_BYTES * int(self.problem.layouts[0].counts.max())

    @np.errstate(over="ignore", invalid="ignore")
    def scan(self, k: int, block: int, rows: Rows) -> Centred:
        (values,) = self._exact.numbers(rows)
        centre = values[0] + (values - values[0]).mean()

        def columns(own: slice) -> list[list[np.ndarray]]:
            gaps = values[own] - centre
            return [[gaps, gaps * gaps]]

        summary = Summary.of_columns(self.problem.dependence, k, columns, len(values), rows.tags)
        return Centred(summary, np.array([centre]), len(values), _shift)

    @np.errstate(over="ignore", invalid="ignore")
    def _solved(self, state: Centred) -> tuple[np.ndarray, np.ndarray]:
        """The variance, and the direction of the influence values."""
        (n,), ((gap, square),) = self.problem.sizes, state.summary.moments.mean
        return np.array([(square - gap**2) * (n / (n - 1))]), np.array([[-2 * gap, 1]]) / (n - 1)

    def finish(self, state: Centred) -> Estimate:
        value, direction = self._solved(state)
        influence = [state.summary.moments.powers(direction)]
        return Estimate.complete(value, influence, self.problem.sizes, self.statistic.degrees)

    def influence(self, part: Centred, whole: Centred) -> Influence:
        return {0: part.influence(whole, self._solved(whole)[1])}


@np.errstate(over="ignore")
def _shift(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (gap,) = gaps
    return np.array([[[1, 0], [2 * gap, 1]]]), np.array([[gap, gap * gap]])
