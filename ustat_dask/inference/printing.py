"""A result for people to read: named lines for one estimate, and a table for several."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from .._utils.aliases import Values
from .._utils.messages import counted
from .._utils.views import Column, Lines, Table, bracketed, numbers_as_text
from .axes import Axes
from .columns import flattened, is_sampled, pvalues, row_notes
from .estimates import Estimates, Interval
from .flags import Flag, notes
from .intervals import Method

MOST_ROWS = 60
ROWS_AT_AN_END = 10
_OF_THE_ENDS = (Flag.TIED | Flag.OPEN | Flag.AUTOCORRELATED).value
"""No warning tells of these."""
_MOST_DECIMALS = 10
_SHARED_DECADES = 3
"""Rows whose errors are within so many powers of ten get the same number of decimals."""


def as_printed(lines: Lines) -> str:
    """The names have one width, so that results printed one below another line up."""
    return "\n".join(f"{name:<18} {text}" for name, text in lines)


def lines_of(result: Estimates, method: Method) -> Lines:
    axes = Axes(result)
    lines = [(result.kernel, marked_estimate(result)), *error_lines(result, method)]
    if flags := np.bitwise_or.reduce(result._doubts, axis=None) & _OF_THE_ENDS:
        lines.append(("note", notes(np.array([flags]))[0]))
    if "mean_of_comparable" in result.counts:
        mean = numbers_as_text(result.counts["mean_of_comparable"], 6)
        lines.append(("comparable tuples", f"{mean}, the mean over those whose labels fit"))
    if result._paired:
        lines.append(("p-value", _pvalue_line(flattened(result, axes), method)))
    lines += [_design_line(result), _sizes_line(result), *_omitted_line(result)]
    for name in "events", "comparable_pairs", "groups_used", "groups_left_out":
        if name in result.counts and np.ndim(count := result.counts[name]) == 0:
            lines.append((_heading(name), _count(float(count))))
    if is_sampled(result):
        lines.append(("seed", str(result.seed)))
    return [*lines, *_cells_line(axes)]


def marked_estimate(result: Estimates) -> str:
    return _to_the_error(result, result.estimate) + _meaning(result) + _marks(result)


def _to_the_error(result: Estimates, values: Values) -> str:
    """Each with as many decimals as give its estimate's error two digits."""
    errors = np.ravel(result.standard_error)
    texts = list(map(rounded, np.ravel(values), decimals_for(np.ravel(result.estimate), errors)))
    return bracketed(texts) if np.ndim(values) else texts[0]


def interval_heading(method: Method) -> str:
    return "95% interval" if method == "adjusted" else "95% normal"


def error_lines(result: Estimates, method: Method) -> Lines:
    ends = (_to_the_error(result, end) for end in result.confidence_interval(method=method))
    lines = [(interval_heading(method), " to ".join(ends))]
    error = _to_the_error(result, result.standard_error)
    lines.append(("standard error", f"{error}, from {result._units}" if result._units else error))
    if is_sampled(result):
        lines.append(("Monte Carlo error", numbers_as_text(result.monte_carlo_error, 2)))
    return lines


def shown_rows(count: int) -> np.ndarray:
    if count <= MOST_ROWS:
        return np.arange(count)
    return np.r_[:ROWS_AT_AN_END, count - ROWS_AT_AN_END : count]


def table_of(result: Estimates, method: Method) -> Table:
    axes, sampled = Axes(result), is_sampled(result)
    gap = ROWS_AT_AN_END if axes.size > MOST_ROWS else None
    shown = shown_rows(axes.size)
    rows = flattened(result, axes, shown)
    varying = [name for name, own in result.counts.items() if _varies(np.asarray(own))]
    columns = [
        Column(str(key.name), [str(label) for label in key.values().astype(str)], "label")
        for key in axes.keys_at(shown)
    ]
    columns += _estimate_columns(rows, method)
    if sampled:
        errors = np.asarray(rows.monte_carlo_error)
        columns.append(Column("Monte Carlo error", [f"{error:.2g}" for error in errors]))
    for name in varying:
        columns.append(Column(_heading(name), [_count(n) for n in np.asarray(rows.counts[name])]))
    if result._paired:
        columns.append(Column("p-value", [pvalue_text(own) for own in pvalues(rows, method)]))
    if any(texts := row_notes(rows, method).tolist()):
        columns.append(Column("note", texts, "text"))
    below = [*_shared_counts(result, axes, varying), *_omitted_line(result)]
    if result._units:
        below.append(("error from", result._units))
    below.append(_design_line(result))
    if sampled:
        below.append(("seed", str(result.seed)))
    below += _cells_line(axes)
    if gap is not None:
        below.append(("shown", f"{len(shown)} of {axes.size:,} rows; to_frame() has them all"))
    return Table(result.kernel + _meaning(result) + _marks(result), columns, below, gap)


def _estimate_columns(rows: Estimates, method: Method) -> Iterator[Column]:
    decimals = decimals_for(np.asarray(rows.estimate), np.asarray(rows.standard_error))

    def texts(values: Values) -> list[str]:
        return [rounded(value, own) for value, own in zip(np.asarray(values), decimals)]

    def spans(interval: Interval) -> list[str]:
        lows, highs = map(texts, interval)
        width = max(map(len, highs), default=0)
        return ["" if a == b == "nan" else f"{a} to {b:>{width}}" for a, b in zip(lows, highs)]

    yield Column("estimate", texts(rows.estimate))
    yield Column(interval_heading(method), spans(rows.confidence_interval(method=method)))
    yield Column("standard error", texts(rows.standard_error))


def decimals_for(estimates: np.ndarray, errors: np.ndarray) -> list[int | None]:
    """Enough for two digits of each error. None where nothing tells."""
    own = [1 - math.floor(math.log10(error)) if 0 < error < math.inf else None for error in errors]
    known = [count for count in own if count is not None]
    if not known or max(known) - min(known) > _SHARED_DECADES:
        return own
    # With no error to excuse it, an estimate must not be rounded to 0.
    lost = ~(errors > 0) & (estimates != 0) & (abs(estimates) < 10.0 ** -max(known))
    return [None if hidden else max(known) for hidden in lost]


def rounded(value: float, decimals: int | None) -> str:
    if decimals is None or not math.isfinite(value):
        return f"{value:.6g}"
    if decimals <= _MOST_DECIMALS and abs(value) < 1e12:
        return f"{value + 0.0:.{max(decimals, 0)}f}"
    if value == 0:
        return "0"
    return f"{value:.{min(max(math.floor(math.log10(abs(value))) + decimals, 1), 16)}e}"


def pvalue_text(pvalue: float) -> str:
    if math.isnan(pvalue):
        return ""
    return "<0.0001" if pvalue < 1e-4 else f"{pvalue:.4f}"


def _pvalue_line(rows: Estimates, method: Method) -> str:
    found = pvalues(rows, method).squeeze()
    if found.ndim == 0 and np.isnan(found) and (note := row_notes(rows, method)[0]):
        return f"nan ({note})"
    return f"{numbers_as_text(found, 4)} (two-sided, of no difference)"


def _heading(count_name: str) -> str:
    return count_name.replace("_", " ")


def _count(count: float) -> str:
    if math.isnan(count):
        return ""
    return f"{int(count):,}" if count == int(count) else f"{count:,.6g}"


def _varies(counts: np.ndarray) -> bool:
    return not ((counts == counts.flat[:1]).all() or np.isnan(counts).all())


def _shared_counts(result: Estimates, axes: Axes, varying: list[str]) -> Iterator[tuple[str, str]]:
    if not result.counts:
        yield _sizes_line(result)
    each = " in each cell" if axes.grid_dims else " in each group"
    for name, own in result.counts.items():
        if name == "dropped" or (name == "clusters" and result._units[:1].isdigit()):
            continue  # other lines have them
        if name not in varying and np.size(own) and (text := _count(np.asarray(own).flat[0])):
            several = isinstance(own, xr.DataArray) and own.size > 1
            yield "rows" if name == "n" else _heading(name), text + each if several else text


def _omitted_line(result: Estimates) -> Lines:
    return [("omitted", result._omitted)] if result._omitted else []


def _meaning(result: Estimates) -> str:
    return "".join(f" ({own})" for own in (result._physical_units, result._subtraction) if own)


def _marks(result: Estimates) -> str:
    marks = "  (approximate)" if result.approximate else ""
    return marks if result.converged else f"{marks}  (not converged)"


def _design_line(result: Estimates) -> tuple[str, str]:
    tuples = counted(result.n_tuples, "tuple")
    if result.n_tuples != result.n_total:
        tuples = f"{tuples.rpartition(' ')[0]} of {counted(result.n_total, 'tuple')}"
    return "design", f"{result.design}, {tuples}"


def _sizes_line(result: Estimates) -> tuple[str, str]:
    return "rows", " + ".join(f"{n:,}" for n in result.sizes)


def _cells_line(axes: Axes) -> Lines:
    sizes = [f"{axes.estimate.sizes[dim]:,} {dim}" for dim in axes.grid_dims]
    return [("cells", " x ".join(sizes))] if sizes else []
