"""The mean inner product of all pairs, from two scans: one for the sum of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._utils.sums import Added, segment_sums
from ...inference.estimate import Estimate
from ...inference.summaries import Summary
from ...inference.tag_sums import Influence
from ...samples.rows import Rows, take
from ..groups.kernel_sweeps import sweep_pairs
from ..groups.segments import Segments, Swept
from ..runner import Runner, Waves
from ..scheme import Estimator, Problem
from .base import Exact

_RUN_VALUES = 2**18


@dataclass(frozen=True)
class InnerProducts(Exact):
    def scheme(self, problem: Problem) -> Estimator:
        return DotScans(problem, self)

    def shortcut(self, problem: Problem) -> str:
        return "it takes two scans"

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        (points,) = self.numbers(segments.rows[0])
        others = segment_sums(points, segments.edges[0])[segments.numbers] - points
        sums = np.einsum("if,if->i", points, others)
        return sweep_pairs(segments, lambda a, b: (sums, sums), chosen)


class DotScans(Estimator[Summary]):
    name = "complete"
    note = "The kernel has an exact algorithm that takes two scans."

    def __init__(self, problem: Problem, exact: Exact) -> None:
        self.problem, self.n_tuples, self._exact = problem, problem.n_total, exact

    def run(self, on: Runner) -> Waves:
        total = on.merge(on.scan(self.add_rows))
        on.barrier(total)
        yield on.scan(self.project, total)

    @property
    def nanoseconds(self) -> float:
        return float(self.problem.sizes[0] * self.problem.row_bytes[0])

    @property
    def task_bytes(self) -> int:
        return 32 * _RUN_VALUES + 32 * int(self.problem.layouts[0].counts.max())

    def _runs(self, rows: Rows) -> Iterator[np.ndarray]:
        step = max(_RUN_VALUES // rows[0].shape[1], 1)
        for top in range(0, len(rows[0]), step):
            yield self._exact.numbers(take(rows, slice(top, top + step)))[0]

    def add_rows(self, k: int, block: int, rows: Rows) -> Added:
        return Added(np.sum([points.sum(axis=0) for points in self._runs(rows)], axis=0))

    def project(self, total: Added, k: int, block: int, rows: Rows) -> Summary:
        sums = [own @ total.array - np.einsum("if,if->i", own, own) for own in self._runs(rows)]
        return Summary.of(
            self.problem.dependence, k, np.concatenate(sums)[:, None, None], rows.tags
        )

    @property
    def _direction(self) -> np.ndarray:
        return np.array([[1 / self.n_tuples]])

    def finish(self, state: Summary) -> Estimate:
        sizes, bounds = self.problem.sizes, self.statistic.bounds
        value = np.clip(state.moments.mean[0] / (sizes[0] - 1), *bounds)
        return Estimate.complete(value, [state.powers(self._direction)], sizes, (2,))

    def influence(self, part: Summary, whole: Summary) -> Influence:
        return {0: part.influence(whole, self._direction)}
