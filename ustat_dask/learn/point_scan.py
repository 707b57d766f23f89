"""One pass over a cloud of points, for any mergeable summary of them."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np

from .._utils import memory
from ..designs.scheme import Problem, Scan
from ..inference.statistic import BoundStatistic
from ..samples.rows import Rows
from ..samples.sample import Sample, with_roles

Summarise = Callable[[np.ndarray], Any]
"""From points of shape (n, dimensions) to a state with a `merge` method."""

BATCH_POINTS = 2**18


def merge_all(states: Any) -> Any:
    return reduce(lambda one, other: one.merge(other), states)


class Points(BoundStatistic):
    name = "minimum-volume set"
    degrees = (1,)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        (points,) = samples
        traits = self.traits._replace(row_bytes=points.row_bytes)
        return self.replaced(traits=traits), [with_roles(points, ["vector"])]


class PointScan(Scan):
    name = "complete"

    def __init__(self, problem: Problem, summarise: Summarise) -> None:
        self.problem, self.summarise = problem, summarise
        self.n_tuples = problem.sizes[0]

    @property
    def task_bytes(self) -> int:
        return memory.TUPLE_BLOCK_BYTES

    def scan(self, k: int, block: int, rows: Rows) -> Any:
        starts = range(0, len(rows[0]), BATCH_POINTS)
        return merge_all(self.summarise(rows[0][at : at + BATCH_POINTS]) for at in starts)
