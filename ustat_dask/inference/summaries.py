"""What a design keeps of the influence values of a sample's rows.

A row's influence value is `direction @ (projections - their mean)`, where its projections are
the means of the statistic's columns over the tuples that hold it, up to a factor. The mean and
the direction are known only at the end, so the summaries are of the projections themselves.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from .._utils.errors import present
from .._utils.sums import either
from .dependence import Dependence
from .moments import Moments, Powers, across
from .tag_sums import TagSums

_ROWS_IN_CACHE = 2**15

Shift = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""For centres that are lower by so much: the matrices and offsets that give the new columns."""


class Summary(NamedTuple):
    moments: Moments
    by_tag: TagSums | None = None
    joint: Moments | None = None

    @classmethod
    def of(
        cls, dependence: Dependence, k: int, projections: np.ndarray, tags: np.ndarray | None
    ) -> "Summary":
        """The summary of projections of sample k, of shape (rows, statistics, columns)."""
        by_tag = None if tags is None else dependence.sums(k, tags, projections)
        return cls(Moments.of(projections, 4), by_tag, Moments.joint(projections))

    @classmethod
    def of_columns(
        cls,
        dependence: Dependence,
        k: int,
        columns: Callable[[slice], Sequence[Sequence[np.ndarray]]],
        rows: int,
        tags: np.ndarray | None,
    ) -> "Summary":
        """The summary from a function that makes each statistic's columns for some rows."""

        def of_rows(own: slice) -> Summary:
            return cls.of(dependence, k, np.array(columns(own), float).transpose(2, 0, 1), tags)

        step = _ROWS_IN_CACHE if tags is None else rows  # sums by tag cost more to merge
        return reduce(cls.merge, (of_rows(slice(top, top + step)) for top in range(0, rows, step)))

    def merge(self, other: "Summary") -> "Summary":
        by_tag, joint = either(self.by_tag, other.by_tag), either(self.joint, other.joint)
        return Summary(self.moments.merge(other.moments), by_tag, joint)

    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> "Summary":
        by_tag = None if self.by_tag is None else self.by_tag.mapped(matrix, offset)
        joint = self.joint and self.joint.mapped(block_diag(*matrix)[None], offset.reshape(1, -1))
        return Summary(self.moments.mapped(matrix, offset), by_tag, joint)

    def powers(self, direction: np.ndarray, weighted: bool = False) -> Powers:
        """The powers of the influence values. If `weighted`, the first column holds weights."""
        products = None if self.joint is None else across(self.joint.products, direction)
        return self.moments.powers(direction, weighted)._replace(products=products)

    def influence(
        self, whole: "Summary", direction: np.ndarray, counted: int | None = None
    ) -> TagSums:
        """The exact influence values of these rows by tag, given the summary of all rows."""
        mean, rows = whole.moments.mean, whole.moments.size
        return as_one_half(present(self.by_tag).as_influence(mean, direction, rows, counted))


def as_one_half(influence: TagSums) -> TagSums:
    return influence._replace(sums=influence.sums[:, None])


class Centred(NamedTuple):
    """The summary of columns that hold a value less its mean, such as w (x - centre).

    Each task takes its own mean for the centre, which keeps the digits that a far one would cost.
    """

    summary: Summary
    centre: np.ndarray
    """Per statistic."""
    weight: float
    shift: Shift

    @property
    def mean(self) -> np.ndarray:
        """The weighted mean of the values of a `weighted_summary`."""
        weight, weighted_gap = self.summary.moments.mean.T
        return self.centre + weighted_gap / weight

    def about(self, centre: np.ndarray) -> Summary:
        if np.array_equal(centre, self.centre):
            return self.summary
        return self.summary.mapped(*self.shift(self.centre - centre))

    def merge(self, other: "Centred") -> "Centred":
        weight = self.weight + other.weight
        centre = self.centre + (other.centre - self.centre) * (other.weight / weight)
        return Centred(self.about(centre).merge(other.about(centre)), centre, weight, self.shift)

    def influence(
        self, whole: "Centred", direction: np.ndarray, counted: int | None = None
    ) -> TagSums:
        return self.about(whole.centre).influence(whole.summary, direction, counted)


def weighted_summary(
    dependence: Dependence,
    k: int,
    values: np.ndarray,
    weights: np.ndarray,
    tags: np.ndarray | None,
) -> Centred:
    """A summary for weighted means of values of shape (statistics, rows), or (rows,) for one.

    Its columns are w and w (value - centre).
    """
    values = np.atleast_2d(values)
    columns, weight = np.empty((len(values), 2, len(weights))), float(weights.sum())
    columns[:, 0] = weights
    gaps = np.subtract(values, values[:, :1], out=columns[:, 1])
    centre = values[:, 0] + np.einsum("si,i->s", gaps, weights) / weight
    np.subtract(values, centre[:, None], out=gaps)
    gaps *= weights
    summary = Summary.of(dependence, k, columns.transpose(2, 0, 1), tags)
    return Centred(summary, centre, weight, shift_of_weighted)


def shift_of_weighted(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.array([[[1, 0], [gap, 1]] for gap in gaps]), np.zeros((len(gaps), 2))


def weighted_direction(whole: Centred) -> np.ndarray:
    """The direction that gives a row of a `weighted_summary` its influence on the means."""
    weight, weighted_gap = whole.summary.moments.mean.T
    return np.column_stack([-weighted_gap / weight, np.ones(len(weight))]) / whole.weight
