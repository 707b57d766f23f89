"""Counts as the parts of a sum, and the totals that no honest sites could give."""

from collections.abc import Sequence

import numpy as np

from .sums import Rounds

_MOST_ROWS = 2**48
_DEVIATIONS = 30
"""Laplace noise passes so many of its standard deviations less than once in 10^18 times."""


class Impossible(Exception):
    """Says what the totals show."""


def totals_of(arrays: Sequence[np.ndarray]) -> Rounds[list[np.ndarray]]:
    """The total of each array, in one round."""
    total = yield np.concatenate([np.ravel(own) for own in arrays]).astype(np.int64)
    parts = np.split(total, np.cumsum([np.size(own) for own in arrays])[:-1])
    return [part.reshape(np.shape(own)) for part, own in zip(parts, arrays)]


def check_counts(
    totals: Sequence[np.ndarray], noise: float, sizes: np.ndarray | None
) -> np.ndarray:
    """The rows of each sample, which lie along the first axis of every histogram.

    `noise` is the variance of a count. `sizes` are those that earlier totals have shown.
    """
    for own in totals:
        if own.min() < -_DEVIATIONS * noise**0.5 or own.max() > _MOST_ROWS:
            raise Impossible("a total count is negative, or beyond any number of rows")
        rows = own.reshape(len(own), -1).sum(axis=1)
        sizes = rows if sizes is None else sizes
        cells = max(each.size for each in totals)
        if (abs(rows - sizes) > _DEVIATIONS * (2 * cells * noise) ** 0.5).any():
            raise Impossible("two totals of the same rows differ in their number")
    return np.asarray(sizes)
