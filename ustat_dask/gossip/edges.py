"""Edges that no site chooses, from the totals of bins that are cut finer and finer."""

from collections.abc import Sequence

import numpy as np

from .._utils.bins import Bins
from .sums import Rounds
from .totals import check_counts, totals_of

_LEADING_BITS = 12
"""A float's sign and exponent."""
_FEW_ROWS, _MOST_PARTS = 4, 2**15


def counts_in(bins: Bins, samples: Sequence[np.ndarray]) -> np.ndarray:
    """Of shape (samples, bins), from the keys of each sample."""
    return np.array([np.bincount(bins.of_keys(keys), minlength=bins.size) for keys in samples])


def found_edges(
    columns: Sequence[Sequence[np.ndarray]], least: int, most: int
) -> Rounds[tuple[list[np.ndarray], np.ndarray]]:
    """The edges of each column, given its keys in each sample; and the rows of each sample.

    A bin is heavy if it holds over one part in `least` of a sample, or a smaller part of a very
    large one, down to one in `most`. It is cut until it is light, or holds one value.
    """
    first = np.arange(1, 2**_LEADING_BITS, dtype=np.uint64) << np.uint64(64 - _LEADING_BITS)
    edges, sizes, parts = [first] * len(columns), None, 4
    while True:
        bins = list(map(Bins.of, edges))
        totals = yield from totals_of(list(map(counts_in, bins, columns)))
        sizes = check_counts(totals, 0.0, sizes)
        # What bins hide falls as the square of their number, and the error as the root of the rows.
        count = np.clip(8 * sizes**0.25, least, most)
        loads = [
            (own / np.maximum(sizes / count, _FEW_ROWS)[:, None]).max(axis=0) for own in totals
        ]
        if not any(((load > 1) & ~own.points).any() for load, own in zip(loads, bins)):
            return list(map(_joined, edges, loads)), sizes
        parts *= 2  # so that a value which many rows share is soon found
        edges = [_finer(own, load, parts) for own, load in zip(bins, loads)]


def _finer(bins: Bins, loads: np.ndarray, least_parts: int) -> np.ndarray:
    """The edges with each heavy bin cut evenly, and each run of empty bins as one."""
    ends, heavy = [0, *bins.edges.tolist(), 2**64], np.flatnonzero((loads > 1) & ~bins.points)
    edges = set(bins.edges[loads[:-1] + loads[1:] > 0].tolist())
    for at in heavy.tolist():
        parts = max(4 * int(loads[at]), min(least_parts, _MOST_PARTS // len(heavy)))
        edges.update(range(ends[at], ends[at + 1], -((ends[at] - ends[at + 1]) // parts)))
    return np.array(sorted(edges - {0}), np.uint64)


def _joined(edges: np.ndarray, loads: np.ndarray) -> np.ndarray:
    """Light bins are joined until they are about full. A heavy one keeps both its edges."""
    passed = np.floor(loads.cumsum()[:-1])
    return edges[(np.diff(passed, prepend=0) > 0) | (loads[1:] > 1)]
