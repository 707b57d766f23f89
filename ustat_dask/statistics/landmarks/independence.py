"""Whether two sets of features of the same rows are independent."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._utils.aliases import Array, Dims, Keys, Seed, Table
from ..._utils.errors import Undefined, present
from ..._utils.sums import either
from ..._utils.views import Lines
from ...designs.runner import Runner, Waves
from ...designs.scheme import Problem
from ...engine.plan import Plan
from ...inference.result import Result
from ...inference.tag_sums import TagSums
from ...samples.rows import Rows, take
from ...tuples.tiles import square_tile
from ..arguments import Options
from ..distance_correlation import Measure, OfTwoFields, of_squares, two_fields
from ..hypotheses import REFUSES, Decided, Deciding, Tested, plan_of_test
from ..public import public
from . import null
from .features import FeatureMap, landmarks_for

_PILOT_ROWS, _RUN_ROWS = 2048, 2**13
_RANK, _RANK_WITH_TAGS = 64, 12
"""Of each side's features. Every cluster has a sum for each pair of them."""
_RESAMPLES = 999


@dataclass(frozen=True, kw_only=True)
class IndependenceResult(Tested):
    """What `independence_test` found.

    Attributes
    ----------
    statistic : float or DataArray
        About the distance correlation, as far as the landmarks show it.
    pvalue : float or DataArray
        Small values speak against independence.
    seed : int
        Pass it as `rng` to replay the test.
    n : int
        The rows used.
    omitted : str
        The rows that `nan_policy` dropped, and for which columns.

    Examples
    --------
    >>> ud.independence_test(np.arange(50), np.arange(50) % 7, rng=0).n
    50
    """

    n: int
    _title = "Test of independence"

    def _facts(self) -> Lines:
        return [("rows", f"{self.n:,}")]


class Independence(OfTwoFields):
    degrees = (4,)

    @property
    def width(self) -> int:
        """The width of the sums by tag."""
        return (_RANK_WITH_TAGS + 1) ** 2


class Products(NamedTuple):
    sums: np.ndarray
    """Of the products of (1, the features of X, 1, those of Y)."""
    by_tag: TagSums | None
    """Of the products of (1, those of X) with (1, those of Y)."""

    def merge(self, other: "Products") -> "Products":
        return Products(self.sums + other.sums, either(self.by_tag, other.by_tag))


class FeatureMaps(NamedTuple):
    statistic: OfTwoFields
    maps: list[FeatureMap]
    everyone: list[np.ndarray] | None
    """The features of all rows, if they are few enough to be permuted."""


def _similarity(measure: Measure, unit: float, rows: Rows, landmarks: Rows) -> np.ndarray:
    return -of_squares(measure, unit, square_tile(rows[0], landmarks[0]))


class IndependenceScans(Deciding):
    """The statistic is the sum of squares of the covariances of X's features with Y's."""

    name = "landmarks"
    statistic: Independence

    def __init__(self, problem: Problem) -> None:
        self.problem, (n,) = problem, problem.sizes
        self.n_tuples = n

    def run(self, on: Runner) -> Waves:
        n = self.n_tuples
        numbers = self.problem.rng(0).choice(n, min(n, _PILOT_ROWS), False, shuffle=False)
        known = on.broadcast(self.map_features, on.take([np.sort(numbers)]))
        yield [on.task(self.decide, known, on.merge(on.scan(self.add_products, known)))]

    @property
    def nanoseconds(self) -> float:
        return 5000.0 * self.n_tuples

    @property
    def task_bytes(self) -> int:
        return 2**26

    def map_features(self, pilot: list[Rows]) -> FeatureMaps:
        (rows,) = pilot
        tags = rows.tags
        statistic, rng, maps = self.statistic.calibrate([rows]), self.problem.rng(1), []
        for name, points, unit in zip("XY", statistic.points(rows), statistic.units):
            # Each side has landmarks of its own, so that its features know nothing of the pairing.
            distinct = np.unique(points, axis=0)
            if len(distinct) < 2:
                raise Undefined(f"{name} is constant, or nearly so, and the test is undefined")
            count = landmarks_for(points.shape[1])
            chosen = distinct if len(distinct) <= count else rng.permutation(points)[:count]
            whole = FeatureMap.of(partial(_similarity, statistic.measure, unit), Rows([chosen]))
            maps.append(whole.leading(Rows([points]), _RANK if tags is None else _RANK_WITH_TAGS))
        everyone = None
        if tags is None and len(rows[0]) == self.problem.sizes[0]:
            everyone = [own(Rows([points])) for own, points in zip(maps, statistic.points(rows))]
        return FeatureMaps(statistic, maps, everyone)

    def add_products(self, known: FeatureMaps, k: int, block: int, rows: Rows) -> Products:
        total = None
        for top in range(0, len(rows[0]), _RUN_ROWS):
            run = take(rows, slice(top, top + _RUN_ROWS))
            tags = run.tags
            each = zip(known.maps, known.statistic.points(run))
            x, y = (np.column_stack([np.ones(len(own)), to(Rows([own]))]) for to, own in each)
            both, by_tag = np.hstack([x, y]), None
            if tags is not None:
                by_tag = self.problem.dependence.sums(0, tags, x[:, :, None] * y[:, None])
            total = either(total, Products(both.T @ both, by_tag))
        return present(total)

    def decide(self, known: FeatureMaps, products: Products) -> Decided:
        (n,), cut = self.problem.sizes, 1 + known.maps[0].matrix.shape[1]
        means = products.sums[0] / n
        covariance = products.sums / n - np.outer(means, means)
        x, y = slice(1, cut), slice(cut + 1, None)
        statistic = float((covariance[x, y] ** 2).sum())
        weights = np.outer(*(np.linalg.eigvalsh(covariance[own, own]) for own in (x, y))).ravel()
        effect = (statistic - weights.sum() / (n - 1)) / max(np.sqrt(weights @ weights), 1e-300)
        if products.by_tag is not None:
            left, right = (
                np.column_stack([-own, np.eye(len(own))]) for own in (means[x], means[y])
            )
            sums = (left @ products.by_tag.sums @ right.T / n).reshape(
                len(products.by_tag.tags), -1
            )
            return Decided(
                effect, self._of_dependent_rows(statistic, products.by_tag._replace(sums=sums))
            )
        pvalue = null.tail(statistic, weights / (n - 1))
        if known.everyone is not None:
            one, other = (own - own.mean(axis=0) for own in known.everyone)
            rng = self.problem.rng(2)
            resampled = [
                ((one.T @ other[rng.permutation(n)] / n) ** 2).sum() for _ in range(_RESAMPLES)
            ]
            pvalue = null.among_resamples(statistic, np.array(resampled), pvalue)
        return Decided(effect, pvalue)

    def _of_dependent_rows(self, statistic: float, sums: TagSums) -> float:
        dependence = self.problem.dependence
        if dependence.in_time:
            centred = sums.sums - np.outer(sums.masses / sums.masses.sum(), sums.sums.sum(axis=0))
            sums = sums._replace(sums=centred)
        return null.of_dependent_rows(statistic, {0: sums}, dependence)


def _as_result(found: Result) -> IndependenceResult:
    return IndependenceResult(
        statistic=found.estimate,
        pvalue=found.counts["pvalue"],
        seed=found.seed,
        n=sum(found.sizes),
        omitted=found._omitted,
    )


@public(**REFUSES)
def independence_test(
    X: Array,
    Y: Array,
    kernel: Measure = "distance",
    *,
    data: Table | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    cluster: Array | None = None,
    serial: bool | Array = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[IndependenceResult]:
    """Test that two sets of features of the same rows are independent. It takes about two scans.

    Parameters
    ----------
    X, Y, kernel
        As for `distance_correlation`.
    data, rng, groupby, cluster, serial, nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    IndependenceResult
        With `statistic` and `pvalue`.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=500)
    >>> ud.independence_test(x, x**2, rng=0).pvalue < 1e-10
    True
    """
    options, statistic = Options.of(locals()), Independence("independence_test", kernel)
    sample, options = two_fields(X, Y, options)
    return plan_of_test(statistic, [sample], options, IndependenceScans)._then(_as_result)
