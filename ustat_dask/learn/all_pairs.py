"""The ranking risk over all pairs of all rows, in one scan for each evaluation.

A pair's loss depends only on its two scores. So each class's scores are spread over a fixed grid,
and the risk is a sum over pairs of grid points. Weights from a quadratic spline keep it smooth.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import NamedTuple, Self, cast

import numpy as np

from .._utils.errors import BadValue, Undefined
from .._utils.jit import per_row, read_only
from .._utils.sums import Added, Mergeable, either
from ..designs.scheme import Problem, Scan
from ..engine.job import Job
from ..inference.statistic import BoundStatistic
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample, with_roles
from ..samples.values import Role
from .covariance import Covariance, counted_covariance
from .objectives import check_finite
from .risks import Ranking
from .risks.contract import Total

_POINTS, _SPACING, _UNIT = 601, 0.04, 2.0
"""Point j has the score UNIT sinh(SPACING (j - 300)): dense near 0, and out to 160,000."""
_COVARIANCE_BYTES, _LEAST_COVARIANCE_ROWS = 2**26, 2**13


class Classed(NamedTuple):
    """Some rows of the table."""

    rows: np.ndarray
    classes: np.ndarray
    """The lowest is 0."""
    weights: np.ndarray


Visit = Callable[[Classed, np.random.Generator], Mergeable]


class TrainingTable(BoundStatistic):
    """The fields X and y, which no kernel reads."""

    name = "ranking"
    degrees = (1,)

    def __init__(self, risk: Ranking, labels: Sequence[Hashable]) -> None:
        self.risk, self.labels = risk, list(labels)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        roles: list[Role] = ["vector", "class"]
        return self, [with_roles(own, roles) for own in samples]

    def classed(self, rows: Rows) -> Classed:
        classes = np.zeros(len(rows[1]), np.int64)
        for place, label in enumerate(self.labels[1:], 1):
            classes[rows[1] == label] = place
        weights = np.ones(rows.size) if rows.weight is None else rows.weight.astype(np.float64)
        return Classed(self.risk.floats(Picked(rows, classes))[0], classes, weights)

    def worth(self, sums: np.ndarray) -> np.ndarray:
        """The rows that each class is worth, from its `weight_sums`.

        As in scikit-learn a weight of 2 is a row given twice, but small weights are scaled up.
        """
        totals, squares = sums
        if not totals.all():
            label = self.labels[int(totals.argmin())]
            raise Undefined(f"sample_weight is zero on every row of the class {label!r}")
        if not (squares > 0).all() or not np.isfinite(squares).all():
            raise BadValue("the squares of sample_weight do not fit float64; rescale it")
        return np.maximum(totals, totals / squares * totals)


def weight_sums(classed: Classed, count: int) -> np.ndarray:
    """The sums of the weights and of their squares, by class."""
    return np.array([np.bincount(classed.classes, classed.weights**p, count) for p in (1, 2)])


class _ByClass(Scan):
    name = "all pairs"
    statistic: TrainingTable

    def __init__(self, problem: Problem, visit: Visit) -> None:
        self.problem, self.n_tuples, self._visit = problem, problem.sizes[0], visit

    @property
    def task_bytes(self) -> int:
        return 8 * len(self.statistic.labels) * _POINTS * (len(self.statistic.risk.x) + 1)

    def scan(self, k: int, block: int, rows: Rows) -> Mergeable:
        return self._visit(self.statistic.classed(rows), self.problem.rng(0, block))


class AllPairs:
    """The risk as a function of the parameters."""

    covariance: Covariance
    """Every class weighs alike in it, as in `mean`."""
    mean: np.ndarray
    sizes: np.ndarray
    """The rows that each class is worth."""

    def __init__(self, job: Job, sizes: Sequence[int]) -> None:
        """The job is of a `TrainingTable`, whose classes have so many rows."""
        self._job, self._risk, count = job, cast(TrainingTable, job.statistic).risk, len(sizes)
        self._scheme = partial(_ByClass, job.problem())
        self._totals = self.sizes = np.array(sizes, float)
        if job.samples[0].weights is not None:
            sums = job.run(self._scheme(partial(_weights, count))).array
            self._totals, self.sizes = sums[0], cast(TrainingTable, job.statistic).worth(sums)
        rows = max(_COVARIANCE_BYTES // (8 * len(self._risk.x)), _LEAST_COVARIANCE_ROWS)
        rates = np.minimum(rows / count / np.array(sizes), 1)
        drawn = job.run(self._scheme(partial(_some_rows, rates, rows / (rates * self._totals))))
        if drawn.covariance is None:
            raise Undefined("sample_weight is zero on nearly every row; drop those rows")
        self.covariance, self.mean = drawn.covariance, drawn.covariance.mean
        self._shares = 1 / np.outer(self._totals, self._totals) / math.comb(count, 2)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        visit = partial(on_the_grid, x, self.mean, len(self.sizes))
        sums = self._job.run(self._scheme(visit), quiet=True).array
        value, gradient = total_of(sums, self._shares, self._risk.loss)
        check_finite(self._risk.name, x, value, gradient, "")
        return value, gradient


def total_of(sums: np.ndarray, shares: np.ndarray, loss: str) -> Total:
    """The total from the sums on the grid, and the weight of a pair of each two classes."""
    shares, losses = np.triu(shares, 1), _losses(loss)
    slopes = (shares.T @ sums[..., 0]) @ losses.T + (shares @ sums[..., 0]) @ losses
    both = np.tensordot(slopes, sums, 2)
    return Total(both[0] / 2, both[1:])


def _weights(count: int, classed: Classed, _: np.random.Generator) -> Added:
    return Added(weight_sums(classed, count))


class DrawnPairs(NamedTuple):
    covariance: Covariance | None

    def merge(self, other: "DrawnPairs") -> "DrawnPairs":
        return DrawnPairs(either(self.covariance, other.covariance))


def _some_rows(
    rates: np.ndarray, factors: np.ndarray, classed: Classed, rng: np.random.Generator
) -> DrawnPairs:
    rows, classes, weights = classed
    counts = weights * factors[classes] * (rng.random(len(rows)) < rates[classes])
    return DrawnPairs(counted_covariance(rows, counts))


def on_the_grid(
    x: np.ndarray, mean: np.ndarray, count: int, classed: Classed, _: object = None
) -> Added:
    sums = np.zeros((count, _POINTS, len(x) + 1))
    _spread(*map(read_only, (*classed, x, mean)), np.empty(len(x)), sums)
    return Added(sums)


@per_row
def _spread(
    rows: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
    mean: np.ndarray,
    centred: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Per class and grid point: the rows' weight there, and then its gradient in x."""
    for i in range(len(rows)):
        for f in range(len(x)):
            centred[f] = rows[i, f] - mean[f]
        # A loop that both stores and sums takes another order where its arrays lie close in memory.
        score = 0.0
        for f in range(len(x)):
            score += centred[f] * x[f]
        root = np.sqrt(_UNIT**2 + score * score)
        place = _POINTS // 2 + np.copysign(np.log((root + abs(score)) / _UNIT), score) / _SPACING
        speed = weights[i] / (root * _SPACING)
        if not 1 <= place <= _POINTS - 2:
            place, speed = 1.0 if place < 1 else _POINTS - 2.0, 0.0
        point = int(place + 0.5)
        up, down = 0.5 + place - point, 0.5 - place + point
        below, at, above = (
            sums[classes[i], point - 1],
            sums[classes[i], point],
            sums[classes[i], point + 1],
        )
        below[0] += weights[i] * down * down / 2
        at[0] += weights[i] * (1 - (down * down + up * up) / 2)
        above[0] += weights[i] * up * up / 2
        _add(below[1:], -down * speed, centred)
        _add(at[1:], (down - up) * speed, centred)
        _add(above[1:], up * speed, centred)


@per_row
def _add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for f in range(len(values)):
        total[f] += factor * values[f]


@cache
def _losses(loss: str) -> np.ndarray:
    """The losses with the higher class at one grid point, and the lower at another."""
    scores = _UNIT * np.sinh(_SPACING * (np.arange(_POINTS) - _POINTS // 2))
    margins = scores[:, None] - scores
    return np.maximum(1 - margins, 0) if loss == "hinge" else np.logaddexp(0, -margins)
