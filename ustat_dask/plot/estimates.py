"""The rows of a result with their intervals: a forest plot or, along dates, lines with bands."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.messages import listed
from ..inference.intervals import Method
from ..inference.result import Result
from .axes import axes
from .labels import label_of, legend, literal

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MOST_ROWS, _MOST_LINES, _LEAST_DATES = 200, 30, 3
_STYLES = "-", "--", "-."
_NEEDED = "estimate", "low", "high"
_MARKERS, _COLOURS = "osD^v", 10


def intervals(
    result: Result | pd.DataFrame,
    confidence_level: float = 0.95,
    method: Method = "adjusted",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each row of a result as a point with its confidence interval.

    The models of one group stand side by side. A hollow point marks a row that has a note, and a
    line at 0 marks differences, or at 1 ratios. A row without an estimate keeps its label.

    Along three dates or more, it draws a line with a band for each of up to 30 models or groups. A
    row without an estimate breaks its line.

    Parameters
    ----------
    result : Result or pandas.DataFrame
        Of up to 200 rows, or of any number along dates. A frame is one from `to_frame` or
        `pairwise`, or some rows of it.
    confidence_level, method
        As for `Result.to_frame`. A frame has its intervals already.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = {"estimate": [0.71, 0.78], "low": [0.68, 0.75], "high": [0.74, 0.81]}
    >>> ax = ud.plot.intervals(pd.DataFrame(rows, pd.Index(["old", "new"], name="model")))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['old', 'new']
    """
    frame, quantity = _frame_and_quantity(result, confidence_level, method)
    if (series := _series(frame.index)) is not None:
        return _along_dates(frame, *series, quantity, axes(ax, size=(7.2, 4)))
    if not 0 < len(frame) <= _MOST_ROWS:
        raise ValueError(
            f"there are {len(frame):,} rows, and a plot has room for 1 to {_MOST_ROWS}; pass some "
            "rows of the frame, as in result.to_frame().nlargest(30, 'n')"
        )
    groups, models = frame.index, None
    if groups.nlevels > 1 and groups.names[-1] == "model":
        groups, models = groups.droplevel(-1), groups.get_level_values(-1)
    if models is None or frame.index.has_duplicates:
        groups, places = frame.index, np.arange(len(frame))
        slots, names = np.zeros(len(frame), int), pd.Index([])
    else:
        places, distinct = groups.factorize(use_na_sentinel=False)
        slots, names = models.factorize(use_na_sentinel=False)
        groups = distinct.set_names(groups.names)
    count = max(len(names), 1)
    ax = axes(ax, size=(6.4, max(1.2 + len(groups) * (0.12 + 0.11 * count), 2.2)))
    heights = places + (slots - (count - 1) / 2) * 0.7 / count
    handles = [_draw(ax, frame[slots == k], heights[slots == k], k) for k in range(count)]
    entries = list(zip(handles, map(label_of, names)))
    if (_noted(frame) & frame["estimate"].notna().to_numpy()).any():
        entries.append((_hollow(), "has a note"))
    for null in _nulls(frame):
        ax.axvline(null, color="0.4", linewidth=0.8, zorder=1)
    for place in range(1, len(groups), 2) if len(names) else ():
        ax.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    ax.locator_params(axis="x", nbins=5)  # small differences have long labels
    ax.set_yticks(range(len(groups)), [literal(label) for label in _row_labels(groups)])
    keys = [name for name in groups.names if name not in (None, "first", "second")]
    ax.set(ylim=(len(groups) - 0.5, -0.5), xlabel=literal(quantity))
    ax.set_ylabel(literal(label_of(tuple(keys))))
    if entries:
        legend(ax, entries, beside=True)
    return ax


def _frame_and_quantity(
    result: Result | pd.DataFrame, level: float, method: Method
) -> tuple[pd.DataFrame, str]:
    if isinstance(result, pd.DataFrame):
        if (level, method) != (0.95, "adjusted"):
            raise ValueError(
                "a frame has its intervals already; give confidence_level and method to the call "
                "that makes it"
            )
        names: dict[tuple[float, ...], str] = {(0,): "difference", (1,): "ratio"}
        frame, quantity = result, names.get(_nulls(result), "estimate")
    elif hasattr(result, "to_frame") and hasattr(result, "kernel"):
        frame = result.to_frame(level, method)
        quantity = f"{result.kernel}, with {100 * level:g}% interval"
    else:
        raise TypeError(f"this draws a Result or its frame, not a {type(result).__name__}")
    if absent := [column for column in _NEEDED if column not in frame.columns]:
        raise ValueError(f"the frame has no column {listed(absent)}, only {listed(frame.columns)}")
    return frame, quantity


def _nulls(frame: pd.DataFrame) -> tuple[float, ...]:
    """The values that its p-values test."""
    if "pvalue" not in frame.columns:
        return ()
    return tuple(frame["null"].unique()) if "null" in frame.columns else (0,)


def _series(index: pd.Index) -> tuple[pd.Index, pd.Index] | None:
    """Each row's date and its other labels, if the rows make a few lines along dates."""
    if index.has_duplicates:
        return None
    for level, name in enumerate(index.names):
        dates = None if name in ("first", "second") else _dates(index.get_level_values(level))
        others = index.droplevel(level) if index.nlevels > 1 else pd.Index([""] * len(index))
        if dates is not None and dates.nunique() >= _LEAST_DATES:
            return (dates.rename(name), others) if len(others.unique()) <= _MOST_LINES else None
    return None


def _dates(labels: pd.Index) -> pd.Index | None:
    """Dates as Matplotlib can place them: those of another calendar become years."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(labels.tolist())
    if not len(labels) or labels.hasnans:
        return None
    if isinstance(labels, pd.PeriodIndex):
        return labels.to_timestamp()
    if hasattr(labels[0], "calendar"):
        return pd.Index(xr.DataArray(labels.to_numpy()).dt.decimal_year.values)
    if labels.inferred_type in ("datetime64", "date"):
        return pd.DatetimeIndex(labels.tolist()).tz_localize(None)
    return None


def _along_dates(
    frame: pd.DataFrame, dates: pd.Index, others: pd.Index, quantity: str, ax: "Axes"
) -> "Axes":
    from matplotlib.dates import ConciseDateFormatter

    slots, names = others.factorize(use_na_sentinel=False)
    order, entries = dates.argsort(), list[tuple["Artist", str]]()
    for slot, name in enumerate(_row_labels(names.set_names(others.names))):
        own = order[slots[order] == slot]
        rows, x, colour = frame.iloc[own], dates[own].to_numpy(), f"C{slot % _COLOURS}"
        estimate, low, high = (rows[key].to_numpy(float, na_value=np.nan) for key in _NEEDED)
        (line,) = ax.plot(x, estimate, _STYLES[slot // _COLOURS], color=colour)
        ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        noted, lone, unbanded = _noted(rows), _lone(estimate), _lone(low + high)
        for marked, face in (lone & ~noted, colour), (noted, "white"):
            if marked.any():
                ax.plot(x[marked], estimate[marked], "o", color=colour, mfc=face, ms=4)
        if unbanded.any():
            ax.vlines(x[unbanded], low[unbanded], high[unbanded], colour)
        entries += [(line, name)] * (frame.index.nlevels > 1)
    if (_noted(frame) & frame["estimate"].notna().to_numpy()).any():
        entries.append((_hollow(), "has a note"))
    for null in _nulls(frame):
        ax.axhline(null, color="0.4", linewidth=0.8, zorder=1)
    if dates.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set(xlabel=literal("" if dates.name is None else dates.name), ylabel=literal(quantity))
    if entries:
        legend(ax, entries, beside=True)
    return ax


def _lone(values: np.ndarray) -> np.ndarray:
    """Where a value has no neighbour, so that neither a line nor a band would show it."""
    known = np.pad(np.isfinite(values), 1)
    return known[1:-1] & ~known[:-2] & ~known[2:]


def _row_labels(groups: pd.Index) -> list[str]:
    def of_a_pair(labels: tuple[Hashable, ...]) -> str:
        pair = " \N{MINUS SIGN} ".join(map(label_of, labels[-2:]))
        return label_of((*labels[:-2], pair))

    return list(map(of_a_pair if groups.names[-2:] == ["first", "second"] else label_of, groups))


def _noted(rows: pd.DataFrame) -> np.ndarray:
    if "note" not in rows.columns:
        return np.zeros(len(rows), bool)
    return np.array([isinstance(note, str) and note != "" for note in rows["note"]], bool)


def _draw(ax: "Axes", rows: pd.DataFrame, heights: np.ndarray, slot: int) -> "Artist":
    estimate, low, high = (rows[key].to_numpy(float, na_value=np.nan) for key in _NEEDED)
    colour, marker = f"C{slot % _COLOURS}", _MARKERS[slot // _COLOURS % len(_MARKERS)]
    noted, bounded = _noted(rows), np.isfinite([estimate, low, high]).all(axis=0)
    # Not errorbar: an adjusted interval need not hold its estimate.
    ax.hlines(heights[bounded], low[bounded], high[bounded], color=colour)
    for height in heights[np.isinf(low) | np.isinf(high)]:
        ax.axhline(height, color=colour, linestyle=":")
    for own, face in (noted, "white"), (~noted, colour):
        (points,) = ax.plot(estimate[own], heights[own], marker, color=colour, mfc=face, ms=5)
    return points


def _hollow() -> "Artist":
    from matplotlib.lines import Line2D

    return Line2D([], [], linestyle="", marker="o", color="0.3", mfc="white", ms=5)
