"""The rank correlation of every two columns of a table."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr

from .._utils.aliases import Table, Values
from .._utils.errors import InputError, Option, PastLimit
from ..engine.plan import Plan
from ..inference.estimates import TestResult, named
from ..inference.intervals import Alternative, Method
from ..inference.multiplicity import Adjustment, adjusted_pvalues, check_adjustment
from ..inference.result import Result
from ..inference.stacking import assembled
from ..samples.grid import preserved
from ..samples.pickers import picker_of
from ..samples.tags import CrossedIds
from .arguments import Options
from .batches import Batch, Solver, batch_size, with_one_seed
from .definition import ScoreOptions, check_options
from .keys import check_group_names, named_keys, several
from .public import REASONS, public
from .rank_forms import OfTable, TauB
from .rank_plans import ScoreTable
from .spearman import Spearman

_MOST_COLUMNS = 1024
_FORMS: dict[str, tuple[type[OfTable], str]] = {
    "kendall": (TauB, "kendall_tau"),
    "spearman": (Spearman, "spearman"),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Correlations(Result):
    """A result whose last two dimensions mirror each other."""

    _own_dims = ("x", "y")

    def test(
        self,
        null: Values,
        alternative: Alternative = "two-sided",
        method: Method = "adjusted",
        *,
        adjust: Adjustment = None,
    ) -> TestResult:
        """As `Result.test`. The diagonal has no test, and `adjust` counts each pair once."""
        check_adjustment(adjust)
        found = super().test(null, alternative, method)
        x, y = (xr.DataArray(range(np.shape(self.estimate)[-1]), dims=dim) for dim in "xy")
        statistic, pvalue = (
            xr.DataArray(own).where(x != y) for own in (found.statistic, found.pvalue)
        )
        if adjust is None:
            return TestResult(statistic, pvalue)
        half = adjusted_pvalues(pvalue.where(x < y).values, adjust)
        adjusted = pvalue.copy(data=np.fmin(half, half.swapaxes(-1, -2)))
        return TestResult(statistic, pvalue, named(adjusted, "pvalue_adjusted"))


@public(
    baseline=REASONS["no scores"],
    between="only Kendall's tau has it; kendall_tau takes it",
    influence="each row would have a matrix of them; kendall_tau gives those of one column",
)
def correlation(
    table: Table | Sequence[str],
    *,
    method: Literal["kendall", "spearman"] = "kendall",
    **options: Unpack[ScoreOptions],
) -> Plan[Result]:
    """The rank correlation of every two columns, each with its error.

    Parameters
    ----------
    table : table, path, matrix, or list of names
        Its columns, but for those that the options name; or some names beside `data`.
    method : {"kendall", "spearman"}, default "kendall"
        Kendall's tau-b, or the correlation of the mean ranks.
    **options
        Those of `auc`: `data`, `sample_weight`, `groupby`, `within`, `average`, `cluster`,
        `serial`, `nan_policy`, `dim`, `preserve_dims` and `progress`. Under "omit", each pair of
        columns keeps the rows that have both.

    Returns
    -------
    Result
        Along "x" and "y". A constant column gives NaN. It has no covariance between its entries.

    Examples
    --------
    >>> table = {"a": [1, 2, 3, 4, 5], "b": [1, 3, 2, 4, 5], "c": [5, 3, 4, 2, 1]}
    >>> ud.correlation(table, method="spearman").estimate.values.round(2)
    array([[ 1. ,  0.9, -0.9],
           [ 0.9,  1. , -1. ],
           [-0.9, -1. ,  1. ]])
    """
    check_options("correlation", options)
    if method not in _FORMS:
        raise InputError(Option("method"), f" must be 'kendall' or 'spearman', not {method!r}")
    columns, weights, own = _resolved(table, options)
    if len(names := list(columns)) < 2:
        raise InputError("correlation needs a table of two columns or more")
    if len(names) > _MOST_COLUMNS:
        raise PastLimit(f"{len(names):,} columns are past the limit of {_MOST_COLUMNS:,}")
    check_group_names(
        [*named_keys("groupby", own.groupby), *preserved(own.preserve_dims)], (), "xy"
    )
    (form, name), own = _FORMS[method], with_one_seed(own)

    def plan_for(i: int, others: Sequence[int]) -> Plan[Result]:
        y = {names[j]: columns[names[j]] for j in others}
        pairs = ScoreTable({"x": columns[names[i]], "y": y, "sample_weight": weights}, "y", own)
        return pairs.plan(form(name, pairs.arguments, pairs.models))

    def solve() -> tuple[Result, list[str]]:
        solver, parts = Solver(True), list[tuple[tuple[Sequence[int], ...], Result]]()
        for i in range(len(names)):
            for batch in Batch(partial(plan_for, i), range(i, len(names))).cut(batch_size(first)):
                for at, result in solver(batch):
                    parts += [(([i], at), result), ((at, [i]), result)]
        warnings = solver.warnings("pair")
        return _with_sure_diagonal(assembled(parts, {"x": names, "y": names})), warnings

    first = plan_for(0, [1])
    return Plan(first._run, solve)


def _resolved(table: Any, given: Mapping[str, Any]) -> tuple[dict[Hashable, Any], Any, Options]:
    """The columns by name, the weights, and options that name no column."""
    options, columns = Options.of(given), several(table, "table")
    if columns is None and getattr(table, "ndim", 0) == 2:
        by_place = getattr(table, "iloc", table)
        columns = {j: by_place[:, j] for j in range(table.shape[1])}
    elif options.data is None and (columns or isinstance(table, str | os.PathLike)):
        taken = {name for own in given.values() for name in _names_in(own)}
        held = [name for name in columns or picker_of(table).held if name not in taken]
        options = replace(options, data=table)
        columns = {name: name if isinstance(name, str) else table[name] for name in held}
    arguments = {"table": table if columns is None else columns}
    found, options = options.resolved(
        arguments | {"weights": given.get("sample_weight")}, ["weights"]
    )
    return several(found["table"], "table") or {}, found["weights"], replace(options, data=None)


def _names_in(option: object) -> list[str]:
    """The columns that an option names."""
    if isinstance(option, CrossedIds):
        option = [option.first, option.second]
    each = (
        list(option.values())
        if isinstance(option, dict)
        else option
        if isinstance(option, list | tuple)
        else [option]
    )
    return [own for own in each[:_MOST_COLUMNS] if isinstance(own, str)]


def _with_sure_diagonal(result: Result) -> Result:
    off = xr.DataArray(~np.eye(np.shape(result.estimate)[-1], dtype=bool), dims=("x", "y"))
    off = off | xr.DataArray(result.estimate).isnull()
    sure = {
        "estimate": 1.0,
        "standard_error": 0.0,
        "_null_error": 0.0,
        "_trials": np.inf,
        "_doubts": 0,
    }
    changes = {name: getattr(result, name).where(off, own) for name, own in sure.items()}
    return Correlations(**vars(result) | changes)
