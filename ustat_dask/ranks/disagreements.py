"""How far each rating is from the others of its item, and from all of its group.

Each function takes the ratings, the number of each one's item, its share of its group's weight,
and the edges of the groups. An item lies in one group.
"""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.errors import BadValue, PastLimit
from .._utils.hashing import combined, numbered
from .._utils.sorting import sort_order
from .._utils.sums import segment_numbers, segment_sums
from .sums import sums_by_rank

Distance = Callable[[float, float], float] | Callable[[str, str], float]
_MOST_DISTINCT, _VALUES_AT_ONCE = 2048, 2**22


class Disagreements(NamedTuple):
    within: np.ndarray
    """Each rating's mean distance from the others of its item."""
    across: np.ndarray
    """That from all of its group, itself too."""
    shifts: tuple[np.ndarray | float, np.ndarray | float] = (0.0, 0.0)
    """How its weight moves the means of those two, by moving the distances themselves."""


def _others(items: np.ndarray) -> np.ndarray:
    return np.maximum(np.bincount(items) - 1, 1)[items]


def by_equality(
    hashes: np.ndarray, items: np.ndarray, shares: np.ndarray, edges: np.ndarray
) -> Disagreements:
    in_item, in_group = (
        numbered(combined([own.astype(np.uint64), hashes]))[0]
        for own in (items, segment_numbers(edges))
    )
    unlike = np.bincount(items)[items] - np.bincount(in_item)[in_item]
    whole = np.bincount(segment_numbers(edges), shares).repeat(np.diff(edges))
    return Disagreements(unlike / _others(items), whole - np.bincount(in_group, shares)[in_group])


def _gaps(
    values: np.ndarray, items: np.ndarray, shares: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the mean of the item, and from that of the group."""
    counted = np.where(shares > 0, values, -np.inf)
    values = values - np.maximum.reduceat(counted, edges[:-1]).repeat(np.diff(edges))
    values[shares == 0] = 0
    of_group = segment_sums(shares * values, edges).repeat(np.diff(edges))
    return values - (np.bincount(items, values) / np.bincount(items))[items], values - of_group


def by_squares(
    values: np.ndarray, items: np.ndarray, shares: np.ndarray, edges: np.ndarray
) -> Disagreements:
    near, far = (own**2 for own in _gaps(values.astype(float), items, shares, edges))
    within = (np.bincount(items)[items] * near + np.bincount(items, near)[items]) / _others(items)
    return Disagreements(within, far + segment_sums(shares * far, edges).repeat(np.diff(edges)))


def by_rank(
    keys: np.ndarray, items: np.ndarray, shares: np.ndarray, edges: np.ndarray
) -> Disagreements:
    order, keys = sort_order(keys, edges)

    def net_below(masses: np.ndarray) -> np.ndarray:
        (below, _, above), net = sums_by_rank(keys, masses[order], edges), np.empty(len(keys))
        net[order] = (below - above) / 2
        return net

    def shift(slopes: np.ndarray) -> np.ndarray:
        """From the derivatives by each rank."""
        return -net_below(slopes) - segment_sums(slopes * ranks, edges).repeat(np.diff(edges))

    ranks = net_below(shares)
    near, far = (4 * shares * own for own in _gaps(ranks, items, shares, edges))
    shifts = shift(near * (1 + 1 / _others(items))), shift(far)
    return by_squares(ranks, items, shares, edges)._replace(shifts=shifts)


def by_distance(
    distance: Distance, values: np.ndarray, items: np.ndarray, shares: np.ndarray, edges: np.ndarray
) -> Disagreements:
    distinct, codes = np.unique(values, return_inverse=True)
    table = _table(distance, distinct.tolist())

    def sums(sets: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """For each rating, of its distances from those of its set, by their masses."""
        tally, found = sparse.csr_array((masses, (sets, codes))), np.empty(len(codes))
        step = _VALUES_AT_ONCE // len(table)
        for top in range(0, tally.shape[0], step):
            own = np.flatnonzero(sets // step == top // step)
            found[own] = (tally[top : top + step] @ table)[sets[own] - top, codes[own]]
        return found

    within = sums(items, np.ones(len(items))) / _others(items)
    return Disagreements(within, sums(segment_numbers(edges), shares))


def _table(distance: Distance, ratings: list[Any]) -> np.ndarray:
    if len(ratings) > _MOST_DISTINCT:
        raise PastLimit(
            f"a function of two ratings takes up to {_MOST_DISTINCT:,} distinct ones, not "
            f"{len(ratings):,}; round them"
        )
    table = np.empty((len(ratings), len(ratings)))
    for (i, a), (j, b) in combinations_with_replacement(enumerate(ratings), 2):
        table[i, j] = table[j, i] = own = float(distance(a, b))
        is_sound = 0 <= own < math.inf and (i != j or own == 0)
        if not is_sound or (j == i + 1 and not math.isclose(own, distance(b, a))):
            raise BadValue(
                f"the distance of {a!r} and {b!r} is {own:g}; it must be finite, not negative, "
                "the same both ways, and 0 for equal ratings"
            )
    return table
