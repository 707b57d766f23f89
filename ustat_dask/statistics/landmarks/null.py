"""The chance that a mean of features is as long as it is, if it should be 0."""

from functools import reduce

import numpy as np
from scipy import special

from ...inference.dependence import Dependence
from ...inference.tag_sums import Influence, TagSums
from ...inference.time_order import TimeOrder
from ...inference.times import Times

_ENOUGH_REACHED = 10


def tail(statistic: float, weights: np.ndarray) -> float:
    """The tail of a sum of chi-squares with these weights, by the saddlepoint (Kuonen 1999)."""
    from scipy.optimize import brentq  # slow to import

    if not len(weights) or weights.max() <= 0:
        return 1.0
    x, weights = statistic / weights.max(), weights[weights > 1e-12 * weights.max()] / weights.max()
    if x <= 1e-9:
        return 1.0
    if abs(x - weights.sum()) < 1e-3 * np.sqrt(weights @ weights):  # the formula is 0 / 0 there
        return float(special.ndtr(-8 * (weights**3).sum() / (2 * weights @ weights) ** 1.5 / 6))
    # With u = 1 - 2 t, the far tail keeps its digits.
    u = brentq(
        lambda u: (weights / (1 - weights + weights * u)).sum() - x,
        0.5 / x,
        2 + 2 * len(weights) / x,
        xtol=1e-300,
    )
    t, rests = (1 - u) / 2, 1 - weights + weights * u
    w = np.sign(t) * np.sqrt(2 * t * x + np.log(rests).sum())
    v = t * np.sqrt(2 * ((weights / rests) ** 2).sum())
    return float(special.ndtr(-(w + np.log(v / w) / w)))


def among_resamples(statistic: float, resampled: np.ndarray, smooth: float) -> float:
    """The exact p-value among resamples. Past their reach, the `smooth` one goes on from there."""
    reached = int((resampled >= statistic * (1 - 1e-9)).sum())
    exact = (1 + reached) / (1 + len(resampled))
    return exact if reached else min(exact, smooth)


def of_dependent_rows(statistic: float, moves: Influence, dependence: Dependence) -> float:
    """The p-value from how each tag's rows move the mean. In time order they must be centred."""
    if isinstance(dependence, Times):
        dependence, moves = dependence.in_order(moves)
    if not isinstance(dependence, TimeOrder):
        units = reduce(TagSums.merge, moves.values())
        return of_units(statistic, units.sums[units.masses > 0], False)
    each = [dependence.cosines(moves, series)[0] for series in set(dependence.series)]
    return of_units(statistic, np.vstack([own / np.sqrt(len(own)) for own in each]), True)


def of_units(statistic: float, units: np.ndarray, apart: bool) -> float:
    """The p-value from vectors whose products, summed, estimate the covariance of the mean.

    They are the sums of clusters, which add up to the mean; or cosine sums, which are `apart` from
    it. Few units make the eigenvalues too uneven, which their products with each other do not.
    """
    count, lengths = len(units), np.einsum("uf,uf->u", units, units)
    weights = np.linalg.eigvalsh(units @ units.T if count < units.shape[1] else units.T @ units)
    crossed = weights @ weights - lengths @ lengths
    if count < 2 or not crossed > 1e-12 * (weights @ weights):
        return 1.0
    if apart:
        crossed *= (count + 1) / (count - 1)
    stretch = np.sqrt(weights @ weights / crossed)
    return tail(lengths.sum() + (statistic - lengths.sum()) * stretch, weights)
