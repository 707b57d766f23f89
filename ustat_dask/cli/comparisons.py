"""`--pairwise`: every two models or groups, and the test that all are equal."""

from typing import NamedTuple

import pandas as pd
import xarray as xr

from .._utils.aliases import Json
from ..inference.intervals import Method
from ..inference.multiplicity import Adjustment
from ..inference.result import Result
from ..io.reports import as_records
from . import tables

_ADJUSTMENTS: dict[str, Adjustment] = {"bonferroni": "bonferroni", "fdr": "fdr", "holm": "holm"}


class Comparisons(NamedTuple):
    along: str
    adjust: str
    pairs: pd.DataFrame
    equal: pd.DataFrame
    """A row for each set of estimates that are compared."""

    def facts(self, with_pairs: bool = True) -> dict[str, Json]:
        facts: dict[str, Json] = {"along": self.along, "adjust": self.adjust}
        facts["test_equal"] = as_records(self.equal)
        return facts | {"pairwise": as_records(self.pairs)} if with_pairs else facts

    def as_text(self) -> str:
        pairs = tables.of_pairs(self.pairs, self.along, self.adjust)
        return f"{pairs}\n\n{tables.of_tests(self.equal, self.along)}"


def compared(result: Result, along: str, adjust: str | None, method: Method) -> Comparisons:
    adjust = adjust or "holm"
    pairs = result.pairwise(along, _ADJUSTMENTS.get(adjust), method=method)
    test = result.test_equal(along, method)
    columns = {"chi_square": test.statistic, "pvalue": test.pvalue}
    if isinstance(test.pvalue, xr.DataArray):
        return Comparisons(along, adjust, pairs, tables.frame_of(columns))
    return Comparisons(along, adjust, pairs, pd.DataFrame([columns]))
