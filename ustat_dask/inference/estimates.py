"""The numbers of a result, with their intervals and tests.."""

import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from .._utils.aliases import PerRow, Values
from .endpoints import Endpoints
from .intervals import Alternative, Method, Uncertain, check_method


class Interval(NamedTuple):
    """A confidence interval.

    Attributes
    ----------
    low, high : float, ndarray or DataArray
        Its ends.

    Examples
    --------
    >>> low, high = ud.ustat("gini", np.arange(100)).confidence_interval()
    >>> round(low), round(high)
    (31, 37)
    """

    low: Values
    high: Values


@dataclass(frozen=True)
class TestResult:
    """What `Result.test` or `Result.test_equal` found.

    Attributes
    ----------
    statistic : float, ndarray or DataArray
        The estimate's distance from the null value, in standard errors. The adjusted test
        transforms it for skew. For `test_equal` it is Wald's chi-square.
    pvalue : float, ndarray or DataArray
        The chance of so extreme a statistic if the null value were true.

    Examples
    --------
    >>> round(ud.ustat("gini", np.arange(100)).test(30).pvalue, 3)
    0.015
    """

    __test__ = False  # not for pytest to collect

    statistic: Values
    pvalue: Values


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates:
    """The fields of a `Result`, which describes them."""

    estimate: Values
    standard_error: Values
    monte_carlo_error: Values
    kernel: str
    design: str
    n_tuples: int
    n_total: int
    sizes: tuple[int, ...]
    seed: int
    converged: bool
    approximate: bool
    influence: PerRow | tuple[PerRow, ...] | None = None
    _freedom: Values = math.inf
    _bounds: tuple[float, float] = (-math.inf, math.inf)
    _degenerate_at_zero: bool = False
    _skew: Values | None = None
    """None in a result that release 0.1 saved."""
    _adjusted_freedom: Values = math.inf
    _trials: Values = math.nan
    _units: str = ""
    """What the error takes to be independent, if not the rows."""
    counts: Mapping[str, Values] = field(default_factory=dict)
    _doubts: Values = 0
    """For each estimate, its `Flag` flags."""
    _paired: bool = False
    """Each estimate is a difference from a baseline."""
    _covariance: np.ndarray | None = None
    """Between the values on the estimate's last axis, which it has twice."""
    _group_dim: Hashable = None
    """The dimension that `groupby` made."""
    _group_correlation: np.ndarray | str | None = None
    """Of shape (groups, groups, values); None if they are independent, or why it is unknown."""
    _curve: xr.Dataset | None = None
    """The ROC curve behind the values, if they come from one."""
    _rungs: tuple[Values, ...] = ()
    """For a quantile: the ends of its intervals, which both methods give."""
    _omitted: str = ""
    """The rows that `nan_policy` dropped, and for which columns."""
    _subtraction: str = ""
    """For a difference: what minus what."""
    _physical_units: str = ""
    _also_per_estimate: ClassVar[tuple[str, ...]] = ()
    """The fields of a subclass that have a value for each estimate."""

    def confidence_interval(
        self, confidence_level: float = 0.95, method: Method = "normal"
    ) -> Interval:
        """A two-sided interval for the population value, clipped to the kernel's range.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The share of data sets on which it should hold the population value.
        method : {"normal", "adjusted"}, default "normal"
            "normal" reaches equally far each way. "adjusted" allows for skew, for a variance that
            rests on few rows, and for an error of 0 as under perfect separation.

        Returns
        -------
        Interval
            The named tuple (low, high).

        Examples
        --------
        >>> x = np.random.default_rng(0).exponential(size=50)
        >>> result = ud.ustat("variance", x)
        >>> np.round(result.confidence_interval(), 2)
        array([0.25, 2.23])
        >>> np.round(result.confidence_interval(method="adjusted"), 2)
        array([0.22, 5.3 ])
        """
        check_level(confidence_level)
        low, high = self._applied(lambda own, _: own.interval(confidence_level), method)
        units = self._physical_units
        return Interval(named(low, "low", units), named(high, "high", units))

    def test(
        self, null: Values, alternative: Alternative = "two-sided", method: Method = "normal"
    ) -> TestResult:
        """Test that the population value is `null`.

        Parameters
        ----------
        null : float or array
            The value under the null hypothesis, such as 0 for a difference.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
            Where the population value lies otherwise.
        method : {"normal", "adjusted"}, default "normal"
            As for `confidence_interval`. The test rejects the values outside that interval.

        Returns
        -------
        TestResult
            With `statistic` and `pvalue`.

        Examples
        --------
        >>> result = ud.auc([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6])
        >>> print(f"{result.test(0.5).pvalue:.3f} {result.test(0.5, method='adjusted').pvalue:.3f}")
        0.013 0.133
        """
        if alternative not in ("two-sided", "less", "greater"):
            raise ValueError(
                f"alternative must be 'two-sided', 'less' or 'greater', not {alternative!r}"
            )
        if not np.isfinite(null).all():
            raise ValueError(f"the null value must be finite, not {null!r}")
        if self._degenerate_at_zero and np.any(np.equal(null, 0)):
            raise ValueError(
                f"{self.kernel} is degenerate when it is 0, so its error bar gives no test of 0; "
                "use ustat_dask.two_sample_test, or independence_test"
            )
        statistic, pvalue = self._applied(lambda own, at: own.test(at, alternative), method, null)
        return TestResult(named(statistic, "statistic"), named(pvalue, "pvalue"))

    def _applied(
        self,
        function: Callable[[Uncertain | Endpoints, np.ndarray], tuple[np.ndarray, np.ndarray]],
        method: Method,
        null: Values = 0.0,
    ) -> tuple[Values, Values]:
        """A function of plain arrays, with the dimensions of any DataArray."""
        check_method(method)
        if method == "normal" or self._rungs:
            known: list[Values] = [self._freedom, *self._rungs]
        elif self._skew is None:
            raise ValueError(
                "this result was saved by an earlier release, without what the adjusted interval "
                "needs; compute it again"
            )
        else:
            known = [self._adjusted_freedom, self._skew, self._trials]

        def on_arrays(*values: Values) -> tuple[np.ndarray, np.ndarray]:
            at, estimate, error, freedom, *tails = map(np.asarray, values)
            if self._rungs:
                return function(Endpoints.of(self._bounds, estimate, error, *tails), at)
            return function(Uncertain(estimate, error, freedom, self._bounds, *tails), at)

        given = null, self.estimate, self.standard_error, *known
        if not any(isinstance(own, xr.DataArray) for own in given):
            return on_arrays(*given)
        one, other = xr.apply_ufunc(
            on_arrays,
            *given,
            output_core_dims=[(), ()],
            join="inner",
            dask="allowed",
            keep_attrs=False,
        )
        dims = getattr(self.estimate, "dims", ())
        return one.transpose(*dims, ...), other.transpose(*dims, ...)


def check_level(confidence_level: float) -> None:
    if not isinstance(confidence_level, numbers.Real) or not 0 < confidence_level < 1:
        raise ValueError(f"confidence_level must lie between 0 and 1: {confidence_level!r}")


def named(values: Values, name: str, units: str = "") -> Values:
    """A float, an array, or a DataArray of this name."""
    if np.ndim(values) == 0:
        return float(values)
    if not isinstance(values, xr.DataArray):
        return values
    return values.rename(name).assign_attrs({"units": units} if units else {})
