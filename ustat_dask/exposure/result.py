"""A Result that knows which sample its error comes from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._utils.messages import counted
from .._utils.views import Lines, as_html, as_text
from ..inference.result import Interval, Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExposureResult(Result):
    """`sizes` are those of the survey, then of each food's measurements, substance by substance."""

    _pairs: tuple[tuple[Any, Any], ...]
    _variances: np.ndarray
    """Per statistic, from the survey, each pair and the draw. They sum to the whole."""
    _points: tuple[str, np.ndarray] | None = None
    """What tells several statistics apart."""
    _trials: Any = np.nan
    """For a share too rare for a normal interval, the independent trials that it is worth."""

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
            errors = {
                "standard_error": np.sqrt(variances),
                "share": variances / (np.nansum(variances) or np.nan),
            }
            table = pd.DataFrame(point | sources | errors)
            tables.append(table.sort_values("share", ascending=False, kind="stable"))
        return pd.concat(tables, ignore_index=True)

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """For a rare event it is Clopper and Pearson's, on the trials that the data are worth."""
        normal = super().confidence_interval(confidence_level)
        rare = ~np.isnan(self._trials)
        if not rare.any():
            return normal
        tail, trials = (1 - confidence_level) / 2, np.where(rare, self._trials, 1)
        hits, misses = self.estimate * trials, (1 - self.estimate) * trials
        low = np.where(hits > 0, stats.beta.ppf(tail, hits, misses + 1), 0).round(300)
        high = np.where(misses > 0, stats.beta.isf(tail, hits + 1, misses), 1)
        ends = np.where(rare, low, normal.low), np.where(rare, high, normal.high)
        return Interval(*(end if end.ndim else float(end) for end in ends))

    def _lines(self) -> Lines:
        def text(values: Any, digits: int = 6) -> str:
            texts = [f"{value:.{digits}g}" for value in np.ravel(values)]
            shown = texts if len(texts) <= 8 else [*texts[:6], "...", texts[-1]]
            return f"[{', '.join(shown)}]" if np.ndim(values) else texts[0]

        marks = ["approximate"] * self.approximate + ["not converged"] * (not self.converged)
        lines = [("estimate", text(self.estimate) + "".join(f"  ({mark})" for mark in marks))]
        if self._points is not None:
            lines.insert(0, (self._points[0], text(self._points[1])))
        low, high = self.confidence_interval()
        lines += [
            ("95% interval", f"{text(low)} to {text(high)}"),
            ("standard error", text(self.standard_error, 3)),
            ("Monte Carlo error", text(self.monte_carlo_error, 3)),
        ]
        if self._points is None and self.standard_error > 0:
            leading = [
                (f"{r.substance} in {r.food}" if r.source == "measurements" else r.source)
                + f" {r.share:.0%}"
                for r in self.breakdown.head(3).itertuples()
                if r.share >= 0.005
            ]
            lines.append(("variance from", ", ".join(leading)))
        drawn = "" if self.design == "complete" else f"{self.n_tuples:,} of "
        lines += [
            ("design", f"{self.design}, {drawn}{counted(self.n_total, 'tuple')}"),
            ("rows", f"{counted(self.sizes[0], 'consumer')}, {sum(self.sizes[1:]):,} measured"),
        ]
        return lines + [("seed", str(self.seed))] * bool(drawn)

    def __repr__(self) -> str:
        return f"{self.kernel}\n{as_text(self._lines())}"

    def _repr_html_(self) -> str:
        return as_html(self.kernel, self._lines())
