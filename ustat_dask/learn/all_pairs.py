"""The ranking risk over all pairs of all rows, in one scan for each evaluation.

A pair's loss depends only on its two scores. So each class's scores are spread over a fixed grid,
and the risk is a sum over pairs of grid points. Weights from a quadratic spline keep it smooth.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial, reduce
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from .._utils.jit import per_row, read_only
from .._utils.sums import Added, Mergeable, either
from ..designs.scheme import Problem, Scan
from ..engine.job import Job
from ..inference.moments import Moments
from ..inference.statistic import Statistic
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample, with_roles
from .covariance import Covariance
from .objectives import Training, check_finite
from .risks import Ranking

_POINTS, _SPACING, _UNIT = 601, 0.04, 2.0
"""Point j has the score UNIT sinh(SPACING (j - 300)): dense near 0, and out to 160,000."""
_COVARIANCE_BYTES, _LEAST_COVARIANCE_ROWS, _RUN_ROWS = 2**26, 2**13, 1024

Visit = Callable[[np.ndarray, np.ndarray, np.random.Generator], Mergeable]
"""From a block's rows and their classes, the lowest being 0."""


class _Table(Statistic):
    name = "ranking"
    degrees = (1,)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        return self, [with_roles(own, ["vector", "class"]) for own in samples]


class _ByClass(Scan):
    name = "all pairs"

    def __init__(self, problem: Problem, risk: Ranking, labels: np.ndarray, visit: Visit) -> None:
        self.problem, self.n_tuples = problem, problem.sizes[0]
        self._risk, self._labels, self._visit = risk, labels, visit

    @property
    def task_bytes(self) -> int:
        return 8 * len(self._labels) * _POINTS * (len(self._risk.x) + 1)

    def visit(self, pool: None, k: int, block: int, rows: Rows) -> Mergeable:
        classes = np.zeros(len(rows[1]), np.int64)
        for place, label in enumerate(self._labels[1:], 1):
            classes[rows[1] == label] = place
        floats, _ = self._risk.floats(Picked(rows, classes))
        return self._visit(floats, classes, self.problem.rng(0, block))


class AllPairs:
    def __init__(self, training: Training, table: Sample, labels: Sequence[Hashable]) -> None:
        """`training` has the classes of the `table` (X, y) as samples, and has checked them."""
        assert isinstance(training.risk, Ranking)
        self._job = Job(_Table(), [table], training.problem.seed, training.job.progress)
        self._risk, self._sizes = training.risk, np.array(training.problem.sizes)
        self._scheme = partial(
            _ByClass, self._job.problem(), self._risk, np.fromiter(labels, object)
        )
        rows = max(_COVARIANCE_BYTES // (8 * len(self._risk.x)), _LEAST_COVARIANCE_ROWS)
        rates = np.minimum(rows / len(labels) / self._sizes, 1)
        drawn = self._job.run(self._scheme(partial(_some_rows, rates, 1 / (rates * self._sizes))))
        self.covariance: Covariance = drawn.covariance
        """Every class weighs alike in it."""

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        visit = partial(_on_the_grid, x, self.covariance.mean, len(self._sizes))
        sums = self._job.run(self._scheme(visit), quiet=True).array / self._sizes[:, None, None]
        shares, losses, slopes = sums[..., 0], _losses(self._risk.loss), np.zeros(sums.shape[:2])
        for low, high in combinations(range(len(shares)), 2):
            slopes[high] += losses @ shares[low]
            slopes[low] += shares[high] @ losses
        twice, *gradient = np.tensordot(slopes, sums, 2) / math.comb(len(shares), 2)
        check_finite(self._risk.name, x, twice, np.array(gradient), "")
        return twice / 2, np.array(gradient)


class _Drawn(NamedTuple):
    covariance: Covariance | None

    def merge(self, other: "_Drawn") -> "_Drawn":
        return _Drawn(either(self.covariance, other.covariance))


def _some_rows(
    rates: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    classes: np.ndarray,
    rng: np.random.Generator,
) -> _Drawn:
    drawn = np.flatnonzero(rng.random(len(rows)) < rates[classes])
    runs = (drawn[top : top + _RUN_ROWS] for top in range(0, len(drawn), _RUN_ROWS))
    each = (
        Moments.counting(rows[own, None], weights[classes[own]] / weights.min()) for own in runs
    )
    return _Drawn(Covariance(reduce(Moments.merge, each)) if len(drawn) else None)


def _on_the_grid(
    x: np.ndarray,
    mean: np.ndarray,
    count: int,
    rows: np.ndarray,
    classes: np.ndarray,
    _: np.random.Generator,
) -> Added:
    sums = np.zeros((count, _POINTS, len(x) + 1))
    _spread(rows, classes, read_only(x), read_only(mean), np.empty(len(x)), sums)
    return Added(sums)


@per_row
def _spread(
    rows: np.ndarray,
    classes: np.ndarray,
    x: np.ndarray,
    mean: np.ndarray,
    centred: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Per class and grid point: the rows' weight there, and then its gradient in x."""
    for i in range(len(rows)):
        score = 0.0
        for f in range(len(x)):
            centred[f] = rows[i, f] - mean[f]
            score += centred[f] * x[f]
        root = np.sqrt(_UNIT**2 + score * score)
        place = _POINTS // 2 + np.copysign(np.log((root + abs(score)) / _UNIT), score) / _SPACING
        speed = 1 / (root * _SPACING)
        if not 1 <= place <= _POINTS - 2:
            place, speed = 1.0 if place < 1 else _POINTS - 2.0, 0.0
        point = int(place + 0.5)
        up, down = 0.5 + place - point, 0.5 - place + point
        below, at, above = (
            sums[classes[i], point - 1],
            sums[classes[i], point],
            sums[classes[i], point + 1],
        )
        below[0] += down * down / 2
        at[0] += 1 - (down * down + up * up) / 2
        above[0] += up * up / 2
        _add(below[1:], -down * speed, centred)
        _add(at[1:], (down - up) * speed, centred)
        _add(above[1:], up * speed, centred)


@per_row
def _add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for f in range(len(values)):
        total[f] += factor * values[f]


@cache
def _losses(loss: str) -> np.ndarray:
    """With the higher class at one grid point, and the lower at another."""
    scores = _UNIT * np.sinh(_SPACING * (np.arange(_POINTS) - _POINTS // 2))
    margins = scores[:, None] - scores
    return np.maximum(1 - margins, 0) if loss == "hinge" else np.logaddexp(0, -margins)
