"""Loops over a partition's pairs. They count pairs by bin, or add up what each row's pairs do."""

import numpy as np

from ..._utils.jit import compiled, per_row
from ..._utils.sums import segment_numbers
from ...tuples.tiles import paired_squares, squared_distance
from .rates import BINS, DROPPED_BITS, bin_of


@compiled
def bins_of_tile(squares: np.ndarray) -> np.ndarray:
    bins = np.empty(squares.shape, np.uint32)
    for i in range(len(squares)):
        for j in range(squares.shape[1]):
            bins[i, j] = bin_of(squares[i, j])
    return bins


@bins_of_tile.in_numpy(2)
def _(squares: np.ndarray) -> np.ndarray:
    bits = squares.astype(np.float32).view(np.uint32) & np.uint32(2**31 - 1)
    return np.minimum((bits + 2 ** (DROPPED_BITS - 1)) >> DROPPED_BITS, BINS - 1)


def _genuine_steps(points: np.ndarray, order: np.ndarray, edges: np.ndarray, *rest: object) -> int:
    return int((np.diff(edges) ** 2).sum()) * (points.shape[1] + 16)


def _genuine(
    points: np.ndarray, order: np.ndarray, edges: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The two rows of every genuine pair, its bin and its weight."""
    pieces, places = segment_numbers(edges), np.arange(edges[0], edges[-1])
    later = edges[pieces + 1] - places - 1
    a = places.repeat(later)
    b = a + 1 + np.arange(len(a)) - (later.cumsum() - later).repeat(later)
    bins = bins_of_tile(paired_squares(points, order[a], points, order[b]))
    return order[a], order[b], bins, weights[pieces].repeat(later)


def _what_pairs_add(at: np.ndarray, ranks: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
    at = np.clip(at, 0, len(ranks) - 1)
    return [np.ones(at.shape), ranks[at], *(np.clip(place - at, 0, 1) for place in places)]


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


@count_genuine.in_numpy(3, _genuine_steps)
def _(*arguments: np.ndarray) -> None:
    np.add.at(arguments[-1], *_genuine(*arguments[:-1])[2:])


@compiled
def count_impostors(
    bins: np.ndarray, own: np.ndarray, others: np.ndarray, above: bool, counts: np.ndarray
) -> None:
    """`own` and `others` are the identities of a tile's rows and columns."""
    for i in range(len(own)):
        for j in range(np.uint64(i + 1 if above else 0), np.uint64(len(others))):
            counts[bins[i, j]] += own[i] != others[j]


@count_impostors.in_numpy(10, lambda bins, *rest: bins.size)
def _(
    bins: np.ndarray, own: np.ndarray, others: np.ndarray, above: bool, counts: np.ndarray
) -> None:
    differ = own[:, None] != others
    np.add.at(counts, bins[np.triu(differ, 1) if above else differ], counts.dtype.type(1))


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


@sum_genuine.in_numpy(6, _genuine_steps)
def _(*arguments: np.ndarray) -> None:
    (a, b, bins, weights), (first, ranks, places, sums) = _genuine(*arguments[:4]), arguments[4:]
    for total, own in zip(sums, _what_pairs_add(bins.astype(int) - first, ranks, places)):
        np.add.at(total, np.column_stack([a, b]).ravel(), (weights * own).repeat(2))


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


@sum_impostors.in_numpy(5, lambda bins, *rest: bins.size * len(rest[-1]))
def _(*arguments: np.ndarray) -> None:
    bins, identities, top, start, first, ranks, places, sums = arguments
    rows, others = slice(top, top + len(bins)), slice(start, start + bins.shape[1])
    differ = identities[rows, None] != identities[others]
    differ = np.triu(differ, 1) if top == start else differ
    for total, own in zip(sums, _what_pairs_add(bins.astype(int) - first, ranks, places)):
        total[rows] += (own * differ).sum(axis=1)
        total[others] += (own * differ).sum(axis=0)
