"""Figures of exposures and of the regions that hold them."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.base import is_dask_collection

from .._utils.aliases import Array, Seed
from .._utils.messages import listed
from .._utils.options import seed_of
from .axes import axes, pyplot
from .labels import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..exposure import Exposure
    from ..learn.volume import MinimumVolumeSet

_MOST_POINTS = 20_000
_REGION, _INSIDE, _OUTSIDE = "#b9d7ea", "#1f4e79", "#c8452d"


def region(
    fitted: "MinimumVolumeSet",
    points: Array | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a minimum-volume set in the plane, under a cloud of points if one is given.

    Parameters
    ----------
    fitted : MinimumVolumeSet
        The set. One of more than two dimensions is projected on `columns`.
    points : array or table, optional
        Drawn in two colours, inside and outside. Of over 20,000, evenly spaced rows are drawn.
    columns : sequence of str or int, optional
        The two columns to show, by name or position.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> ax = ud.plot.region(ud.learn.MinimumVolumeSet(0.9).fit(X), X)
    >>> ax.get_xlabel()
    'column 0'
    """
    names = _names(fitted)
    chosen = list(range(len(names)) if columns is None else columns)
    if len(chosen) != 2 or isinstance(columns, str):
        raise ValueError(f"columns must pick two of {listed(names)}; projections shows every pair")
    if absent := [c for c in chosen if c not in names and c not in range(len(names))]:
        raise ValueError(f"the set has no column {listed(absent)}, only {listed(names)}")
    pair = [names.index(c) if isinstance(c, str) else c for c in chosen]
    cloud = _cloud(fitted, points)
    ax = axes(ax)
    _draw(ax, fitted, cloud, pair)
    ax.legend(loc="upper right", markerscale=4)
    return ax


def projections(fitted: "MinimumVolumeSet", points: Array | None = None) -> "Figure":
    """Draw the projection of a minimum-volume set on every pair of its columns.

    Parameters
    ----------
    fitted, points
        As for `region`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, with a panel for each pair.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> len(ud.plot.projections(ud.learn.MinimumVolumeSet(0.9).fit(X)).axes)
    3
    """
    size = len(_names(fitted)) - 1
    if not size:
        raise ValueError("the set has one column, so no pair to be projected on")
    cloud, side = _cloud(fitted, points), max(2.6 * size, 4.8)
    figure = pyplot().figure(figsize=(side, side), layout="constrained")
    for x, y in combinations(range(size + 1), 2):
        ax = figure.add_subplot(size, size, (y - 1) * size + x + 1)
        _draw(ax, fitted, cloud, [x, y])
        ax.label_outer()
    figure.legend(*ax.get_legend_handles_labels(), loc="upper right", markerscale=4)
    return figure


def exceedance_curve(
    model: "Exposure",
    substance: Hashable | None = None,
    *,
    limits: Sequence[float] | None = None,
    confidence_level: float = 0.95,
    n_tuples: int | None = None,
    rng: Seed = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the share of exposures above each limit, with a pointwise confidence band.

    Parameters
    ----------
    model : Exposure
        The survey and the measurements.
    substance : str, optional
        Needed if the model has several.
    limits : sequence of float, optional
        By default 50, which reach as far into the tails as the survey gives error bars.
    confidence_level : float, default 0.95
        Of the band at each limit.
    n_tuples, rng
        As for `Exposure.exceedance`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import pandas as pd
    >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
    >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
    >>> ud.plot.exceedance_curve(model, limits=[50, 100, 150], rng=0).get_xlabel()
    'limit on mercury'
    """
    substance, seed = model._one(substance), seed_of(rng)
    levels = model._span(substance, seed) if limits is None else np.sort(np.atleast_1d(limits))
    result = model.exceedance({substance: levels}, n_tuples=n_tuples, rng=seed)
    band = result.confidence_interval(confidence_level)
    ax = axes(ax)
    (line,) = ax.plot(levels, result.estimate, label=literal(substance))
    label = f"{100 * confidence_level:g}% interval"
    ax.fill_between(levels, *band, color=line.get_color(), alpha=0.25, linewidth=0, label=label)
    ax.set(xlabel=f"limit on {literal(substance)}", ylabel="share of exposures above the limit")
    ax.set_ylim(bottom=0, auto=None)
    ax.legend(loc="upper right")
    return ax


def _names(fitted: "MinimumVolumeSet") -> list[str]:
    if not hasattr(fitted, "_region"):
        raise TypeError("this draws a fitted MinimumVolumeSet, as from model.minimum_volume_set()")
    numbered = [f"column {at}" for at in range(len(fitted._region().grid.low))]
    return list(getattr(fitted, "feature_names_in_", numbered))


def _cloud(fitted: "MinimumVolumeSet", points: object) -> tuple[np.ndarray, np.ndarray] | None:
    if points is None:
        return None
    points = fitted._points(points, None)
    if hasattr(points, "divisions"):
        points = points.to_dask_array(lengths=True)
    elif is_dask_collection(points) and np.isnan(points.shape[0]):
        points = points.copy().compute_chunk_sizes()
    shown = np.asarray(points[:: -(-len(points) // _MOST_POINTS)], np.float64)
    return shown, np.asarray(fitted.contains(shown))


def _draw(ax: Any, fitted: "MinimumVolumeSet", cloud: Any, pair: Sequence[int]) -> None:
    from matplotlib.collections import PolyCollection

    boxes = np.unique(fitted.boxes_[:, :, pair], axis=0)
    corners = np.stack([boxes[:, [0, 1, 1, 0], 0], boxes[:, [0, 0, 1, 1], 1]], axis=-1)
    # The outline keeps a thin box visible.
    label = f"{100 * fitted.mass_:.3g}% region"
    ax.add_collection(PolyCollection(list(corners), color=_REGION, linewidth=0.8, label=label))
    if cloud is not None:
        points, inside = cloud
        for own, colour, name in (inside, _INSIDE, "inside"), (~inside, _OUTSIDE, "outside"):
            x, y = points[own][:, pair].T
            ax.scatter(x, y, s=2, color=colour, alpha=0.4, linewidth=0, label=name, rasterized=True)
    # A long tail would shrink the region to a dot.
    low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    margin = np.where(high > low, high - low, np.abs(high) + (high == 0))
    first, last = low - margin / 2, high + margin / 2
    if cloud is not None:
        first = np.maximum(first, np.fmin(np.nanmin(cloud[0][:, pair], axis=0), low))
        last = np.minimum(last, np.fmax(np.nanmax(cloud[0][:, pair], axis=0), high))
    else:
        first, last = low, high
    (left, bottom), (right, top) = first - margin / 30, last + margin / 30
    x_name, y_name = (literal(_names(fitted)[at]) for at in pair)
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel=x_name, ylabel=y_name)
