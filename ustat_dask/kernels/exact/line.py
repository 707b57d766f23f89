"""Classes of values on a line, where a row's projection depends on its value and class alone."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ..._utils.jit import compiled, read_only
from ..._utils.sorting import sort_order
from ...samples.rows import Rows, take
from .algorithm import Algorithm, Table, is_point


class ClassSums(NamedTuple):
    """Per class, what the variance of a weighted mean of projections needs."""

    total: float
    """The statistic, up to a factor."""
    rows: np.ndarray
    """Of positive weight."""
    weight: np.ndarray
    weighted: np.ndarray
    """The weighted sum of the projections."""
    square_weight: np.ndarray
    mean: np.ndarray
    """This and `squares` weigh rows by their squared weights."""
    squares: np.ndarray

    def merge(self, other: "ClassSums") -> "ClassSums":
        both = self.square_weight + other.square_weight
        share = np.divide(other.square_weight, both, np.zeros(len(both)), where=both > 0)
        gap = other.mean - self.mean
        return ClassSums(
            self.total + other.total,
            self.rows + other.rows,
            self.weight + other.weight,
            self.weighted + other.weighted,
            both,
            self.mean + gap * share,
            self.squares + other.squares + gap**2 * self.square_weight * share,
        )

    @property
    def variances(self) -> np.ndarray:
        off_centre = self.mean - self.weighted / self.weight
        off_centre[np.abs(off_centre) <= 1e-13 * np.abs(self.mean)] = 0  # rounding alone
        spread = (self.squares + self.square_weight * off_centre**2) / self.weight**2
        return spread * self.rows / np.where(self.rows > 1, self.rows - 1, np.nan)


class Line(Algorithm):
    """A table is its keys, the class of each row and, if `weighted`, its weight.

    With two keys the statistic is the paired difference, the first's minus the second's.
    """

    counts: np.ndarray
    weights: np.ndarray

    def __init__(
        self,
        table: Callable[[int, Rows], Table],
        classes: int,
        weighted: bool = False,
        stages: int = 1,
    ) -> None:
        self._table, self.classes, self.weighted, self.stages = table, classes, weighted, stages
        self.sent_bytes = 8 * (stages + weighted) + 1
        self.working_bytes = 64 + 4 * self.sent_bytes + 24 * classes
        self.scales = np.ones(classes)

    def table(self, k: int, rows: Rows) -> Table:
        return self._table(k, rows)

    def totals(self, table: Table) -> np.ndarray:
        classes = table[self.stages]
        counts = np.bincount(classes, minlength=self.classes)
        weights = np.bincount(classes, table[-1], self.classes) if self.weighted else counts
        return np.array([counts, weights], float)

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared = copy.copy(self)
        prepared.counts, prepared.weights = totals
        return prepared

    def _tally(self, stage: int, slab: int, table: Table) -> tuple[Table, np.ndarray, np.ndarray]:
        """The table in order, each row's rank among the distinct keys, and their masses."""
        if not is_point(slab):
            order, keys = sort_order(table[0])
            table = (keys, *take(table[1:], order))
        classes, weights = self._classes(stage, table)
        ranks, masses = _tally(read_only(table[0]), classes, weights, self.classes)
        return table, ranks, masses

    def _classes(self, stage: int, table: Table) -> tuple[np.ndarray, np.ndarray]:
        classes = read_only(table[self.stages - stage])
        weights = self.scales[classes]
        return classes, weights * table[self.stages - stage + 1] if self.weighted else weights

    def solve(self, stage: int, slab: int, table: Table, context: Any) -> Any:
        table, ranks, masses = self._tally(stage, slab, table)
        classes, weights = self._classes(stage, table)
        projections, shares = self.project(
            table[0], ranks, classes, masses, is_point(slab), context
        )
        if stage + 1 < self.stages:
            return (*table[1:], projections)
        if stage:
            projections = table[-1] - projections
        shares = projections * (classes == 0) if shares is None else shares
        sums = _class_sums(projections, classes, weights, self.classes)
        return ClassSums(float((shares * weights).sum()), *sums)

    @abstractmethod
    def project(
        self,
        keys: np.ndarray,
        ranks: np.ndarray,
        classes: np.ndarray,
        masses: np.ndarray,
        point: bool,
        context: Any,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's projection, and its share of the statistic if not that of the first class."""


@compiled
def _tally(
    keys: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    ranks = np.zeros(len(keys), np.int64)
    for i in range(1, len(keys)):
        ranks[i] = ranks[i - 1] + (keys[i] != keys[i - 1])
    masses = np.zeros((ranks[-1] + 1, n_classes))
    for i in range(len(keys)):
        masses[ranks[i], classes[i]] += weights[i]
    return ranks, masses


@compiled
def _class_sums(
    values: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    sums = np.zeros((6, n_classes))
    rows, weight, weighted, square_weight, mean, squares = sums
    first = np.zeros(n_classes)  # sums about a value of the class keep a constant one exact
    for i in range(len(values)):
        k, w = classes[i], weights[i]
        if w > 0:
            if rows[k] == 0:
                first[k] = values[i]
            rows[k] += 1
            weight[k] += w
            weighted[k] += w * (values[i] - first[k])
            square_weight[k] += w * w
            mean[k] += w * w * (values[i] - first[k])
    for k in range(n_classes):
        weighted[k] += first[k] * weight[k]
        mean[k] = first[k] + mean[k] / square_weight[k] if square_weight[k] else 0.0
    for i in range(len(values)):
        squares[classes[i]] += (weights[i] * (values[i] - mean[classes[i]])) ** 2
    return sums
