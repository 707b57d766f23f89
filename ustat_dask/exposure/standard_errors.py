"""From variances by sample to results, with a warning wherever their errors could mislead."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import special

from .._utils.errors import BadValue
from .._utils.messages import warn
from ..designs.sums import RARE
from ..inference.conclusion import underflows
from .result import ExposureResult
from .runs import Data, Settled
from .tallies import Histogram, Shares

Points = tuple[str, np.ndarray] | None


def mean_result(data: Data, substance: Hashable) -> ExposureResult:
    totals, m, at = data.totals, data.measurements([substance]), data.substances.index(substance)
    survey = totals.sums[2, at] * totals.consumers / max(totals.consumers - 1, 1)
    variances = np.array([survey, *(totals.intake[m.food] ** 2 * m.variances / m.sizes), 0])
    title = f"mean exposure to {substance}"
    return _result(data, [substance], title, totals.mean[[at]], variances[:, None], None)


def share_result(
    found: Settled, title: str, points: Points = None, warns: bool = True
) -> ExposureResult:
    draw, shares, *_ = found
    variances = _parts(shares)
    few_tuples, few_consumers = _rare(shares)
    rare = few_tuples | few_consumers
    # Korn and Graubard: the trials that would give this variance, and no more than the
    # consumers, since one who was not asked may pass the limit with any measurement.
    most = 1 / (1 / draw.data.totals.effective_size + 1 / draw.n_tuples)
    spread, whole = shares.share * (1 - shares.share), variances.sum(axis=0)
    worth = np.minimum(spread / np.where(few_tuples, 1, whole), most)
    trials = np.where(few_tuples, most, np.where(few_consumers, worth, np.nan))
    variances[:, few_tuples] = np.nan
    if warns and few_tuples.any():
        warn(
            f"{title}: fewer than {RARE} of the tuples drawn lie on one side"
            f"{_at(points, few_tuples)}, so the errors are NaN. The interval is a binomial one, "
            "which knows of no concentration beyond those measured."
        )
    if warns and (only := few_consumers & ~few_tuples).any():
        warn(
            f"{title}: fewer than {RARE} consumers lie on one side{_at(points, only)}. The errors "
            "are approximate, and the interval is a binomial one."
        )
    options = {"_bounds": (0.0, 1.0), "_trials": _shaped(trials, points)}
    values = shares.share
    return _result(
        draw.data, draw.substances, title, values, variances, points, found, rare, options
    )


def quantile_result(found: Settled, title: str, q: np.ndarray, points: Points) -> ExposureResult:
    """Woodruff's error: that of the share below the quantile, through the quantile function."""
    draw, shares = found.draw, found.shares
    values, histogram = found.extra
    assert isinstance(histogram, Histogram)
    variances = _parts(shares)
    whole, z = variances.sum(axis=0), special.ndtri(0.975)
    reach = z * np.sqrt(whole)
    error = (histogram.quantiles(q + reach) - histogram.quantiles(q - reach)) / (2 * z)
    few_tuples, few_consumers = _rare(shares)
    variances *= error**2 / np.where(few_tuples, np.nan, whole)
    rare = few_tuples | few_consumers | (q + reach >= 1)
    if rare.any():
        warn(
            f"{title}: few consumers, measurements or tuples lie beyond the quantile"
            f"{_at(points, rare)}, so its errors are approximate, or NaN."
        )
    return _result(draw.data, draw.substances, title, values, variances, points, found, rare)


def _rare(shares: Shares) -> tuple[np.ndarray, np.ndarray]:
    # In a small survey every side is small, which the t interval allows for.
    few = np.minimum(RARE, shares.consumers_drawn / 10)
    return shares.unusual_tuples < RARE, shares.unusual_consumers < few


def _at(points: Points, where: np.ndarray) -> str:
    if points is None:
        return ""
    low, high = points[1][where].min(), points[1][where].max()
    return f" at {points[0]} {low:g}" + f" to {high:g}" * bool(high > low)


def _parts(shares: Shares) -> np.ndarray:
    """Noise makes some parts negative. Clipping would inflate the sum, so they shrink to it."""
    parts = np.maximum(shares.variances, 0)
    clipped, whole = parts.sum(axis=0), np.maximum(shares.variances.sum(axis=0), 0)
    return np.vstack([parts * (whole / (clipped + (clipped == 0))), shares.mc_variance])


def _shaped(values: np.ndarray, points: Points) -> Any:
    if points is None:
        return float(values[0])
    values = values.copy()
    values.flags.writeable = False
    return values


def _result(
    data: Data,
    substances: Sequence[Hashable],
    title: str,
    values: np.ndarray,
    variances: np.ndarray,
    points: Points,
    found: Settled | None = None,
    rare: Any = False,
    options: dict[str, Any] | None = None,
) -> ExposureResult:
    pairs = data.pairs(substances)
    sizes = (data.totals.consumers, *(len(data.measured[pair].values) for pair in pairs))
    whole = variances.sum(axis=0) if sizes[0] > 1 else np.full(len(values), np.nan)
    if underflows(values, whole).any():
        raise BadValue("the exposures underflow float64; rescale them")
    # Satterthwaite: a variance that rests on few rows widens the interval.
    rows = np.maximum([data.totals.effective_size, *sizes[1:]], 2)[:, None]
    doubt = ((variances[:-1] / (whole + (whole == 0))) ** 2 / (rows - 1)).sum(axis=0)
    freedom = np.divide(1, doubt, out=np.full(len(values), np.inf), where=doubt > 1e-15)
    known = [False, *(data.measured[pair].known for pair in pairs)]
    unseen = np.array([*(size == 1 and not k for size, k in zip(sizes, known)), False])
    return ExposureResult(
        estimate=_shaped(values, points),
        standard_error=_shaped(np.sqrt(whole), points),
        monte_carlo_error=_shaped(np.sqrt(variances[-1]), points),
        kernel=title,
        design="complete" if found is None else "replacement",
        n_tuples=math.prod(sizes) if found is None else found.draw.n_tuples,
        n_total=math.prod(sizes),
        sizes=sizes,
        seed=0 if found is None else found.draw.seed,
        converged=found is None or found.converged,
        approximate=bool(np.any(rare) or unseen.any()),
        _freedom=_shaped(freedom, points),
        _pairs=tuple(pairs),
        _variances=np.where(unseen[:, None], np.nan, variances),
        _points=points,
        **{"_bounds": (0.0, math.inf), **(options or {})},
    )
