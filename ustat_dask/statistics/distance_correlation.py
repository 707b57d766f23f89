"""Whether, and how strongly, two sets of features depend on each other in any way."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np

from .._utils.aliases import Array, Dims, Keys, Seed, Table
from .._utils.errors import BadValue, InputError, Option, Undefined
from .._utils.options import seed_of
from ..designs.exact.base import Exact, HasExact
from ..designs.exact.centred import CentredDistances
from ..designs.groups.averaging import Average
from ..designs.options import Design
from ..engine.plan import Plan
from ..inference.result import Result
from ..inference.statistic import BoundStatistic
from ..kernels.discrepancies import bandwidth_rows, median_distance
from ..kernels.geometric import Distance
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample, with_roles
from ..samples.tags import CrossedIds
from .arguments import Options
from .general import policy_of
from .one_table import Resolved, as_matrix, named_fields
from .parser import one_sample
from .plans import planned
from .public import REASONS, public

Measure = Literal["distance", "gaussian", "linear"]
_MATCHINGS = ((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2))


def of_squares(measure: Measure, unit: float, squares: np.ndarray) -> np.ndarray:
    """How far apart two rows are. Centring makes the inner product a squared distance."""
    squares *= unit**-2
    if measure == "gaussian":
        return -np.expm1(-0.5 * squares)
    return np.sqrt(squares, out=squares) if measure == "distance" else squares


class OfTwoFields(BoundStatistic):
    """Each field has its own distances, in units of their median, which keeps products in range."""

    distances: tuple[Distance, ...] = ()
    units: tuple[float, ...] = (1.0, 1.0)

    def __init__(self, name: str, measure: Measure) -> None:
        if measure not in ("distance", "gaussian", "linear"):
            raise InputError(
                Option("kernel"), f" must be 'distance', 'gaussian' or 'linear', not {measure!r}"
            )
        self.name, self.measure = name, measure

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        (sample,) = samples
        distances = (Distance().bind([replace(sample, fields=(own,))])[0] for own in sample.fields)
        row_bytes = sum(self.degrees) * sample.row_bytes
        traits = self.traits._replace(
            row_bytes=row_bytes, adapts_to_rows=self.measure == "gaussian"
        )
        bound = with_roles(sample, ("vector", "vector"))
        return self.replaced(distances=tuple(distances), traits=traits), [bound]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        distances = [own.calibrate([Rows([field])]) for own, field in zip(self.distances, rows[0])]
        points = [own.as_float(field) for own, field in zip(distances, rows[0])]
        units = tuple(median_distance(own, self.name) or 1.0 for own in points)
        if not all(1e-150 < unit < 1e150 for unit in units):
            raise BadValue(f"the distances of {self.name} have no square in float64; rescale them")
        adapts = self.traits.adapts_to_rows or any(own.traits.adapts_to_rows for own in distances)
        traits = self.traits._replace(adapts_to_rows=adapts)
        return self.replaced(distances=tuple(distances), units=units, traits=traits)

    def points(self, rows: Rows) -> list[np.ndarray]:
        return [own.as_float(field) for own, field in zip(self.distances, rows)]


class DistanceCorrelation(OfTwoFields, HasExact):
    """A ratio of three columns: the distance covariance of the fields, and of each with itself."""

    degrees = (4,)
    bounds = (-1.0, 1.0)
    column_names = ("X with Y", "X", "Y")
    traits = BoundStatistic.traits._replace(degenerate_at_zero=True)

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray]:
        numbers = bandwidth_rows(sizes[0], max(own.features for own in self.distances))
        return [numbers if self.measure == "gaussian" else np.arange(min(sizes[0], 64))]

    def exact(self) -> Exact:
        each = tuple(partial(of_squares, self.measure, unit) for unit in self.units)
        return CentredDistances(self.points, of_squares=each)

    @np.errstate(over="ignore", invalid="ignore")
    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        """Four rows pair off in three ways. A covariance is that of these ways' total distances."""
        centred = []
        for f, (kernel, unit) in enumerate(zip(self.distances, self.units)):
            own = [Picked(Rows([rows[f]]), at) for rows, at in slots]
            squares = [[kernel.squares(own[i], own[j]) for i, j in way] for way in _MATCHINGS]
            ways = of_squares(self.measure, unit, np.array(squares)).sum(axis=1)
            centred.append(ways - ways.mean(axis=0))
        x, y = centred
        columns = np.column_stack([(a * b).sum(axis=0) for a, b in ((x, y), (x, x), (y, y))]) / 4
        if not np.isfinite(columns).all():
            raise BadValue(f"{self.name} overflows float64 on these samples; rescale them")
        return columns

    def undefined(self, means: np.ndarray) -> np.ndarray:
        return np.asarray((means[..., 0, 1:] <= 0).any(axis=-1))

    def finalize(self, means: np.ndarray) -> np.ndarray:
        if self.undefined(means).any():
            name = "X" if (means[..., 1] <= 0).any() else "Y"
            raise Undefined(f"{name} is constant, or nearly so, and {self.name} is undefined")
        return np.clip(means[..., 0] / np.sqrt(means[..., 1] * means[..., 2]), -1, 1)

    def gradient(self, means: np.ndarray) -> np.ndarray:
        gradient = -self.finalize(means)[..., None] / (2 * np.where(means, means, 1))
        gradient[..., 0] = 1 / np.sqrt(means[..., 1] * means[..., 2])
        return gradient


def two_fields(X: object, Y: object, options: Options) -> tuple[Sample, Options]:
    columns, options = Resolved.of({"X": X, "Y": Y}, ("X", "Y"), options)
    fields = [named_fields(name, as_matrix(own), {})[0] for name, own in columns.items()]
    return one_sample(fields, options), options


@public(
    sample_weight=REASONS["no weighted form"],
    baseline=REASONS["no scores"],
    between=REASONS["not derived"],
)
def distance_correlation(
    X: Array,
    Y: Array,
    kernel: Measure = "distance",
    *,
    data: Table | None = None,
    design: Design | str = "auto",
    n_tuples: int | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    cluster: Array | CrossedIds | Literal[False] | None = None,
    serial: bool | Array = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """How strongly two sets of features of the same rows depend on each other, in any way.

    It is 0 on average if they are independent, and 1 if one is the other turned, shifted and
    scaled. This is the unbiased form of the squared distance correlation (R's `bcdcor`), which can
    be negative.

    Parameters
    ----------
    X, Y : array, table or path
        The same rows, each with any number of features.
    kernel : {"distance", "gaussian", "linear"}, default "distance"
        The last two give the centred kernel alignment (CKA) with that similarity. The Gaussian's
        bandwidth is the median distance.
    data, design, n_tuples, tolerance, rng
        As for `ustat`. A tuple has four rows. "auto" is exact up to about 80,000 narrow rows.
    groupby, within, average, cluster, serial, influence, nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The estimate with its errors. They give no test of 0; `independence_test` does.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> print(f"{ud.kendall_tau(x, x**2):.1f} {ud.distance_correlation(x, x**2):.1f}".lstrip("-"))
    0.0 0.2
    """
    options = Options.of(locals())
    name = "distance_correlation" if kernel == "distance" else f"{kernel} CKA"
    statistic = DistanceCorrelation(name, kernel)
    policy = policy_of(options.design or "auto", n_tuples, options.tolerance)
    sample, options = two_fields(X, Y, options)
    return planned(
        statistic, [sample], options, policy, seed_of(options.rng), options.rng is not None
    )
