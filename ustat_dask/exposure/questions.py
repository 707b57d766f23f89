"""The questions that need tuples, each on the data of a whole survey or of one group."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from ..inference.histograms import Histogram
from .data import Data
from .result import ExposureResult
from .runs import Draw, Settled, settle
from .standard_errors import food_result, quantile_result, share_result
from .tallies import Levels, Shares, joint_excess

_LEAST_WINDOW = 20
"""The consumers on each side of a quantile whose diets tell how the means move it."""


def exceedance(
    substances: Sequence[Hashable],
    limits: Sequence[np.ndarray],
    every: bool,
    n_tuples: int | None,
    seed: int,
    data: Data,
    first_round: int,
) -> ExposureResult:
    """The share past the limits: of `every` substance, or of any. A single one may have a list."""
    draw = Draw(data, substances, 0, seed, first_round)
    beyond = [own >= data.highest(s) for s, own in zip(substances, limits)]
    if limits[0].ndim:
        found = settle(draw, n_tuples, lambda d: (d.above(limits[0]), None), beyond[0])
        return share_result(found, f"share with {substances[0]} above", ("limit", limits[0]))
    event = partial(joint_excess, np.array(limits), len(limits) if every else 1)
    hopeless = any(beyond) if every else all(beyond)
    found = settle(draw, n_tuples, lambda d: (d.shares(event), None), hopeless)
    parts = [f"{substance} > {limit:g}" for substance, limit in zip(substances, limits)]
    return share_result(found, "share with " + (" and " if every else " or ").join(parts))


def mass(
    substances: Sequence[Hashable],
    inside: Levels,
    warns: bool,
    n_tuples: int | None,
    seed: int,
    data: Data,
    first_round: int,
) -> ExposureResult:
    draw = Draw(data, substances, 0, seed, first_round)
    found = settle(draw, n_tuples, lambda d: (d.shares(inside), None))
    return share_result(found, "mass of the region", warns=warns)


def foods_above(
    substance: Hashable, limit: float, n_tuples: int | None, seed: int, data: Data, first_round: int
) -> ExposureResult:
    draw, hopeless = Draw(data, [substance], 0, seed, first_round), limit >= data.highest(substance)
    found = settle(draw, n_tuples, lambda d: (d.by_food(limit, np.inf), None), hopeless)
    return food_result(found, f"foods' shares of {substance} above {limit:g}")


def quantile(
    substance: Hashable,
    q: np.ndarray,
    n_tuples: int | None,
    seed: int,
    data: Data,
    first_round: int,
) -> ExposureResult:
    shares = np.atleast_1d(q)

    def work(draw: Draw) -> tuple[Shares, tuple[np.ndarray, Histogram]]:
        values, histogram = draw.quantiles(shares)
        # At an atom the shares above and from it differ: take the less certain.
        both = draw.above(np.append(values, np.nextafter(values, -1)))
        above, onward = (both.share * (1 - both.share)).reshape(2, -1)
        return both.at(np.arange(len(values)) + len(values) * (onward > above)), (values, histogram)

    draw = Draw(data, [substance], 0, seed, first_round)
    found = settle(draw, n_tuples, work, data.highest(substance) == 0)
    title = f"quantiles of {substance}" if q.ndim else f"{q:g} quantile of {substance}"
    of_means = _influence_of_means(found, shares) if data.chronic else None
    return quantile_result(found, title, shares, ("q", q) if q.ndim else None, of_means)


def _influence_of_means(found: Settled, q: np.ndarray) -> np.ndarray:
    """A mean that is 1% higher raises a quantile by its food's share of 1%, among those near it."""
    draw, (values, histogram) = found.draw, found.extra
    size = draw.data.totals.effective_size
    reach = np.maximum(2 * np.sqrt(q * (1 - q) / size), _LEAST_WINDOW / size)
    lows, highs = np.nextafter(histogram.quantiles(q - reach), -1), histogram.quantiles(q + reach)
    near = [draw.by_food(*ends).share for ends in zip(lows, highs)]
    measured = draw.data.measurements(draw.substances)
    means = np.where(measured.means > 0, measured.means, np.inf)
    return measured.influence(values * np.nan_to_num(near).T / means[:, None])
