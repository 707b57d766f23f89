"""The ROC curve and the curve of precision against recall, with pointwise bands."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Literal, Unpack

import numpy as np
import xarray as xr

from .._utils.aliases import Array, Dims, Keys, Scores, Seed, Table
from .._utils.errors import InputError, Option, PastLimit
from ..designs.groups.averaging import Average
from ..designs.options import Design
from ..designs.sorted.passing import SAME_RATE
from ..engine.plan import Plan
from ..inference.frames import storable
from ..inference.intervals import Method, check_method
from ..inference.moments import MOST_COMPARED
from ..inference.result import Result
from ..samples.tags import CrossedIds
from . import rank_plans
from .arguments import Options
from .curve_forms import AtRecalls, AtThresholds, PrecisionCurve, RocCurve
from .definition import ScoreOptions, check_options
from .marks import checked_marks
from .public import REASONS, public

MOST_POINTS = 2048
_POINTS_WITH_TAGS = 128
"""Every cluster has a sum at every point, so more points would leave room for fewer clusters."""
_POINTS_OF_GROUPS = 101
_LEAST_RECALL = 1e-12
HEIGHTS = {"fpr": "tpr", "tpr": "fpr", "threshold": "tpr", "recall": "precision"}
"""What a curve has along each axis."""


@public(between=REASONS["no tuples"])
def roc_curve(
    y_true: Array,
    y_score: Scores,
    fpr: float | Sequence[float] | np.ndarray | None = None,
    *,
    tpr: float | Sequence[float] | np.ndarray | None = None,
    threshold: float | Sequence[float] | np.ndarray | None = None,
    data: Table | None = None,
    pos_label: Hashable = None,
    sample_weight: Array | None = None,
    baseline: Array | None = None,
    confidence_level: float = 0.95,
    method: Method = "adjusted",
    design: Design | str | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    cluster: Array | CrossedIds | Literal[False] | None = None,
    serial: bool | Array = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[xr.Dataset]:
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
    tpr : float or sequence of float, optional
        In place of `fpr`: true-positive rates above 0. The curve then lies along "tpr", and gives
        the least `fpr` that reaches each, by interpolation among ties. The highest `threshold` that
        reaches it has the rates `threshold_tpr` and `threshold_fpr`.
    threshold : float or sequence of float, optional
        In place of `fpr`: up to 64 cut-offs, fixed beforehand. The rows that score at least that
        are let through. The curve then lies along "threshold". It has `tpr` with its band, and
        `fpr` with `fpr_standard_error`, `fpr_low` and `fpr_high`.
    data, pos_label, sample_weight, design, tolerance, rng
        As for `auc`.
    baseline : array, optional
        Other scores of the same rows. `tpr` is then the paired difference, without thresholds.
    confidence_level : float, default 0.95
        Of the band. It holds at each point by itself, not for the whole curve at once.
    method : {"adjusted", "normal"}, default "adjusted"
        Of the band, as for `Result.confidence_interval`.
    influence : bool, default False
        Keep each row's influence on each height as the variable `influence`. It needs `fpr`.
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
    >>> ud.roc_curve(ill, marker, tpr=0.75).fpr.item()
    0.5
    >>> ud.roc_curve(ill, marker, threshold=4).tpr.item()
    0.75
    """
    options = Options.of(locals())
    check_method(method)
    if sum(own is not None for own in (fpr, tpr, threshold)) > 1:
        raise InputError(
            "give one of ", Option("fpr"), ", ", Option("tpr"), " and ", Option("threshold")
        )
    rates = None if fpr is None else checked_rates(fpr, "fpr")
    table = rank_plans.scored(y_true, y_score, sample_weight, baseline, options)
    band = confidence_level, method
    if tpr is not None:
        swapped = AtRecalls("roc_curve", table.arguments, table.models)
        return _at_recalls(table, swapped, pos_label, tpr, band)
    if threshold is not None:
        return _at_thresholds(table, pos_label, threshold, band)
    curves = max(len(table.models), 1)
    _check_influence(table, rates, "fpr")
    curve = table.with_two_classes(RocCurve("roc_curve", table.arguments, table.models), pos_label)

    def plan_at(rates: np.ndarray) -> Plan[xr.Dataset]:
        plan = table.plan(curve.at(np.sort(rates)))
        return plan._then(partial(_as_dataset, "fpr", rates, *band))

    if rates is not None:
        return plan_at(rates)
    if table.sample.is_keyed:
        return plan_at(np.arange(_POINTS_OF_GROUPS) / (_POINTS_OF_GROUPS - 1))
    most = _POINTS_WITH_TAGS if options.serial or cluster is not None else MOST_POINTS
    even = plan_at(np.linspace(0, 1, max(most // curves, 2)))
    if table.is_binned(curve) or baseline is not None:
        return even
    return Plan(even._run, lambda: plan_at(_corners(even._quietly()))._solve())


@public(between=REASONS["no tuples"])
def pr_curve(
    y_true: Array,
    y_score: Scores,
    recall: float | Sequence[float] | np.ndarray | None = None,
    *,
    pos_label: Hashable = None,
    confidence_level: float = 0.95,
    method: Method = "adjusted",
    **options: Unpack[ScoreOptions],
) -> Plan[xr.Dataset]:
    """The share of positives among the rows that a score lets through, at each recall.

    The recall is the share of all positives that are let through. Rows are let through from the
    highest score down, until just that recall is reached. Tied rows are let through in equal part.

    Parameters
    ----------
    y_true, y_score
        As for `auc`. Several scores give a curve each, along "model".
    recall : float or sequence of float, optional
        Shares above 0 and up to 1. The default is 0.01, 0.02 and so on to 1.
    pos_label
        As for `auc`.
    confidence_level, method
        Of the band, as for `roc_curve`.
    **options
        Those of `roc_curve`: `data`, `sample_weight`, `baseline`, `groupby`, `within`, `average`,
        `cluster`, `serial`, `influence`, `nan_policy`, `dim`, `preserve_dims` and `progress`.

    Returns
    -------
    xarray.Dataset
        Along "recall": the `precision`, with its `standard_error` and its band from `low` to
        `high`. `threshold` is the highest score, as a float, that reaches the recall. The rows that
        score at least that have the recall `threshold_recall`.

    Examples
    --------
    >>> ill, marker = [0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8]
    >>> curve = ud.pr_curve(ill, marker, recall=[0.5, 0.75])
    >>> curve.precision.values, curve.threshold.values
    (array([1. , 0.6]), array([7., 4.]))
    """
    check_options("pr_curve", options)
    check_method(method)
    weights, baseline = options.get("sample_weight"), options.get("baseline")
    table = rank_plans.scored(y_true, y_score, weights, baseline, Options.of(options))
    if recall is None:
        _check_influence(table, None, "recall")
        recall = np.arange(1, _POINTS_OF_GROUPS) / (_POINTS_OF_GROUPS - 1)
    curve = PrecisionCurve("pr_curve", table.arguments, table.models)
    return _at_recalls(table, curve, pos_label, recall, (confidence_level, method))


def _at_recalls(
    table: rank_plans.ScoreTable,
    curve: AtRecalls,
    pos_label: Hashable,
    given: float | Sequence[float] | np.ndarray,
    band: tuple[float, Method],
) -> Plan[xr.Dataset]:
    rates = checked_rates(given, curve.axis)
    if rates.min() < _LEAST_RECALL:
        raise InputError(Option(curve.axis), " must be above 0, where no row is let through")
    _check_influence(table, rates, curve.axis)
    plan = table.plan(table.with_two_classes(curve, pos_label).at(np.sort(rates)[::-1]))
    return plan._then(partial(_as_dataset, curve.axis, rates, *band))


def _at_thresholds(
    table: rank_plans.ScoreTable,
    pos_label: Hashable,
    given: float | Sequence[float] | np.ndarray,
    band: tuple[float, Method],
) -> Plan[xr.Dataset]:
    scores = table.sample.fields[: table.arguments.index("y_true")]
    if any(own.ranked.scale != "numbers" for own in scores):
        raise InputError(Option("threshold"), " needs scores that are numbers")
    marks = checked_marks(given, "threshold", scores[0])
    _check_influence(table, np.tile(marks, 2), "threshold")
    statistic = AtThresholds(np.sort(marks), table.arguments, table.models)
    plan = table.plan(table.with_two_classes(statistic, pos_label))
    return plan._then(partial(_with_both_rates, marks, *band))


def _with_both_rates(
    thresholds: np.ndarray, confidence_level: float, method: Method, result: Result
) -> xr.Dataset:
    both = _as_dataset("threshold", thresholds, confidence_level, method, result)
    curve, others = (both.sel(rate=own, drop=True) for own in ("tpr", "fpr"))
    curve["fpr"] = others["tpr"]
    for name in "low", "high", "standard_error", "influence":
        if name in others:
            curve[f"fpr_{name}"] = others[name]
    return curve.transpose(..., "threshold")


def checked_rates(given: float | Sequence[float] | np.ndarray, name: str) -> np.ndarray:
    rates = np.atleast_1d(given)
    if rates.ndim > 1 or rates.dtype.kind not in "iuf" or not len(rates):
        raise TypeError(f"{name} must be a rate, or a list of them")
    if not ((rates >= 0) & (rates <= 1)).all() or len(np.unique(rates)) < len(rates):
        raise InputError(Option(name), " must hold distinct rates from 0 to 1")
    if len(rates) > MOST_POINTS:
        raise PastLimit(Option(name), f" has {len(rates):,} rates; the limit is {MOST_POINTS:,}")
    return rates.astype(float)


def _check_influence(table: rank_plans.ScoreTable, rates: np.ndarray | None, axis: str) -> None:
    curves = max(len(table.models), 1)
    if table.options.influence and (rates is None or curves * len(rates) > MOST_COMPARED):
        raise InputError(
            Option("influence"), " gives a value for each row and rate, so it needs ",
            Option(axis), f", with at most {MOST_COMPARED} rates over all scores",
        )  # fmt: skip


def _corners(even: xr.Dataset) -> np.ndarray:
    """Rates that some threshold gives, from a first run on evenly spaced ones."""
    rates = np.unique(even["threshold_fpr"].values.round(15))
    rates = rates[(np.diff(rates, prepend=0) > SAME_RATE) & (rates < 1 - SAME_RATE)]
    return np.r_[0, rates, 1]


def _influence(result: Result) -> xr.DataArray:
    """The influence values, with the dimensions of one curve after those of the rows."""
    heights, values = xr.DataArray(result.estimate), xr.DataArray(result.influence)
    own = {dim: heights.sizes[dim] for dim in heights.dims if dim in ("model", "rate", *HEIGHTS)}
    of_rows = values.dims[:-1] if isinstance(result.influence, xr.DataArray) else ("row",)
    data = values.data.reshape(*values.shape[:-1], *own.values())
    return xr.DataArray(data, dims=(*of_rows, *own))


def _as_dataset(
    axis: str, rates: np.ndarray, confidence_level: float, method: Method, result: Result
) -> xr.Dataset:
    heights = xr.DataArray(result.estimate)
    low, high = map(xr.DataArray, result.confidence_interval(confidence_level, method))
    if axis == "fpr":  # a score that lets every negative through finds every positive
        low, high = (end.where(heights["fpr"] < 1, heights) for end in (low, high))
    variables = {HEIGHTS[axis]: result.estimate, "low": low, "high": high}
    variables |= {"standard_error": result.standard_error}
    if result.design != "complete":
        variables |= {"monte_carlo_error": result.monte_carlo_error}
    variables |= result.counts
    attributes: dict[str, str | float] = {"statistic": result.kernel}
    attributes |= {"confidence_level": confidence_level, "error_from": result._units or "rows"}
    attributes |= {} if result.design == "complete" else {"seed": str(result.seed)}
    attributes |= {"omitted": result._omitted} if result._omitted else {}
    curve = storable(variables, xr.DataArray(result.estimate)).assign_attrs(attributes)
    if result.influence is not None:
        curve["influence"] = _influence(result)
    return curve if np.array_equal(curve[axis], rates) else curve.sel({axis: rates})
