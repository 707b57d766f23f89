"""The AUC of each column of a sparse matrix, whose zeros are one tied block and cost nothing."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.sorting import sort_order
from ..._utils.sums import segment_numbers
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate
from ...inference.moments import Powers
from ...inference.no_association import of_two_classes, spreads_of
from ...inference.tag_sums import Influence, TagSums
from ...ranks.keys import order_keys
from ...samples.rows import Rows
from ..groups.segments import Segments, Swept
from ..runner import Runner, Waves
from ..scheme import Estimator, Problem
from ..sorted.projections import project_two
from ..sorted.rank_sums import check_weights
from .base import Exact

_VALUES_A_TASK, _VALUE_BYTES = 2**18, 80


@dataclass(frozen=True, kw_only=True)
class OfSparse(Exact):
    """The first field of a row is its number in the matrix. It takes no weights and no groups."""

    matrix: sparse.csc_array
    """It stores no 0."""

    def scheme(self, problem: Problem) -> Estimator:
        return SparseAreas(problem, self.matrix)

    def shortcut(self, problem: Problem) -> str:
        return "it sorts only the stored values"

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        raise TypeError("groups take dense columns")


class ColumnSums(NamedTuple):
    """Columns lie along the last axis of every array, and merging puts them side by side."""

    sizes: np.ndarray
    areas: np.ndarray
    spreads: np.ndarray
    powers: np.ndarray
    """The sums of the second, third and fourth powers of the influence values of each class."""
    by_tag: dict[int, TagSums]

    def merge(self, other: "ColumnSums") -> "ColumnSums":
        joined = (np.concatenate(own, axis=-1) for own in zip(self[1:4], other[1:4]))
        by_tag = {
            k: own._replace(sums=np.concatenate([own.sums, other.by_tag[k].sums], axis=-1))
            for k, own in self.by_tag.items()
        }
        return ColumnSums(self.sizes, *joined, by_tag)  # type: ignore[call-arg, arg-type]


class SparseAreas(Estimator[ColumnSums]):
    name = "complete"

    def __init__(self, problem: Problem, matrix: sparse.csc_array) -> None:
        self.problem, self.n_tuples, self._matrix = problem, problem.n_total, matrix
        self._step = math.ceil(matrix.shape[1] / (matrix.nnz // _VALUES_A_TASK + 1))

    @property
    def nanoseconds(self) -> float:
        return 70.0 * self._matrix.nnz

    @property
    def task_bytes(self) -> int:
        return _VALUE_BYTES * _VALUES_A_TASK

    def run(self, on: Runner) -> Waves:
        yield on.map(self.solve_columns, math.ceil(self._matrix.shape[1] / self._step), on.whole(0))

    def solve_columns(self, rows: Rows, job: int) -> ColumnSums:
        part = self._matrix[:, job * self._step : (job + 1) * self._step]
        part = part if rows.size == part.shape[0] else part[rows[0]]
        classes = self.statistic.beside_keys(0, rows)["classes"]
        sizes = np.array([rows.size - (positives := np.count_nonzero(classes)), positives])
        check_weights(self.statistic, sizes, sizes)
        return _solved(part, classes, sizes, self.problem.dependence, rows.tags)

    @np.errstate(divide="ignore", invalid="ignore")
    def finish(self, state: ColumnSums) -> Estimate:
        powers = [
            Powers(n, s2**0.5, np.nan_to_num(s3 / s2**1.5), np.nan_to_num(s4 / s2**2))
            for n, (s2, s3, s4) in zip(state.sizes, state.powers.swapaxes(0, 1))
        ]
        found = Estimate.complete(state.areas, powers, state.sizes.tolist(), (1, 1))
        null = of_two_classes(state.spreads, state.sizes.sum(), (1 / state.sizes).sum())
        return replace(found, null_variance=null)

    def influence(self, part: ColumnSums, whole: ColumnSums) -> Influence:
        return part.by_tag


def _solved(
    matrix: sparse.csc_array,
    classes: np.ndarray,
    sizes: np.ndarray,
    dependence: Dependence,
    tags: np.ndarray | None,
) -> ColumnSums:
    """A cell is a class in a column. Arrays of cells have the shape (columns, classes)."""
    edges, count = matrix.indptr.astype(np.int64), matrix.shape[1]
    order, keys = sort_order(order_keys(matrix.data, matrix.dtype, "y_score"), edges)
    rows, columns = matrix.indices.take(order), segment_numbers(edges)
    own = classes.take(rows)
    cells, passes_zero = 2 * columns + own, (matrix.data > 0).take(order) == own
    short, past = np.bincount(2 * cells + passes_zero, minlength=4 * count).reshape(-1, 2, 2).T
    zeros = sizes - (short + past).T
    # A row's projection is how many of the other class it is in order with.
    stored = project_two(keys, {"classes": own}, edges, np.ones((count, 2)))
    stored += zeros[:, ::-1].take(cells) * passes_zero
    of_zero = (past.T + zeros / 2)[:, ::-1]
    in_order = np.bincount(cells, stored, 2 * count).reshape(-1, 2) + zeros * of_zero
    pairs = float(sizes.prod())
    stored = (stored - (in_order / sizes).take(cells)) / pairs
    of_zero, squares = (of_zero - in_order / sizes) / pairs, stored * stored
    powers = [
        np.bincount(cells, values, 2 * count).reshape(-1, 2) + zeros * of_zero**power
        for power, values in enumerate((squares, squares * stored, squares * squares), 2)
    ]
    held, whole = np.diff(edges).astype(float), float(sizes.sum())
    spreads = 1 - ((1 - spreads_of(keys, edges)) * held**3 + (whole - held) ** 3) / whole**3

    def add_up(k: int, units: np.ndarray, many: int) -> tuple[np.ndarray, np.ndarray]:
        """As if every row of class k were 0, and then by how much the stored ones differ."""
        at, unit_of = np.flatnonzero(own == k), np.empty(len(classes), np.int64)
        unit_of[classes == k], members = units, np.bincount(units, None, many)
        gaps = stored[at] - of_zero[columns[at], k]
        sums = np.bincount(unit_of[rows[at]] * count + columns[at], gaps, many * count)
        sums = sums.reshape(many, count) + np.outer(members, of_zero[:, k])
        return sums[:, None], members / sizes[k]

    by_tag = {
        k: dependence.sums_by_unit(k, tags[classes == k], partial(add_up, k))
        for k in (0, 1)
        if tags is not None
    }
    areas = in_order[:, 1] / pairs
    return ColumnSums(sizes, areas, np.maximum(spreads, 0), np.swapaxes(powers, 1, 2), by_tag)
