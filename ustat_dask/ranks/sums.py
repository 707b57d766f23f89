"""The mass below, tied with and above each row, for rows in the order of their keys."""

import numpy as np

from .._utils.jit import in_place, read_only
from .._utils.sums import run_edges, segment_numbers, sums_after, sums_before


def sums_by_rank(keys: np.ndarray, masses: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The three sums within each group, of shape (3, rows). Groups lie between the `edges`."""
    sums, masses = np.empty((3, len(keys))), masses.astype(float, copy=False)
    _sums_by_rank(read_only(keys), read_only(masses), read_only(edges), sums)
    return sums


@in_place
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


@_sums_by_rank.in_numpy(10)
def _(keys: np.ndarray, masses: np.ndarray, edges: np.ndarray, sums: np.ndarray) -> None:
    runs = run_edges(keys, edges)
    ranks, groups = segment_numbers(runs), np.searchsorted(runs, edges)
    tied = np.bincount(ranks, masses, len(runs) - 1)
    for out, own in zip(sums, (sums_before(tied, groups), tied, sums_after(tied, groups))):
        out[:] = own[ranks]


def earlier_sums(levels: np.ndarray, masses: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each row, the mass of the earlier rows of its group that have a lower level.

    It is the plain form of a sweep with a tree. Two rows meet at the first bit in which their
    levels differ, and rows that share the bits before it are kept together, in their order.
    """
    bits, places = int(levels.max(initial=0)).bit_length(), np.arange(len(levels))
    keys, sums = segment_numbers(edges) << bits | levels, np.zeros(len(levels), masses.dtype)
    for bit in reversed(range(bits)):
        high, together = (keys >> bit & 1).astype(bool), run_edges(keys >> bit + 1)
        low = masses * ~high
        passed = low.cumsum() - low
        sums += (passed - passed[together[:-1]].repeat(np.diff(together))) * high
        order = np.append(np.flatnonzero(~high), np.flatnonzero(high))
        keys, masses, sums, places = keys[order], masses[order], sums[order], places[order]
    sums[places] = sums.copy()
    return sums


def net_below(masses: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mass in lower bins less that in higher ones, for each bin of a histogram."""
    return 2 * masses.cumsum(axis) - masses - masses.sum(axis, keepdims=True)
