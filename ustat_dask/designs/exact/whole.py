"""An algorithm that needs all the rows of a group in one task, as the metrics of a query do."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from ..._utils import memory
from ..._utils.errors import BadValue, PastLimit, Undefined
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Centred, weighted_direction, weighted_summary
from ...inference.tag_sums import Influence
from ...samples.rows import Rows
from ..groups.segments import Segments
from ..runner import Runner, Waves
from ..scheme import Estimator, Problem
from .base import Exact

_ROW_BYTES = 200


@dataclass(frozen=True)
class WholeGroups(Exact):
    """A subclass gives `of_groups` alone. Its statistic has one sample, of the degree 1."""

    sorts_classes = True
    undefined: ClassVar[str]
    """Why a group can lack a value."""

    def scheme(self, problem: Problem) -> Estimator:
        self.check_rows(problem.statistic, sum(problem.sizes))
        return InOneTask(problem, self)

    def shortcut(self, problem: Problem) -> str:
        return "it takes one task"

    def check_rows(self, statistic: BoundStatistic, rows: int) -> None:
        if rows > (most := memory.IN_MEMORY_BYTES // _ROW_BYTES):
            raise PastLimit(
                f"{statistic.name} holds the rows of a group in one task, so {rows:,} rows are "
                f"past its limit of {most:,}"
            )


def shared_by(weights: np.ndarray | None, edges: np.ndarray, unit: str) -> np.ndarray:
    """The weight of each of some units, which all its rows must have."""
    if weights is None:
        return np.ones(len(edges) - 1)
    if (weights != weights[edges[:-1]].repeat(np.diff(edges))).any():
        raise BadValue(f"the weights differ within {unit}, but that is what they weigh")
    return weights[edges[:-1]].astype(float)


class OfOneGroup(NamedTuple):
    values: np.ndarray
    counts: dict[str, int]
    tuple_weight: float
    influence: Centred


class InOneTask(Estimator[OfOneGroup]):
    name = "complete"
    note = "One task holds all the rows of a group."

    def __init__(self, problem: Problem, exact: WholeGroups) -> None:
        self.problem, self.n_tuples, self._exact = problem, problem.n_total, exact

    @property
    def task_bytes(self) -> int:
        return _ROW_BYTES * self.problem.sizes[0]

    def run(self, on: Runner) -> Waves:
        yield [on.task(self.solve_whole, on.whole(0))]

    def solve_whole(self, rows: Rows) -> OfOneGroup:
        edges = np.array([0, rows.size])
        segments = Segments(self.statistic, [rows.without("tags")], [edges], rows.tags, {})
        swept = self._exact.of_groups(segments, np.ones(1, bool), True)
        if not swept.defined.all():
            raise Undefined(f"{self.statistic.name} is undefined: {self._exact.undefined}")
        weights = np.ones(rows.size) if swept.weights is None else swept.weights
        units = np.flatnonzero(weights)
        projections = swept.influence[units].T * (weights.sum() / weights[units])
        tags = None if rows.tags is None else rows.tags[units]
        influence = weighted_summary(self.problem.dependence, 0, projections, weights[units], tags)
        counts = {name: own.item() for name, own in (swept.counts or {}).items()}
        weight = np.nan if swept.tuple_weights is None else swept.tuple_weights.item()
        return OfOneGroup(swept.values[0], counts, weight, influence)

    def finish(self, state: OfOneGroup) -> Estimate:
        summary = state.influence.summary
        powers = summary.powers(weighted_direction(state.influence), True)
        worth = [summary.moments.effective_size]
        found = Estimate.complete(state.values, [powers], self.problem.sizes, (1,), worth)
        return replace(found, counts=state.counts, tuple_weight=state.tuple_weight)

    def influence(self, part: OfOneGroup, whole: OfOneGroup) -> Influence:
        direction = weighted_direction(whole.influence)
        return {0: part.influence.influence(whole.influence, direction, 0)}
