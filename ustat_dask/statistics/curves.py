"""The ROC curve, with pointwise bands."""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
import xarray as xr

from .._utils.aliases import Array, Dims, Keys, Scores, Seed, Table
from .._utils.errors import InputError, Option, PastLimit
from .._utils.messages import warn
from ..designs.groups.averaging import Average
from ..designs.options import Design
from ..inference.frames import storable
from ..inference.result import Result
from . import rank_plans
from .arguments import Options
from .rank_forms import RocCurve

MOST_POINTS = 2048
_POINTS_WITH_TAGS = 128
"""Every cluster has a sum at every point, so more points would leave room for fewer clusters."""
_POINTS_OF_GROUPS = 101


def roc_curve(
    y_true: Array,
    y_score: Scores,
    fpr: float | Sequence[float] | np.ndarray | None = None,
    *,
    data: Table | None = None,
    pos_label: Hashable = None,
    sample_weight: Array | None = None,
    confidence_level: float = 0.95,
    design: Design | str | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    cluster: Array | Literal[False] | None = None,
    serial: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> xr.Dataset:
    """The share of the positives that a score finds, at each share of the negatives let through.

    Every point lies exactly on the curve of all the rows. Tied scores make a straight piece of it.
    Under the design "binned", a point is off by no more than its `monte_carlo_error`.

    Parameters
    ----------
    y_true, y_score
        As for `auc`. Several scores give a curve each, along "model".
    fpr : float or sequence of float, optional
        The false-positive rates. By default they are up to 2,048 of the curve's corners, or 128
        with `cluster` or `serial`. Groups share 101 evenly spaced rates, and under the design
        "binned" the rates are evenly spaced too.
    data, pos_label, sample_weight, design, tolerance, rng
        As for `auc`.
    confidence_level : float, default 0.95
        Of the band. It holds at each point by itself, not for the whole curve at once.
    groupby, within, average, cluster, serial, nan_policy, dim, preserve_dims, progress
        As for `ustat`. With `within`, the groups' curves are averaged at each rate.

    Returns
    -------
    xarray.Dataset
        Along "fpr": the true-positive rate `tpr`, with its `standard_error` and its band from `low`
        to `high`. Where the curve rises straight up, `tpr` is the top and `tpr_left` the foot.
        `threshold` is the lowest score, as a float, that lets no more negatives through. The rows
        that score at least that have the rate `threshold_fpr`, which is lower among ties.
        Groups are labelled as in `Result.to_dataset`, so that it can be saved.

    Examples
    --------
    >>> ill, marker = [0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8]
    >>> curve = ud.roc_curve(ill, marker, fpr=[0.25, 0.5])
    >>> curve.tpr.values, curve.threshold.values
    (array([0.5, 1. ]), array([6., 3.]))
    """
    options = Options.of(locals())
    return curve_of(y_true, y_score, fpr, pos_label, sample_weight, confidence_level, options)


def curve_of(
    y_true: object,
    y_score: object,
    fpr: float | Sequence[float] | np.ndarray | None,
    pos_label: Hashable,
    weights: object,
    confidence_level: float,
    options: Options,
) -> xr.Dataset:
    rates = None if fpr is None else checked_rates(fpr)
    table = rank_plans.scored(y_true, y_score, weights, None, options)
    statistic = table.with_two_classes(
        RocCurve("roc_curve", table.arguments, table.models), pos_label
    )
    assert isinstance(statistic, RocCurve)
    return traced(table, statistic, rates, confidence_level)


def traced(
    table: rank_plans.Table, statistic: RocCurve, rates: np.ndarray | None, confidence_level: float
) -> xr.Dataset:
    if rates is None and table.sample.is_keyed:
        rates = np.arange(_POINTS_OF_GROUPS) / (_POINTS_OF_GROUPS - 1)
    elif rates is None:
        tagged = table.options.serial or table.options.cluster is not None
        most = _POINTS_WITH_TAGS if tagged else MOST_POINTS
        rates = np.linspace(0, 1, max(most // max(len(table.models), 1), 2))
        rates = rates if table.is_binned(statistic) else _corners(table, statistic, rates)
    result, cautions = table.plan(statistic.at(np.sort(rates)))._solve()
    for caution in cautions:
        if "at a bound" not in caution:  # as every curve is at its ends
            warn(caution)
    curve = _as_dataset(result, confidence_level)
    return curve if (np.diff(rates) > 0).all() else curve.sel(fpr=rates)


def checked_rates(fpr: float | Sequence[float] | np.ndarray) -> np.ndarray:
    rates = np.atleast_1d(fpr)
    if rates.ndim > 1 or rates.dtype.kind not in "iuf" or not len(rates):
        raise TypeError("fpr must be a false-positive rate, or a list of them")
    if not ((rates >= 0) & (rates <= 1)).all() or len(np.unique(rates)) < len(rates):
        raise InputError(Option("fpr"), " must hold distinct rates from 0 to 1")
    if len(rates) > MOST_POINTS:
        raise PastLimit(Option("fpr"), f" has {len(rates):,} rates; the limit is {MOST_POINTS:,}")
    return rates.astype(float)


def _corners(table: rank_plans.Table, statistic: RocCurve, even: np.ndarray) -> np.ndarray:
    """Rates that some threshold gives, from a first run on evenly spaced ones."""
    reached = table.plan(statistic.at(even))._quietly().counts["threshold_fpr"]
    return np.unique(np.append(reached, [0, 1]).round(15))


def _as_dataset(result: Result, confidence_level: float) -> xr.Dataset:
    low, high = result.confidence_interval(confidence_level)
    variables = {"tpr": result.estimate, "low": low, "high": high}
    variables |= {"standard_error": result.standard_error}
    if result.design != "complete":
        variables |= {"monte_carlo_error": result.monte_carlo_error}
    variables |= result.counts
    attributes: dict[str, str | float] = {"statistic": result.kernel}
    attributes |= {"confidence_level": confidence_level, "error_from": result._units or "rows"}
    attributes |= {} if result.design == "complete" else {"seed": str(result.seed)}
    attributes |= {"omitted": result._omitted} if result._omitted else {}
    return storable(variables, xr.DataArray(result.estimate)).assign_attrs(attributes)
