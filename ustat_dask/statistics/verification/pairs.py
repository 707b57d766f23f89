"""Loops over a partition's pairs. They count pairs by bin, or add up what each row's pairs do."""

import numpy as np

from ..._utils.jit import compiled, per_row
from ...tuples.tiles import squared_distance
from .rates import bin_of


@compiled
def bins_of_tile(squares: np.ndarray) -> np.ndarray:
    bins = np.empty(squares.shape, np.uint32)
    for i in range(len(squares)):
        for j in range(squares.shape[1]):
            bins[i, j] = bin_of(squares[i, j])
    return bins


@compiled
def count_genuine(
    points: np.ndarray,
    order: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Count the genuine pairs by bin. Between two `edges`, `order` has one piece of an identity."""
    for piece in range(len(edges) - 1):
        for a in range(edges[piece], edges[piece + 1]):
            for b in range(a + 1, edges[piece + 1]):
                masses[bin_of(squared_distance(points, order[a], points, order[b]))] += weights[
                    piece
                ]


@compiled
def count_impostors(
    bins: np.ndarray, own: np.ndarray, others: np.ndarray, above: bool, counts: np.ndarray
) -> None:
    """`own` and `others` are the identities of a tile's rows and columns."""
    for i in range(len(own)):
        for j in range(np.uint64(i + 1 if above else 0), np.uint64(len(others))):
            counts[bins[i, j]] += own[i] != others[j]


@per_row
def _add_accepted(sums: np.ndarray, row: int, at: int, places: np.ndarray, weight: float) -> None:
    for t in range(len(places)):
        sums[2 + t, row] += weight * min(max(places[t] - at, 0.0), 1.0)


@compiled
def sum_genuine(
    points: np.ndarray,
    order: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    first: int,
    ranks: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Per row: the weight of its pairs, their ranks, and how far each threshold accepts them."""
    for piece in range(len(edges) - 1):
        for a in range(edges[piece], edges[piece + 1]):
            for b in range(a + 1, edges[piece + 1]):
                found = int(bin_of(squared_distance(points, order[a], points, order[b])))
                at, weight = min(max(found - first, 0), len(ranks) - 1), weights[piece]
                for row in order[a], order[b]:
                    sums[0, row] += weight
                    sums[1, row] += weight * ranks[at]
                    _add_accepted(sums, row, at, places, weight)


@compiled
def sum_impostors(
    bins: np.ndarray,
    identities: np.ndarray,
    top: int,
    start: int,
    first: int,
    ranks: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up for a tile of impostors what `sum_genuine` does. Every pair has the weight 1."""
    counts, of_ranks, last = sums[0], sums[1], places.max()
    for i in range(len(bins)):
        own, count, total = identities[top + i], 0.0, 0.0
        for j in range(i + 1 if top == start else 0, bins.shape[1]):
            other = np.uint64(start + j)
            if identities[other] == own:
                continue
            at = min(max(int(bins[i, np.uint64(j)]) - first, 0), len(ranks) - 1)
            rank = ranks[np.uint64(at)]
            count, total = count + 1, total + rank
            counts[other] += 1
            of_ranks[other] += rank
            if at < last:
                _add_accepted(sums, top + i, at, places, 1.0)
                _add_accepted(sums, start + j, at, places, 1.0)
        counts[top + i] += count
        of_ranks[top + i] += total
