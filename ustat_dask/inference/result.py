"""The answer to a run."""

import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import xarray as xr

from .._utils.aliases import Json, PerRow, Values
from .._utils.messages import counted
from .._utils.views import Lines, as_html, numbers_as_text
from .intervals import Alternative, Method, Uncertain, check_method

_VISIBLE_SHIFT = 0.05
"""Views add the adjusted interval if an end moves by this share of the normal one's width."""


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
    """What `Result.test` found.

    Attributes
    ----------
    statistic : float, ndarray or DataArray
        The estimate's distance from the null value, in standard errors. The adjusted test
        transforms it for skew.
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
class Result:
    """An estimate with its errors.

    They are floats, arrays of shape (q,) for a kernel with q values, or DataArrays with
    `preserve_dims`. The counts of a grid are those of the cell with the most tuples.

    Attributes
    ----------
    estimate : float, ndarray or DataArray
        Never clipped. It is unbiased, except that weighted statistics, tau-b and the concordance
        are ratios of unbiased estimates.
    standard_error : float, ndarray or DataArray
        About the population value, from the data and the draw of tuples together.
    monte_carlo_error : float, ndarray or DataArray
        About the mean over all tuples. It is 0 when every tuple was used.
    kernel, design : str
        Their names. `design` is what "auto" chose.
    n_tuples, n_total : int
        The tuples behind the estimate, and all the tuples that the samples have.
    sizes : tuple of int
        The rows of each sample or class.
    seed : int
        Pass it as `rng` to replay the run.
    converged : bool
        False if the run stopped short of the Monte Carlo error that it aimed at.
    approximate : bool
        True if the kernel looks degenerate, so that the errors are only a guide.
    influence : array, tuple of arrays or None
        With `influence=True`, about what the estimate would lose without each row, in the rows'
        stored order. It is NaN for a dropped row, and lazy for lazy input. Separate samples have
        one array each.
    counts : mapping
        What the statistic counts, by name: "n" rows, then such as classes, events, clusters and
        groups used. With `groupby` or `preserve_dims` they are DataArrays.

    Examples
    --------
    >>> result = ud.auc([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6])
    >>> print(f"{result:.3f} +- {result.standard_error:.3f}")
    0.889 +- 0.157
    """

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
    """For each estimate, its `Doubt` flags."""
    _paired: bool = False
    """Each estimate is a difference from a baseline."""
    _covariance: np.ndarray | None = None
    """Between the values on the estimate's last axis, which it has twice."""
    _group_dim: Hashable = None
    """The dimension that `groupby` made."""
    _group_correlation: np.ndarray | str | None = None
    """Of shape (groups, groups, values); None if they are independent, or why it is unknown."""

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
        if not isinstance(confidence_level, numbers.Real) or not 0 < confidence_level < 1:
            raise ValueError(f"confidence_level must lie between 0 and 1: {confidence_level!r}")
        low, high = self._applied(lambda own, _: own.interval(confidence_level), method)
        return Interval(_named(low, "low"), _named(high, "high"))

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
                f"{self.kernel} is degenerate when the distributions are equal, so its error bar "
                "gives no test of 0; use ustat_dask.two_sample_test"
            )
        statistic, pvalue = self._applied(lambda own, at: own.test(at, alternative), method, null)
        return TestResult(_named(statistic, "statistic"), _named(pvalue, "pvalue"))

    def _applied(
        self,
        function: Callable[[Uncertain, np.ndarray], tuple[np.ndarray, np.ndarray]],
        method: Method,
        null: Values = 0.0,
    ) -> tuple[Values, Values]:
        """A function of plain arrays, with the dimensions of any DataArray."""
        check_method(method)
        if method == "normal":
            known: list[Values] = [self._freedom]
        elif self._skew is None:
            raise ValueError(
                "this result was saved by an earlier release, without what the adjusted interval "
                "needs; compute it again"
            )
        else:
            known = [self._adjusted_freedom, self._skew, self._trials]

        def on_arrays(*values: Values) -> tuple[np.ndarray, np.ndarray]:
            at, estimate, error, freedom, *tails = map(np.asarray, values)
            return function(Uncertain(estimate, error, freedom, self._bounds, *tails), at)

        given = null, self.estimate, self.standard_error, *known
        if not any(isinstance(own, xr.DataArray) for own in given):
            return on_arrays(*given)
        one, other = xr.apply_ufunc(
            on_arrays, *given, output_core_dims=[(), ()], join="inner", dask="allowed"
        )
        dims = getattr(self.estimate, "dims", ())
        return one.transpose(*dims, ...), other.transpose(*dims, ...)

    def to_dict(self, method: Method = "normal") -> dict[str, Json]:
        """Plain values for JSON, with None for NaN.

        Parameters
        ----------
        method : {"normal", "adjusted"}, default "normal"
            Of its 95% `confidence_interval`.

        Returns
        -------
        dict
            The attributes but `influence`. With `cluster` or `serial`, "error_from" tells which.

        Examples
        --------
        >>> ud.ustat("gini", [1, 2, 4, 7]).to_dict()["n_tuples"]
        6
        """
        return {
            "kernel": self.kernel,
            "estimate": _json(self.estimate),
            "standard_error": _json(self.standard_error),
            "monte_carlo_error": _json(self.monte_carlo_error),
            "confidence_interval": [_json(end) for end in self.confidence_interval(0.95, method)],
            "design": self.design,
            "n_tuples": self.n_tuples,
            "n_total": self.n_total,
            "sizes": list(self.sizes),
            "seed": self.seed,
            "converged": self.converged,
            "approximate": self.approximate,
            **({"error_from": self._units} if self._units else {}),
            **_axes(self.estimate),
        }

    def __float__(self) -> float:
        if np.size(self.estimate) != 1:
            raise TypeError(f"this result holds {np.size(self.estimate)} statistics; use .estimate")
        return float(np.ravel(self.estimate)[0])

    def __format__(self, spec: str) -> str:
        """With a format, such as ".3f", the estimate alone."""
        if not spec:
            return repr(self)
        if np.size(self.estimate) == 1:
            return format(float(self), spec)
        return f"[{', '.join(format(value, spec) for value in np.ravel(self.estimate))}]"

    def __rmul__(self, sign: int) -> float:
        """A scikit-learn scorer multiplies by 1 or -1, and gets the estimate."""
        return sign * float(self) if isinstance(sign, int) and abs(sign) == 1 else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.kernel, self.design, self.sizes, self.seed))

    def __repr__(self) -> str:
        return as_printed(self._lines())

    def _repr_html_(self) -> str:
        (kernel, estimate), *rest = self._lines()
        return as_html(kernel, [("estimate", estimate), *rest])

    def _lines(self, adjusted: bool = False) -> Lines:
        digits = _digits(self.estimate, self.standard_error)
        tuples = counted(self.n_tuples, "tuple")
        if self.n_tuples != self.n_total:
            tuples = f"{tuples.rpartition(' ')[0]} of {counted(self.n_total, 'tuple')}"
        lines = [
            (self.kernel, self._marked_estimate(digits)),
            *self._error_lines(digits, adjusted),
            ("design", f"{self.design}, {tuples}"),
            ("rows", " + ".join(f"{n:,}" for n in self.sizes)),
            ("seed", str(self.seed)),
        ]
        if isinstance(self.estimate, xr.DataArray):
            sizes = self.estimate.sizes.items()
            lines.append(("cells", " x ".join(f"{n:,} {dim}" for dim, n in sizes)))
        return lines

    def _marked_estimate(self, digits: int) -> str:
        text = numbers_as_text(self.estimate, digits)
        if self.approximate:
            text += "  (approximate)"
        return text if self.converged else f"{text}  (not converged)"

    def _error_lines(self, digits: int, adjusted: bool) -> Lines:
        def text(interval: Interval) -> str:
            return " to ".join(numbers_as_text(end, digits) for end in interval)

        lines = [("95% interval", text(self.confidence_interval()))]
        if adjusted or self._normal_misleads():
            lines.append(("95% adjusted", text(self.confidence_interval(method="adjusted"))))
        error = numbers_as_text(self.standard_error, 3)
        return [
            *lines,
            ("standard error", f"{error}, from {self._units}" if self._units else error),
            ("Monte Carlo error", numbers_as_text(self.monte_carlo_error, 3)),
        ]

    def _normal_misleads(self) -> bool:
        if self._skew is None:
            return False
        normal = np.array(self.confidence_interval())
        adjusted = np.array(self.confidence_interval(method="adjusted"))
        return bool((np.abs(adjusted - normal) > _VISIBLE_SHIFT * (normal[1] - normal[0])).any())


def as_printed(lines: Lines) -> str:
    """The names have one width, so that results printed one below another line up."""
    return "\n".join(f"{name:<18} {text}" for name, text in lines)


def _named(values: Values, name: str) -> Values:
    """A float, an array, or a DataArray of this name."""
    if np.ndim(values) == 0:
        return float(values)
    return values.rename(name) if isinstance(values, xr.DataArray) else values


def _axes(values: Values) -> dict[str, Json]:
    if not isinstance(values, xr.DataArray):
        return {}
    coords = {str(dim): values[dim].values for dim in values.dims}
    texts = {
        dim: v.tolist() if v.dtype.kind in "biuf" else v.astype(str).tolist()
        for dim, v in coords.items()
    }
    return {"coords": texts}


def _json(values: Values) -> Json:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _digits(estimate: Values, error: Values) -> int:
    """Enough significant digits to show the error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = np.atleast_1d(np.log10(np.abs(np.divide(np.ravel(estimate), np.ravel(error))))) + 3
    return int(np.clip(needed[np.isfinite(needed)].max(initial=6), 6, 16))
