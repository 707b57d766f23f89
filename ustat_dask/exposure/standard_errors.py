"""Results from variances by sample, with a warning wherever their errors could mislead."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from .._utils.errors import BadValue, Undefined
from .._utils.messages import warn
from ..inference.conclusion import as_labels, shaped
from ..inference.flags import Flag, flagged
from ..inference.moments import Powers
from ..inference.non_modal import RARE
from ..inference.result_rows import underflows
from ..inference.summaries import weighted_direction
from ..inference.tails import inflation_of, tails_of
from ..inference.units import DataError
from .data import Data, survey_influence
from .result import ExposureResult
from .runs import Settled
from .tallies import Shares, of_clusters

Points = tuple[str, np.ndarray] | None


class _Found(NamedTuple):
    title: str
    points: Points
    values: np.ndarray
    variances: np.ndarray
    """From the survey, each pair's measurements and the draw; statistics on the last axis."""
    influence: Sequence[Powers]
    """Of the survey's units, and of each pair's measurements."""
    by_measurement: np.ndarray
    by_cluster: np.ndarray
    """These two are as in `Shares`."""


def mean_result(data: Data, substance: Hashable) -> ExposureResult:
    totals, m = data.totals, data.measurements([substance])
    expected = totals.expected[data.substances.index(substance)]
    survey = survey_influence(expected)
    variance = survey.variance if survey.size > 1 else np.zeros(1)
    error, by_cluster = _cluster_error(data, substance)
    if error is not None:
        variance, survey = error.variance, error.influence[0]
    influence = m.influence(totals.intake[m.food, None])
    measured = list(map(Powers.of, m.by_pair(influence)))
    variances = np.array([variance, *_variances(measured), np.zeros(1)])
    title, sources = f"mean exposure to {substance}", [survey, *measured]
    found = _Found(title, None, expected.mean, variances, sources, influence, by_cluster)
    return _result(data, [substance], found, error)


def _variances(influence: Sequence[Powers]) -> list[np.ndarray]:
    return [own.variance if own.size > 1 else 0 * own.root for own in influence]


def _cluster_error(data: Data, substance: Hashable) -> tuple[DataError | None, np.ndarray]:
    expected = data.totals.expected[data.substances.index(substance)]
    if expected.summary.by_tag is None:
        return None, np.zeros((0, 1))
    influence = expected.influence(expected, weighted_direction(expected))
    return of_clusters(data.dependence, influence._replace(sums=influence.sums[:, 0]))


def _about(settled: Settled, title: str) -> str:
    """The subject of a warning."""
    data = settled.draw.data
    return title if data.survey.group is None else f"{title}, in {data.name}"


def share_result(
    settled: Settled, title: str, points: Points = None, warns: bool = True
) -> ExposureResult:
    draw, shares, *_ = settled
    variances = _parts(shares)
    few_tuples, few_units = _rare(settled)
    # Korn and Graubard: the trials that would give this variance, and no more than the
    # consumers or clusters, since one not asked may pass the limit with any measurement.
    most = 1 / (1 / _most_trials(draw.data, draw.substances[0]) + 1 / (draw.n_tuples or math.inf))
    of_one_trial, whole = shares.share * (1 - shares.share), variances.sum(axis=0)
    worth = np.minimum(of_one_trial / np.where(few_tuples | (whole == 0), 1, whole), most)
    trials = np.where(few_tuples, most, np.where(few_units, worth, np.nan))
    variances[:, few_tuples] = np.nan
    if warns and few_tuples.any():
        warn(
            f"{_about(settled, title)}: {_too_few(settled)} on one side"
            f"{_at(points, few_tuples)}, so the errors are NaN. The interval is a binomial one, "
            "which knows of no concentration beyond those measured."
        )
    if warns and (only := few_units & ~few_tuples).any():
        warn(
            f"{_about(settled, title)}: {_few_units(settled)} lie on one side"
            f"{_at(points, only)}. The errors are approximate, and the interval is a binomial one."
        )
    found = _Found(title, points, shares.share, variances, _influence(shares), *shares[-2:])
    result = _drawn_result(settled, found, few_tuples | few_units)
    return replace(result, _bounds=(0.0, 1.0), _binomial_trials=shaped(trials, points is not None))


def _most_trials(data: Data, substance: Hashable) -> float:
    """A stratified survey has few large clusters, so it counts consumers over the design effect."""
    totals, (error, _) = data.totals, _cluster_error(data, substance)
    if error is None or not data.survey.stratified or not error.variance[0] > 0:
        return totals.effective_units
    independent = survey_influence(totals.expected[data.substances.index(substance)]).variance
    worth = totals.effective_size * min(independent[0] / error.variance[0], 1)
    return max(float(worth), totals.effective_units)


def _least_units(shares: Shares) -> np.ndarray:
    """The fewest units a side needs. In a small survey all sides are small, as t allows for."""
    return np.minimum(RARE, shares.units_drawn / 10)


def _few_units(settled: Settled) -> str:
    units = "consumers" if settled.draw.data.survey.ids is None else "clusters"
    return f"fewer than {math.ceil(_least_units(settled.shares).max())} {units}"


def _too_few(settled: Settled) -> str:
    drawn = settled.draw.n_tuples is not None
    return f"fewer than {RARE} of the tuples drawn lie" if drawn else "no exposure lies"


def food_result(settled: Settled, title: str) -> ExposureResult:
    draw, shares, *_ = settled
    variances, (few_tuples, few_units) = _parts(shares), _rare(settled)
    variances[:, few_tuples] = np.nan
    if not shares.unusual_tuples.any() and draw.data.survey.group is None:
        drawn = "" if draw.n_tuples is None else " that was drawn"
        raise Undefined(f"{title} are undefined: no exposure{drawn} lies above the limit")
    if few_tuples.any():
        warn(
            f"{_about(settled, title)}: {_too_few(settled)} above the limit, so the errors are NaN"
        )
    elif few_units.any():
        warn(
            f"{_about(settled, title)}: {_few_units(settled)} pass the limit, so the errors "
            "are approximate"
        )
    foods = "food", as_labels([food for _, food in draw.data.pairs(draw.substances)])
    found = _Found(title, foods, shares.share, variances, _influence(shares), *shares[-2:])
    result = _drawn_result(settled, found, few_tuples | few_units)
    flags = np.asarray(result._doubts) | flagged(Flag.AT_A_BOUND, np.isin(shares.share, (0, 1)))
    return replace(result, _bounds=(0.0, 1.0), _doubts=flags)


def quantile_result(
    settled: Settled, title: str, q: np.ndarray, points: Points, of_means: np.ndarray | None
) -> ExposureResult:
    """Woodruff's error: that of the share below the quantile, through the quantile function.

    In the chronic model the measurements' influence is known directly, as `of_means`.
    """
    shares, (values, histogram) = settled.shares, settled.extra
    variances, influence = _parts(shares), _influence(shares)
    if of_means is not None:
        variances[1:] = 0
    whole, z = variances.sum(axis=0), special.ndtri(0.975)
    reach = z * np.sqrt(np.nan_to_num(whole))
    error = (histogram.quantiles(q + reach) - histogram.quantiles(q - reach)) / (2 * z)
    few_tuples, few_units = _rare(settled)
    slope = error / np.sqrt(np.where(few_tuples, np.nan, np.where(whole == 0, 1, whole)))
    variances, by_measurement = variances * slope**2, shares.by_measurement * slope
    if of_means is not None:
        m = settled.draw.data.measurements(settled.draw.substances)
        survey = influence[0]._replace(root=influence[0].root * np.nan_to_num(slope))
        influence, by_measurement = [survey, *map(Powers.of, m.by_pair(of_means))], of_means
        variances[1:-1] = _variances(influence[1:])
    rare = few_tuples | few_units | (q + reach >= 1)
    if rare.any():
        warn(
            f"{_about(settled, title)}: few consumers, measurements or tuples lie beyond the "
            f"quantile{_at(points, rare)}, so its errors are approximate, or NaN."
        )
    links = by_measurement, shares.by_cluster * slope
    return _drawn_result(settled, _Found(title, points, values, variances, influence, *links), rare)


def _rare(settled: Settled) -> tuple[np.ndarray, np.ndarray]:
    """Where too few tuples lie on one side for an error; and where few consumers or clusters."""
    shares, least = settled.shares, 1 if settled.draw.n_tuples is None else RARE
    return shares.unusual_tuples < least, shares.unusual_units < _least_units(shares)


def _at(points: Points, where: np.ndarray) -> str:
    if points is None:
        return ""
    low, high = points[1][where].min(), points[1][where].max()
    return f" at {points[0]} {low:g} to {high:g}" if high > low else f" at {points[0]} {low:g}"


def _parts(shares: Shares) -> np.ndarray:
    """Noise makes some parts negative. Clipping would inflate the sum, so they shrink to it."""
    parts = np.maximum(shares.variances, 0)
    clipped, whole = parts.sum(axis=0), np.maximum(shares.variances.sum(axis=0), 0)
    return np.vstack([parts * (whole / np.where(clipped, clipped, 1)), shares.mc_variance])


def _influence(shares: Shares) -> list[Powers]:
    """Each source counts by its variance, without the noise of the draw."""
    roots = np.sqrt(np.maximum(shares.variances, 0))
    return list(map(Powers, shares.sizes.min(axis=1), roots, shares.third, shares.fourth))


def _drawn_result(settled: Settled, found: _Found, rare: np.ndarray) -> ExposureResult:
    draw = settled.draw
    clusters, _ = _cluster_error(draw.data, draw.substances[0])
    result, several = _result(draw.data, draw.substances, found, clusters), found.points is not None
    flags = np.where(np.isnan(found.variances[0]), Flag.RARE.value, Flag.DEGENERATE.value) * rare
    result = replace(
        result,
        approximate=result.approximate or bool(rare.any()),
        _doubts=shaped(flags | np.asarray(result._doubts), several),
    )
    if draw.n_tuples is None:
        return result
    return replace(
        result,
        design="replacement",
        n_tuples=draw.n_tuples,
        seed=draw.seed,
        converged=settled.converged,
    )


def _result(
    data: Data, substances: Sequence[Hashable], found: _Found, clusters: DataError | None
) -> ExposureResult:
    """The result as if every tuple had been used."""
    pairs, variances, several = data.pairs(substances), found.variances, found.points is not None
    sizes = (data.totals.consumers, *(len(data.measured[pair].values) for pair in pairs))
    whole = variances.sum(axis=0) if sizes[0] > 1 else np.full(len(found.values), np.nan)
    if underflows(found.values, whole).any():
        raise BadValue("the exposures underflow float64; rescale them")
    units = data.totals.effective_size
    if clusters is not None:
        units = float(clusters.freedom) + 1
        for warning in clusters.warnings:
            warn(warning.replace("the survey", data.name, 1))
    # Satterthwaite: a variance that rests on few rows widens the interval.
    rows = np.maximum([units, *sizes[1:]], 2)[:, None]
    doubt = ((variances[:-1] / np.where(whole, whole, 1)) ** 2 / (rows - 1)).sum(axis=0)
    freedom = np.divide(1, doubt, out=np.full(len(whole), np.inf), where=doubt > 1e-15)
    tails = tails_of(found.influence)
    if clusters is not None:  # they hide their own influence, but not that of the measurements
        hidden = variances[0] * (clusters.tails.inflation**2 - 1)
        tails = tails._replace(inflation=inflation_of(whole + hidden, whole))
    unseen = [
        False,
        *(size == 1 and not data.measured[p].known for p, size in zip(pairs, sizes[1:])),
    ]
    flags = flagged(Flag.DEGENERATE, any(unseen)) | flagged(Flag.NO_ERROR, sizes[0] == 1)
    flags |= np.uint16(0 if clusters is None else clusters.flags)
    return ExposureResult(
        estimate=shaped(found.values, several),
        standard_error=shaped(np.sqrt(whole), several),
        monte_carlo_error=shaped(np.sqrt(variances[-1]), several),
        kernel=found.title,
        design="complete",
        n_tuples=data.count_tuples(substances),
        n_total=data.count_tuples(substances),
        sizes=sizes,
        seed=0,
        converged=True,
        approximate=any(unseen),
        _freedom=shaped(freedom, several),
        _bounds=(0.0, math.inf),
        _skew=shaped(tails.skew, several),
        _inflation=shaped(tails.inflation, several),
        _null_error=shaped(np.zeros(len(whole)), several),
        _adjusted_freedom=shaped(np.fmin(freedom, tails.freedom), several),
        _trials=shaped(np.full(len(whole), data.totals.effective_units), several),
        _units="" if clusters is None else clusters.units,
        _pairs=tuple(pairs),
        _variances=np.where(np.array([*unseen, False])[:, None], np.nan, variances),
        _points=found.points,
        _doubts=shaped(np.full(len(whole), flags), several),
        _links=np.vstack(
            [data.measurements(substances).scaled(found.by_measurement), found.by_cluster]
        ),
        unit=data.unit(substances),
    )
