"""`trend`."""

from dataclasses import dataclass, fields, replace

import numpy as np
import xarray as xr

from ..._utils.aliases import Array, Dims, Keys, Table, Values
from ..._utils.errors import InputError, Option
from ..._utils.messages import listed
from ..._utils.views import Lines
from ...designs.options import Complete
from ...designs.policy import Policy
from ...engine.plan import Plan
from ...inference.intervals import Method
from ...inference.multiplicity import adjusted_pvalues
from ...inference.result import Result
from ...samples.tags import CrossedIds
from ...samples.values import plain, scale_of
from ..arguments import Options
from ..keys import named_keys
from ..one_table import Resolved
from ..parser import field_name, one_sample
from ..plans import planned
from ..public import REASONS, public
from .scheme import Trend

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_YEARS = {"month": 1 / 12, "year": 1, "decade": 10, "century": 100}
_DAYS_A_YEAR = {"noleap": 365, "all_leap": 366, "360_day": 360, "julian": 365.25}
_GREGORIAN_DAYS = 365.2425


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrendResult(Result):
    """A `Result` whose estimate is Sen's slope. Its frame and Dataset hold these too.

    Attributes
    ----------
    intercept : float or DataArray
        The line's value where x is 0, or on 1 January 1970: median(y) - slope median(x).
    tau : float or DataArray
        Kendall's tau-b of x and y, from the pairs within seasons.
    statistic, pvalue : float or DataArray
        Mann and Kendall's z, and its two-sided p-value. A frame calls the first "z".

    Examples
    --------
    >>> found = ud.trend([3, 5, 7, 30, 11], [0, 1, 2, 3, 4])
    >>> found.intercept, found.tau
    (3.0, 0.8)
    """

    @property
    def intercept(self) -> Values:
        return self.counts["intercept"]

    @property
    def tau(self) -> Values:
        return self.counts["tau"]

    @property
    def statistic(self) -> Values:
        return self.counts["z"]

    @property
    def pvalue(self) -> Values:
        return self.counts["pvalue"]

    def _lines(self, method: Method = "adjusted") -> Lines:
        *first, design, rows = super()._lines(method)
        score = f"z = {self.statistic:.3f}"
        if np.isfinite(self._freedom):
            score = f"t = {self.statistic:.3f} with {self._freedom:.0f} degrees of freedom"
        test = f"{self.pvalue:.4g} (Mann-Kendall, {score})"
        origin = "" if self.kernel == Trend.name else ", at the time 0 or on 1 January 1970"
        own = [
            ("p-value", test),
            ("intercept", f"{self.intercept:.6g}{origin}"),
            ("tau", f"{self.tau:.4f}"),
        ]
        return [*first, *own, design, rows]


def as_trend(result: Result) -> TrendResult:
    counts, pvalue = dict(result.counts), result.counts["pvalue"]
    if isinstance(pvalue, xr.DataArray):
        adjusted = adjusted_pvalues(pvalue.values, "fdr")
        counts["pvalue_fdr"] = pvalue.copy(data=adjusted).rename("pvalue_fdr")
    whole = TrendResult(**{own.name: getattr(result, own.name) for own in fields(Result)})
    return replace(whole, counts=counts)


def _unit(per: str | None, scale: object, name: str) -> np.timedelta64 | None:
    if scale == "numbers" and per is None:
        return None
    if scale == "numbers":
        raise InputError(
            Option("per"),
            f" applies to dates, but {name} holds none. For years, leave it out; for codes such as "
            "195001, use pandas.to_datetime(x, format='%Y%m')",
        )
    if not isinstance(scale, str):
        raise TypeError(f"{name} holds categories, which have no distances; pass numbers or dates")
    if not isinstance(per, str) or per not in _SECONDS | _YEARS:
        raise InputError(
            f"{name} holds times, so ", Option("per"), " must name the unit of the slope: ",
            listed([*_SECONDS, *_YEARS], 10), "" if per is None else f"; not {per!r}",
        )  # fmt: skip
    days = _DAYS_A_YEAR.get(scale.rpartition(" ")[2], _GREGORIAN_DAYS)
    return np.timedelta64(_SECONDS.get(per) or round(_YEARS[per] * days * 86_400), "s")


def _as_durations(x: object) -> tuple[object, str | None]:
    """A coordinate of cftime's dates is converted once, and not again for every cell."""
    if not isinstance(x, xr.DataArray) or x.ndim != 1 or x.chunks or not len(x):
        return x, None
    if (scale := scale_of(x.values[0])) is None:
        return x, None
    since, missing = plain(x.values, "order", "x")
    return (xr.DataArray(since, x.coords, x.dims, x.name), scale) if missing is None else (x, None)


@public(
    sample_weight=REASONS["no weighted form"],
    baseline=REASONS["no scores"],
    between=REASONS["not derived"],
    influence=REASONS["no influence"],
)
def trend(
    y: Array,
    x: Array,
    per: str | None = None,
    *,
    data: Table | None = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    cluster: Array | CrossedIds | None = None,
    serial: bool | None = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[TrendResult]:
    """Sen's slope of y on x, with its interval and the Mann-Kendall test.

    The slope is the median of the slopes between all two rows, so outliers hardly move it.

    Parameters
    ----------
    y : array
        The values.
    x : array
        Their times: numbers, durations, or dates of any calendar. They may be uneven or repeated.
    per : {"second", "minute", "hour", "day", "week", "month", "year", "decade", "century"}
        The unit of the slope. It is needed if x holds dates or durations.
    data, groupby, nan_policy, dim, preserve_dims, progress
        As for `ustat`.
    within : array, or several, optional
        The season of each row, such as its month. Only pairs of one season count.
    cluster
        As for `ustat`. The interval and the test then take their variance from the residuals.
    serial : bool, optional
        By default, a series whose residuals look autocorrelated gets the wider of two results: the
        textbook one, and that for rows in time order. False always gives the first, and True the
        second. The order is that of x, however the rows are stored.

    Returns
    -------
    TrendResult
        A `Result` with `intercept`, `tau`, `statistic` and `pvalue`. For several series its frame
        also has `pvalue_fdr`, which holds the false discovery rate among them.

    Examples
    --------
    >>> ud.trend([3, 5, 7, 30, 11], [0, 1, 2, 3, 4]).estimate
    2.0
    """
    options = Options.of(locals() | {"within": None, "serial": False if serial is None else serial})
    if options.times is not None:
        raise InputError(Option("serial"), " takes no times here: those of a trend are its x")
    given = {"y": y, "x": x} | ({} if within is None else {"seasons": within})
    columns, options = Resolved.of(given, ["y"], options)
    keys, (columns["x"], scale) = columns.pop("seasons", None), _as_durations(columns["x"])
    named = [*columns.items(), *(("within", key) for key in named_keys("within", keys).values())]
    sample = one_sample([(field_name(name, own), own) for name, own in named], options)
    times, statistic = sample.fields[1], Trend()
    statistic.unit = _unit(per, scale or times.ranked.scale, times.name)
    statistic.per, statistic.checks_residuals = per, serial is None
    statistic.name += f" per {per}" if per else ""
    return planned(statistic, [sample], options, Policy(Complete(), None, None))._then(as_trend)
