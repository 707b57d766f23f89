"""Results, comparisons and curves as tables for a terminal."""

import math
from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.aliases import Values
from .._utils.messages import listed
from .._utils.views import Column, Lines, Table
from ..inference import printing
from ..inference.axes import apart
from ..inference.intervals import Method
from ..inference.result import Result
from ..statistics.curves import HEIGHTS

_LARGEST = 40


def frame_of(variables: Mapping[str, Values] | xr.Dataset) -> pd.DataFrame:
    """A row for each value of the first, with a level for each key. Others may lack dimensions."""
    arrays = {str(name): xr.DataArray(own) for name, own in variables.items()}
    first = next(iter(arrays.values()))
    places = np.indices(first.shape).reshape(first.ndim, -1)
    levels, names = [], []
    for dim, own in zip(first.dims, places):
        index = first.get_index(dim)
        levels += [index.get_level_values(level)[own] for level in range(index.nlevels)]
        names += [name or dim for name in index.names]
    columns = {
        name: own.variable.set_dims(first.sizes).transpose(*first.dims).values.ravel()
        for name, own in arrays.items()
    }
    return pd.DataFrame(columns, pd.MultiIndex.from_arrays(levels, names=apart(names, columns)))


def of_result(result: Result, method: Method, more: Lines) -> str:
    table = printing.table_of(result, method)
    below = [line for line in table.below if line[0] != "shown"]
    if table.gap is not None:
        below.append(_shown(np.size(result.estimate), "--output"))
    return table._replace(below=[*below, *more]).as_text()


def of_pairs(pairs: pd.DataFrame, along: Hashable, adjust: str) -> str:
    def columns(rows: pd.DataFrame) -> list[Column]:
        own = [*_estimates(rows, "estimate", "difference"), _pvalues("p-value", rows["pvalue"])]
        if adjust != "none":
            own.append(_pvalues(f"p-value ({adjust})", rows["pvalue_adjusted"]))
        return own + [Column("note", list(rows["note"]), "text")] * any(rows["note"])

    return _text(f"first minus second, along {along}", pairs, columns, [], "--output-pairs")


def of_tests(tests: pd.DataFrame, along: Hashable) -> str:
    def columns(rows: pd.DataFrame) -> list[Column]:
        squares = [f"{own:.2f}" for own in rows["chi_square"]]
        return [Column("chi-square", squares), _pvalues("p-value", rows["pvalue"])]

    return _text(f"test that all are equal, along {along}", tests, columns, [], "--json")


def of_curve(curve: pd.DataFrame, below: Lines) -> str:
    axis = next(str(name) for name in curve.index.names[::-1] if name in HEIGHTS)
    title = "pr_curve" if axis == "recall" else "roc_curve"

    def columns(rows: pd.DataFrame) -> list[Column]:
        own = _estimates(rows, HEIGHTS[axis], HEIGHTS[axis])
        if axis == "threshold":
            others = {name: rows[f"fpr_{name}"] for name in ("low", "high", "standard_error")}
            own += _estimates(rows.assign(**others), "fpr", "fpr")
        if "threshold" in rows:
            own.append(Column("threshold", [f"{score:.6g}" for score in rows["threshold"]]))
            own.append(Column(f"its {axis}", [f"{rate:.4g}" for rate in rows[f"threshold_{axis}"]]))
        return own

    return _text(title, curve, columns, below, "--output")


def of_drift(found: pd.DataFrame, adjust: str) -> str:
    def columns(rows: pd.DataFrame) -> list[Column]:
        def shares(name: str) -> Column:
            return Column(
                name.replace("_", " in "),
                ["" if math.isnan(own) else f"{own:.4f}" for own in rows[name]],
            )

        own = [shares("effect"), _pvalues("p-value", rows["pvalue"])]
        own += [_pvalues(f"p-value ({adjust})", rows["pvalue_adjusted"])] * (adjust != "none")
        own += [shares("missing"), shares("missing_reference")]
        return own + [Column("note", list(rows["note"]), "text")] * any(rows["note"])

    if len(found) > printing.MOST_ROWS:
        shown = f"the {_LARGEST} largest effects of {len(found):,}; --output has them all"
        return _text("drift", found.nlargest(_LARGEST, "effect"), columns, [("shown", shown)], "")
    return _text("drift", found, columns, [], "--output")


def of_exposure(report: pd.DataFrame, facts: Mapping[str, object]) -> str:
    def columns(rows: pd.DataFrame) -> list[Column]:
        own = [*_estimates(rows, "estimate", "estimate"), Column("n", [f"{n:,}" for n in rows.n])]
        return own + [Column("note", list(rows["note"]), "text")] * any(rows["note"])

    units = report.unit.groupby("substance", sort=False).first()
    below = [(f"{substance} in", unit) for substance, unit in units.items() if unit]
    below += [(name, str(own)) for name, own in facts.items() if name != "kernel"]
    return _text("exposure", with_blanks(report), columns, below, "--output")


def some_labels(rows: pd.DataFrame) -> str:
    """The first rows by their labels, for a message."""
    levels = (_labels(rows.index.get_level_values(own)) for own in range(rows.index.nlevels))
    return listed(map(" ".join, zip(*levels)))


def with_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with blanks for the labels that a row lacks."""
    labels = frame.index.to_frame().astype(object)
    return frame.set_axis(pd.MultiIndex.from_frame(labels.where(labels.notna(), "").map(str)))


def _text(
    title: str,
    frame: pd.DataFrame,
    columns_of: Callable[[pd.DataFrame], list[Column]],
    below: Lines,
    flag_for_all: str,
) -> str:
    rows, gap = frame, None
    if len(frame) > printing.MOST_ROWS:
        gap = printing.ROWS_AT_AN_END
        rows, below = frame.iloc[np.r_[:gap, -gap:0]], [_shown(len(frame), flag_for_all), *below]
    keys = [
        Column(str(name), _labels(rows.index.get_level_values(level)), "label")
        for level, name in enumerate(rows.index.names)
        if name is not None
    ]
    table = Table(title, [*keys, *columns_of(rows)], below or [("", "")], gap)
    return table.as_text().rstrip()


def _shown(count: int, flag: str) -> tuple[str, str]:
    return "shown", f"{2 * printing.ROWS_AT_AN_END} of {count:,} rows; {flag} has them all"


def _labels(labels: pd.Index) -> list[str]:
    if labels.name in HEIGHTS and labels.dtype.kind == "f":
        return [f"{rate:.6g}" for rate in labels]
    return list(map(str, labels.astype(str)))


def _estimates(rows: pd.DataFrame, key: str, heading: str) -> list[Column]:
    decimals = printing.decimals_for(rows[key].to_numpy(), rows["standard_error"].to_numpy())
    estimates, lows, highs, errors = (
        list(map(printing.rounded, rows[own], decimals))
        for own in (key, "low", "high", "standard_error")
    )
    width = max(map(len, highs))
    spans = [
        "" if math.isnan(end) else f"{low} to {high:>{width}}"
        for end, low, high in zip(rows["low"], lows, highs)
    ]
    return list(
        map(Column, (heading, "95% interval", "standard error"), (estimates, spans, errors))
    )


def _pvalues(heading: str, pvalues: pd.Series) -> Column:
    return Column(heading, list(map(printing.pvalue_text, pvalues)))
