"""The numbers of a result, with their intervals and tests."""

import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from .._utils.aliases import PerRow, Values
from .endpoints import AdjustedEndpoints, Endpoints
from .intervals import Adjusted, Alternative, Method, Normal, WithRatios, check_method
from .multiplicity import Adjustment, adjusted_pvalues, check_adjustment

_Rule = Normal | Adjusted | WithRatios | Endpoints | AdjustedEndpoints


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
        transforms it for skew or for a range. For `test_equal` it is Wald's chi-square.
    pvalue : float, ndarray or DataArray
        The chance of so extreme a statistic if the null value were true.
    pvalue_adjusted : float, ndarray or DataArray
        With `adjust`, the p-value that allows for all the others. Otherwise None.

    Examples
    --------
    >>> round(ud.ustat("gini", np.arange(100)).test(30).pvalue, 3)
    0.012
    """

    __test__ = False  # not for pytest to collect

    statistic: Values
    pvalue: Values
    pvalue_adjusted: Values | None = None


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
    _skew: Values = 0.0
    _inflation: Values = 1.0
    """The adjusted interval's factor on the standard error."""
    _null_error: Values = 0.0
    """The error under no association, if it is known."""
    _adjusted_freedom: Values = math.inf
    _trials: Values = math.nan
    _units: str = ""
    """What the error takes to be independent, if not the rows."""
    counts: Mapping[str, Values] = field(default_factory=dict)
    _doubts: Values = 0
    """For each estimate, its `Flag` flags."""
    _paired: bool = False
    """Each estimate is a difference from a baseline."""
    _is_ratio: Values = False
    """Where an estimate is a ratio, in place of a difference. Its interval is on the log scale."""
    _covariance: np.ndarray | None = None
    """Between the values on the estimate's last axis, which it has twice."""
    _group_dim: Hashable = None
    """The dimension that `groupby` made."""
    _group_correlation: np.ndarray | str | None = None
    """Of shape (groups, groups, values); None if they are independent, or why it is unknown."""
    _curve: xr.Dataset | None = None
    """The ROC curve behind the values, if they come from one."""
    _rungs: tuple[Values, ...] = ()
    """For a quantile: the ends of its intervals, for the levels that have their own."""
    _carried: tuple[Values, ...] = ()
    """For a monotone function of an estimate: the ends of its adjusted intervals."""
    _omitted: str = ""
    """The rows that `nan_policy` dropped, and for which columns."""
    _subtraction: str = ""
    """For a difference: what minus what."""
    _physical_units: str = ""
    _own_dims: ClassVar[tuple[str, ...]] = ()
    """Those of a subclass's values, which are no cells of a grid."""
    _also_per_estimate: ClassVar[tuple[str, ...]] = ()
    """The fields of a subclass that have a value for each estimate."""

    def confidence_interval(
        self, confidence_level: float = 0.95, method: Method = "adjusted"
    ) -> Interval:
        """A two-sided interval for the population value, clipped to the kernel's range.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The share of data sets on which it should hold the population value.
        method : {"adjusted", "normal"}, default "adjusted"
            "adjusted" allows for skew, for a range, for few or uneven rows or clusters, and for an
            error of 0 as under perfect separation. "normal" reaches equally far each way.

        Returns
        -------
        Interval
            The named tuple (low, high).

        Examples
        --------
        >>> x = np.random.default_rng(0).exponential(size=50)
        >>> result = ud.ustat("variance", x)
        >>> np.round(result.confidence_interval(), 2)
        array([0.22, 5.3 ])
        >>> np.round(result.confidence_interval(method="normal"), 2)
        array([0.25, 2.23])
        """
        check_level(confidence_level)
        low, high = self._applied(lambda own, _: own.interval(confidence_level), method)
        units = self._physical_units
        return Interval(named(low, "low", units), named(high, "high", units))

    def test(
        self,
        null: Values,
        alternative: Alternative = "two-sided",
        method: Method = "adjusted",
        *,
        adjust: Adjustment = None,
    ) -> TestResult:
        """Test that the population value is `null`.

        Parameters
        ----------
        null : float or array
            The value under the null hypothesis, such as 0 for a difference.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
            Where the population value lies otherwise.
        method : {"adjusted", "normal"}, default "adjusted"
            As for `confidence_interval`. The test rejects the values outside that interval.
        adjust : {"holm", "bonferroni", "fdr"}, optional
            How `pvalue_adjusted` allows for the tests of all models, groups and cells. "fdr" is
            Benjamini and Hochberg's rule.

        Returns
        -------
        TestResult
            With `statistic` and `pvalue`, and with `adjust` also `pvalue_adjusted`.

        Examples
        --------
        >>> result = ud.auc([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6])
        >>> print(f"{result.test(0.5).pvalue:.3f} {result.test(0.5, method='normal').pvalue:.3f}")
        0.307 0.013
        """
        if alternative not in ("two-sided", "less", "greater"):
            raise ValueError(
                f"alternative must be 'two-sided', 'less' or 'greater', not {alternative!r}"
            )
        check_adjustment(adjust)
        if not np.isfinite(null).all():
            raise ValueError(f"the null value must be finite, not {null!r}")
        if self._degenerate_at_zero and np.any(np.equal(null, 0)):
            raise ValueError(
                f"{self.kernel} is degenerate when it is 0, so its error bar gives no test of 0; "
                "use ustat_dask.two_sample_test, or independence_test"
            )
        statistic, pvalue = self._applied(lambda own, at: own.test(at, alternative), method, null)
        found = named(statistic, "statistic"), named(pvalue, "pvalue")
        if adjust is None:
            return TestResult(*found)
        adjusted = xr.apply_ufunc(adjusted_pvalues, pvalue, kwargs={"adjust": adjust})
        return TestResult(*found, named(adjusted, "pvalue_adjusted"))

    def _applied(
        self,
        function: Callable[[_Rule, np.ndarray], tuple[np.ndarray, np.ndarray]],
        method: Method,
        null: Values = 0.0,
    ) -> tuple[Values, Values]:
        """A function of plain arrays, with the dimensions of any DataArray."""
        check_method(method)
        adjusts = method == "adjusted"
        ends = self._rungs or (self._carried if adjusts else ())
        tails = self._adjusted_freedom, self._inflation, self._skew, self._trials, self._null_error

        def on_arrays(*values: Values) -> tuple[np.ndarray, np.ndarray]:
            at, estimate, is_ratio, error, freedom, *rest = map(np.asarray, values)
            fewer, inflation, skew, trials, null_error, *own_ends = rest
            rule: _Rule = Normal(estimate, error, freedom, self._bounds)
            fewer = np.fmin(freedom, fewer)
            if ends:
                rule = Endpoints.of(self._bounds, estimate, error, *own_ends)
                if adjusts and self._rungs:
                    rule = AdjustedEndpoints(rule, freedom, fewer, inflation)
            elif adjusts:
                error = error * inflation
                rule = Adjusted(estimate, error, fewer, self._bounds, skew, trials, null_error)
            if isinstance(rule, Normal | Adjusted) and is_ratio.any():
                rule = WithRatios(rule, is_ratio)
            return function(rule, at)

        numbers = self.estimate, self._is_ratio, self.standard_error, self._freedom
        given = null, *numbers, *tails, *ends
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
