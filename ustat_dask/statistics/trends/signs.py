"""Mann and Kendall's sums of signs, for many series.

The rows of a series lie season by season, and within a season in the order of x, then y. `seasons`
has the edges of all seasons, and `firsts` each series' first season.
"""

import numpy as np

from ..._utils.jit import compiled, per_row


@compiled
def _ties(values: np.ndarray) -> tuple[float, float]:
    """The sums of t (t - 1), and of that times t - 2, over the runs of t equal, rising values."""
    twos = threes = before = 0.0
    for i in range(1, len(values)):
        before = before + 1 if values[i] == values[i - 1] else 0.0
        twos, threes = twos + 2 * before, threes + 3 * before * (before - 1)
    return twos, threes


@per_row
def _up_to(tree: np.ndarray, rank: int) -> int:
    count = 0
    while rank > 0:
        count, rank = count + tree[rank], rank & (rank - 1)
    return count


@compiled
def _net_before(x: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Per row, the rows of an earlier x that rank below it, less those that rank above."""
    tree, equal = np.zeros(len(x) + 1, np.int32), np.zeros(len(x) + 1, np.int32)
    net, seen = np.empty(len(x)), 0
    for i in range(len(x)):
        while x[seen] != x[i]:
            rank, seen = ranks[seen], seen + 1
            equal[rank] += 1
            while rank < len(tree):
                tree[rank] += 1
                rank += rank & -rank
        net[i] = 2 * _up_to(tree, ranks[i] - 1) + equal[ranks[i]] - seen
    return net


@compiled
def _ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values' ranks from 1, equal for equal values; and the values in order."""
    order, ranks, rank = np.argsort(values), np.empty(len(values), np.int64), 0
    for i in range(len(order)):
        rank += i == 0 or values[order[i]] != values[order[i - 1]]
        ranks[order[i]] = rank
    return ranks, values[order]


@compiled
def sums_of_signs(
    x: np.ndarray, y: np.ndarray, seasons: np.ndarray, firsts: np.ndarray
) -> np.ndarray:
    """Per series: S, its variance without a trend, and the pairs that differ in x, and in y."""
    sums = np.zeros((4, len(firsts) - 1))
    for s in range(len(firsts) - 1):
        for season in range(firsts[s], firsts[s + 1]):
            own_x, own_y = x[seasons[season] : seasons[season + 1]], y[seasons[season] :]
            ranks, rising = _ranked(own_y[: len(own_x)])
            (x2, x3), (y2, y3), n = _ties(own_x), _ties(rising), float(len(own_x))
            twos, threes = n * (n - 1), n * (n - 1) * (n - 2)
            sums[0, s] += _net_before(own_x, ranks).sum()
            sums[1, s] += (twos - x2) * (twos - y2) / max(2 * twos, 1)
            sums[1, s] += (threes - x3) * (threes - y3) / max(9 * threes, 1)
            sums[2, s] += (twos - x2) / 2
            sums[3, s] += (twos - y2) / 2
    return sums


@compiled
def signs_by_row(x: np.ndarray, y: np.ndarray, seasons: np.ndarray) -> np.ndarray:
    """Each row's sum of sign(dx) sign(dy) over the others of its season."""
    sums = np.zeros(len(x))
    for season in range(len(seasons) - 1):
        own = slice(seasons[season], seasons[season + 1])
        ranks, _ = _ranked(y[own])
        after = _net_before(x[own][::-1].copy(), ranks[::-1].copy())[::-1]
        sums[own] = _net_before(x[own].copy(), ranks) - after
    return sums


@compiled
def centred_ranks(values: np.ndarray, sizes: np.ndarray, seasons: np.ndarray) -> np.ndarray:
    """The midranks within each season as shares, about 0.

    They are all 0 where the values differ by no more than the rounding of numbers of these `sizes`.
    """
    found = np.zeros(len(values))
    for season in range(len(seasons) - 1):
        first, last = seasons[season], seasons[season + 1]
        ranks, rising = _ranked(values[first:last])
        if rising[-1] - rising[0] > 1e-13 * sizes[first:last].max():
            up_to = np.zeros(len(ranks) + 1)
            for rank in ranks:
                up_to[rank] += 1
            for rank in range(1, len(up_to)):
                up_to[rank] += up_to[rank - 1]
            for i in range(len(ranks)):
                found[first + i] = (up_to[ranks[i] - 1] + up_to[ranks[i]]) / len(ranks) - 1
    return found


@compiled
def medians(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    found = np.zeros(len(edges) - 1)
    for s in range(len(found)):
        if edges[s + 1] > edges[s]:
            rising = np.sort(values[edges[s] : edges[s + 1]])
            found[s] = (rising[(len(rising) - 1) // 2] + rising[len(rising) // 2]) / 2
    return found
