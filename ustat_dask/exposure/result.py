"""A Result that knows which sample its error comes from."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from .._utils.aliases import Values
from .._utils.messages import counted
from .._utils.views import Lines, Table, as_html, as_text, numbers_as_text
from ..inference import printing
from ..inference.intervals import Method
from ..inference.printing import error_lines, marked_estimate
from ..inference.result import Interval, Result
from .contamination import Pair

_DIGITS = 6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExposureResult(Result):
    """A `Result` that also tells which sample its error comes from.

    Attributes
    ----------
    breakdown : DataFrame
        A row for the survey, for each food's measurements of each substance, and for the Monte
        Carlo draw, with its `standard_error` and its `share` of the variance. The largest is first.
    sizes : tuple of int
        Of the survey, then of each food's measurements, substance by substance.
    unit : str or None
        That of the exposures and limits, if the table of measurements has one.

    Examples
    --------
    >>> import pandas as pd
    >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
    >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
    >>> model.mean().breakdown.set_index("source").share.round(1).to_dict()
    {'measurements': 0.6, 'survey': 0.4, 'Monte Carlo': 0.0}
    """

    unit: str | None
    _links: np.ndarray
    """By measurement and cluster. The sums of their products are covariances between groups."""
    _pairs: tuple[Pair, ...]
    _variances: np.ndarray
    """Per statistic, from the survey, each pair and the draw. They sum to the whole."""
    _points: tuple[str, np.ndarray] | None = None
    """What tells several statistics apart."""
    _binomial_trials: Values = np.nan
    """For a share too rare for a normal interval, the independent trials that it is worth."""
    _also_per_estimate = ("_binomial_trials",)

    @property
    def breakdown(self) -> pd.DataFrame:
        """Each source's standard error and share of the variance, the largest first."""
        substances, foods = zip(*self._pairs)
        sources = {
            "source": ["survey", *["measurements"] * len(foods), "Monte Carlo"],
            "substance": pd.Series([None, *substances, None], dtype=object),
            "food": pd.Series([None, *foods, None], dtype=object),
            "size": [*self.sizes, self.n_tuples],
        }
        tables = []
        for at, variances in enumerate(self._variances.T):
            point = {} if self._points is None else {self._points[0]: self._points[1][at]}
            point = {"share_of": point["food"]} if "food" in point else point
            errors = {
                "standard_error": np.sqrt(variances),
                "share": variances / (np.nansum(variances) or np.nan),
            }
            table = pd.DataFrame(point | sources | errors)
            tables.append(table.sort_values("share", ascending=False, kind="stable"))
        return pd.concat(tables, ignore_index=True)

    def confidence_interval(
        self, confidence_level: float = 0.95, method: Method = "adjusted"
    ) -> Interval:
        """A two-sided interval for the population value.

        For a rare event it is Clopper and Pearson's, on the independent trials that the data are
        worth, whatever the `method`.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The share of data sets on which it should hold the population value.
        method : {"adjusted", "normal"}, default "adjusted"
            "normal" reaches equally far each way. "adjusted" allows for skew, and for a variance
            that rests on few consumers or measurements.

        Returns
        -------
        Interval
            The named tuple (low, high).

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> np.round(model.mean().confidence_interval())
        array([ 87., 112.])
        """
        normal = super().confidence_interval(confidence_level, method)
        rare = ~np.isnan(self._binomial_trials)
        if not rare.any():
            return normal
        tail, trials = (1 - confidence_level) / 2, np.where(rare, self._binomial_trials, 1)
        hits, misses = self.estimate * trials, (1 - self.estimate) * trials
        low = np.where(hits > 0, stats.beta.ppf(tail, hits, misses + 1), 0).round(300)
        high = np.where(misses > 0, stats.beta.isf(tail, hits + 1, misses), 1)
        ends = np.where(rare, low, normal.low), np.where(rare, high, normal.high)
        if isinstance(normal.low, xr.DataArray):
            return Interval(
                *(normal.low.copy(data=end).rename(name) for name, end in zip(normal._fields, ends))
            )
        return Interval(*(end if end.ndim else float(end) for end in ends))

    @property
    def _entries(self) -> dict[str, str]:
        return {} if self.unit is None else {"unit": self.unit}

    @property
    def _unit_lines(self) -> Lines:
        return [] if self.unit is None else [("exposures in", self.unit)]

    def _lines(self, method: Method = "adjusted") -> Lines:
        lines = [
            ("estimate", marked_estimate(self)),
            *error_lines(self, method),
        ]
        if self._points is not None:
            lines.insert(0, (self._points[0], numbers_as_text(self._points[1], _DIGITS)))
        if self._points is None and self.standard_error > 0:
            leading = [
                (f"{r.substance} in {r.food}" if r.source == "measurements" else r.source)
                + f" {r.share:.0%}"
                for r in self.breakdown.head(3).itertuples()
                if r.share >= 0.005
            ]
            lines.append(("variance from", ", ".join(leading)))
        lines += self._unit_lines
        drawn = "" if self.design == "complete" else f"{self.n_tuples:,} of "
        lines += [
            ("design", f"{self.design}, {drawn}{counted(self.n_total, 'tuple')}"),
            ("rows", f"{counted(self.sizes[0], 'consumer')}, {sum(self.sizes[1:]):,} measured"),
        ]
        return [*lines, ("seed", str(self.seed))] if drawn else lines

    def __repr__(self) -> str:
        return f"{self.kernel}\n{as_text(self._lines())}"

    def _repr_html_(self) -> str:
        return as_html(self.kernel, self._lines())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExposureTable(ExposureResult):
    """An `ExposureResult` by group or by food. Its numbers are DataArrays."""

    _parts: tuple[ExposureResult, ...]
    """One for each group."""

    @property
    def breakdown(self) -> pd.DataFrame:
        """Each source's standard error and share of the variance, group by group."""
        tables = [own.breakdown for own in self._parts]
        if self._group_dim is None:
            return tables[0]
        groups = (
            cast(xr.DataArray, self.estimate)
            .get_index(self._group_dim)
            .repeat(list(map(len, tables)))
        )
        return pd.concat(tables).set_index(groups)

    def _shown(self) -> Table:
        table = printing.table_of(self, "adjusted")
        below = [line for line in table.below if line[0] != "cells"]
        return table._replace(below=[*self._unit_lines, *below])

    def __repr__(self) -> str:
        return self._shown().as_text()

    def _repr_html_(self) -> str:
        return self._shown().as_html()
