"""The mass below, tied with and above each row, for rows in the order of their keys."""

from itertools import pairwise

import numpy as np

from .._utils.jit import compiled, read_only

_MOST_PLAIN_ROWS = 2**12
"""Up to so many rows of one group or two, compiling the loop would cost more than it saves."""


def sums_by_rank(keys: np.ndarray, masses: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The three sums within each group, of shape (3, rows). Groups lie between the `edges`."""
    if len(edges) <= 3 and len(keys) <= _MOST_PLAIN_ROWS:
        groups = (slice(*own) for own in pairwise(edges))
        return np.hstack([plain_sums_by_rank(keys[own], masses[own]) for own in groups])
    sums = np.empty((3, len(keys)))
    _sums_by_rank(read_only(keys), read_only(masses), read_only(edges), sums)
    return sums


def plain_sums_by_rank(keys: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The `sums_by_rank` of one group, in NumPy."""
    _, ranks = np.unique(keys, return_inverse=True)
    tied = np.bincount(ranks, masses)
    below, above = np.append(0, tied.cumsum()[:-1]), np.append(tied[::-1].cumsum()[-2::-1], 0)
    return np.array([below[ranks], tied[ranks], above[ranks]], float)


@compiled
def _sums_by_rank(
    keys: np.ndarray, masses: np.ndarray, edges: np.ndarray, sums: np.ndarray
) -> None:
    """Each side is summed from its own end, since the total less the other would lose digits."""
    below, tied, above = sums[0], sums[1], sums[2]
    for group in range(len(edges) - 1):
        first, stop = edges[group], edges[group + 1]
        passed = run = 0.0
        for i in range(first, stop):
            if i > first and keys[i] != keys[i - 1]:
                passed, run = passed + run, 0.0
            run += masses[i]
            below[i], tied[i] = passed, run
        passed = run = 0.0
        for i in range(stop - 1, first - 1, -1):
            if i == stop - 1 or keys[i] != keys[i + 1]:  # the last of a run has seen all its ties
                passed, run = passed + run, tied[i]
            above[i], tied[i] = passed, run


def net_below(masses: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mass in lower bins less that in higher ones, for each bin of a histogram."""
    return 2 * masses.cumsum(axis) - masses - masses.sum(axis, keepdims=True)
