"""ROC curves and curves of precision, with their bands."""

import math
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from .._utils.messages import listed
from ..inference.frames import with_keys_indexed
from ..inference.result import Result
from ..statistics.curves import HEIGHTS
from .axes import axes
from .labels import label_of, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES, _LEGEND_INSIDE = 30, 6
_STYLES, _COLOURS = ("-", "--", "-."), 10


def roc(curve: xr.Dataset | Result, ax: "Axes | None" = None) -> "Axes":
    """Draw ROC curves, each with its pointwise confidence band.

    The legend gives each curve's AUC, if the curve runs from the rate 0 to 1. It is the area under
    the line, and is marked "as drawn" where corners between the points could change its last digit.

    Parameters
    ----------
    curve : xarray.Dataset or Result
        From `roc_curve`, with up to 30 curves over all its models and groups. Or from
        `verification`: its curves are drawn on a logarithmic axis, with an interval at each `far`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import xarray as xr
    >>> rates = {"tpr": [0, 0.6, 1], "low": [0, 0.5, 1], "high": [0, 0.7, 1]}
    >>> curve = xr.Dataset({key: ("fpr", own) for key, own in rates.items()}, {"fpr": [0, 0.2, 1]})
    >>> ud.plot.roc(curve).get_xlabel()
    'false-positive rate'
    """
    if isinstance(curve, Result) and curve.kernel == "verification":
        return _of_verification(curve, ax)
    ax = _curves(curve, "fpr", ax)
    ax.set(xlabel="false-positive rate", ylabel="true-positive rate")
    return ax


def pr(curve: xr.Dataset, ax: "Axes | None" = None) -> "Axes":
    """Draw curves of precision against recall, each with its pointwise confidence band.

    Parameters
    ----------
    curve : xarray.Dataset
        From `pr_curve`, with up to 30 curves over all its models and groups.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> ud.plot.pr(ud.pr_curve([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6])).get_xlabel()
    'recall'
    """
    ax = _curves(curve, "recall", ax)
    ax.set(xlabel="recall", ylabel="precision")
    return ax


def _curves(given: object, axis: str, ax: "Axes | None") -> "Axes":
    curve = with_keys_indexed(_checked(given, axis))
    dims = [dim for dim in curve[HEIGHTS[axis]].dims if dim != axis]
    shape = [curve.sizes[dim] for dim in dims]
    count = math.prod(shape)
    if not 0 < count <= _MOST_CURVES:
        raise ValueError(
            f"there are {count:,} curves, and a plot has room for 1 to {_MOST_CURVES}; pick some "
            f"along {listed(dims)} with curve.sel"
        )
    beside = count > _LEGEND_INSIDE
    ax, entries = axes(ax, size=(7.2 if beside else 5, 5)), []
    if axis == "fpr":
        ax.plot([0, 1], [0, 1], ":", color="0.5", linewidth=1)
    for number, place in enumerate(np.ndindex(*shape)):
        rates, heights, low, high = _corners(curve.isel(dict(zip(dims, place))), axis)
        colour, style = f"C{number % _COLOURS}", _STYLES[number // _COLOURS]
        lone = curve.sizes[axis] == 1
        (line,) = ax.plot(rates, heights, style, color=colour, marker="o" * lone, markevery=[-1])
        if lone:  # a band would have no width
            ax.vlines(rates[-1], low[-1], high[-1], colour)
        band = ax.fill_between(
            rates, low, high, color=colour, alpha=0.08 if beside else 0.2, linewidth=0
        )
        label = label_of(tuple(curve.get_index(dim)[at] for dim, at in zip(dims, place)))
        label = label if dims else "ROC curve" if axis == "fpr" else "precision"
        entries.append((line, label + (_area(rates, heights) if axis == "fpr" else "")))
    entries += [] if dims else [(band, "pointwise interval")]  # type: ignore[list-item]
    # Around axes of a fixed aspect, the layout would cut off a legend that stands beside them.
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="auto" if beside else "equal")
    corner = "lower right" if axis == "fpr" else "best"
    legend(ax, entries, beside=beside, title=label_of(tuple(dims)), corner=corner)
    return ax


def _area(fpr: np.ndarray, tpr: np.ndarray) -> str:
    """The legend's remark on a curve."""
    if np.isnan(tpr).all():
        return " (undefined)"
    if (fpr[0], fpr[-1]) != (0, 1) or np.isnan(tpr).any():
        return ""
    # Between two points, a rising curve stays within the box that they span.
    area, doubt = np.trapezoid(tpr, fpr), np.diff(fpr) @ np.abs(np.diff(tpr)) / 2
    if doubt < 0.001:
        return f" (AUC {area:.3f})"
    return f" (AUC {area:.2f}{'' if doubt < 0.01 else ' as drawn'})"


def _of_verification(result: Result, ax: "Axes | None") -> "Axes":
    if result._curve is None or not isinstance(result.estimate, xr.DataArray):
        raise ValueError("with groups, verification keeps no curve; draw it with plot.intervals")
    names = [str(name) for name in result.estimate["statistic"].values[2:]]
    far = [float(name.partition("@")[2]) for name in names]
    shown = (
        np.reshape(own, (2 + len(far), -1))[2:].T
        for own in map(np.asarray, (result.estimate, *result.confidence_interval()))
    )
    models = result.estimate.indexes.get("model", ["verification"])
    areas = np.ravel(result.estimate.sel(statistic="auc"))
    ax, entries = axes(ax, size=(6, 4.5)), []
    for number, (model, heights, rates, low, high) in enumerate(
        zip(models, result._curve["tar"], *shown)
    ):
        colour = f"C{number % _COLOURS}"
        (line,) = ax.plot(heights["far"], heights, _STYLES[number // _COLOURS], color=colour)
        ax.plot(far, rates, "o", color=colour, markersize=4)
        ax.vlines(far, low, high, colour)
        entries.append((line, f"{label_of(model)} (AUC {areas[number]:.3f})"))
    ax.set(xscale="log", ylim=(-0.01, 1.01), xlabel="false-accept rate", ylabel="true-accept rate")
    legend(ax, entries, beside=len(entries) > _LEGEND_INSIDE)
    return ax


def _checked(curve: object, axis: str) -> xr.Dataset:
    if not isinstance(curve, xr.Dataset):
        source = "roc_curve, or the result of verification" if axis == "fpr" else "pr_curve"
        raise TypeError(f"this draws the Dataset from {source}, not a {type(curve).__name__}")
    if absent := [
        key for key in (axis, HEIGHTS[axis], "low", "high") if key not in curve.variables
    ]:
        raise ValueError(f"the curve has no {listed(absent)}, only {listed(curve.variables)}")
    if axis not in curve[HEIGHTS[axis]].dims or not (np.diff(curve[axis].values) > 0).all():
        raise ValueError(f"the curve must lie along {axis!r}, whose values must rise")
    return curve


def _corners(one: xr.Dataset, axis: str) -> tuple[np.ndarray, ...]:
    """The points to draw through: rates, heights, low and high. A vertical rise takes two."""
    points = np.array([one[key].values for key in (axis, HEIGHTS[axis], "low", "high")], float)
    if "tpr_left" not in one:
        return tuple(points)
    left = one["tpr_left"].values
    rises = np.flatnonzero(left < points[1])
    # The band before a rise is as wide as at the last point, so it steps where the curve does.
    last = points[:, np.maximum(rises - 1, 0)]
    feet = np.vstack([points[0, rises], np.clip(last[1:] - last[1] + left[rises], 0, 1)])
    feet[1] = left[rises]
    return tuple(np.insert(points, rises, feet, axis=1))
