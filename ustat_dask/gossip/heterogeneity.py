"""Whether the sites agree: Cochran's Q, and sites whose scores lie apart from all others."""

import numpy as np
from scipy import special

from .counted import Counted
from .totals import Impossible

_UNIT = 2.0**46
"""Sums are of whole multiples of 1 over this."""
_COARSE_BINS, _LEAST_OVERLAP, _LEAST_ROWS = 10, 0.25, 10
_ROWS_A_DEVIATION = 5
"""A site's rows must be so many times the noise in their number, to tell anything."""


def terms_of(own: Counted | None, pooled: Counted, noise: float) -> np.ndarray:
    """What a site adds to four sums: 1, w, w d and w d^2, where its value is d above the pooled."""
    if own is None or not (unit := _variance(pooled)) > 0:
        return np.zeros(4, np.int64)
    sizes = np.array(own.found.sizes)
    if sizes.min() < max(_ROWS_A_DEVIATION * (noise * own.moves[0].size) ** 0.5, 2):
        return np.zeros(4, np.int64)
    # Few rows can show far too small a variance, so it is at least that of as many pooled rows.
    usual = pooled.variances @ (pooled.found.sizes / sizes) + own.found.mc_variance.item()
    weight = min(unit / np.fmax(usual, _variance(own)), 1)
    gap = (own.found.value - pooled.found.value).item()
    return np.append(1, np.rint(_UNIT * weight * gap ** np.arange(3))).astype(np.int64)


def _variance(counted: Counted) -> float:
    return float((counted.found.data_variance + counted.found.mc_variance).item())


def cochran(sums: np.ndarray, pooled: Counted, sites: int) -> tuple[float, float]:
    """Q and its p-value, from the totals of those terms. NaN unless two sites have a value."""
    count, (weight, first, second) = sums[0], sums[1:] / _UNIT
    if not (0 <= count <= sites and 0 <= weight <= count and 0 <= second <= 4.001 * count):
        raise Impossible("the sums for the test of heterogeneity are out of their range")
    if count < 2 or not weight:
        return np.nan, np.nan
    statistic = max(second - first**2 / weight, 0) / _variance(pooled)
    return statistic, special.chdtrc(count - 1, statistic)


def lies_apart(own: np.ndarray, total: np.ndarray, noise: float) -> bool:
    """Whether a site's histogram, of shape (samples, bins), hardly overlaps that of the others.

    A score on another scale leaves the site's own value as it is. `noise` is the variance of the
    total number of rows in a sample.
    """
    both = np.array([own, total - own], float)
    both = both[:, both.sum(axis=2).min(axis=0).argmax()]  # the sample that both have most of
    rows = both.sum(axis=1, keepdims=True)
    if rows.min() < max(_ROWS_A_DEVIATION * noise**0.5, _LEAST_ROWS):
        return False
    mixed = np.maximum(both / rows, 0).sum(axis=0)
    coarse = ((mixed.cumsum() - mixed / 2) / mixed.sum() * _COARSE_BINS).astype(int)
    return bool(
        np.minimum(*(np.bincount(coarse, side) for side in both / rows)).sum() < _LEAST_OVERLAP
    )
