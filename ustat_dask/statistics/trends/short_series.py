"""The slopes of given ranks, from all the slopes of a series. Its rows lie as in `signs`."""

import numpy as np

from ..._utils.hashing import mixed
from ..._utils.jit import also_in_loops, in_place, per_row

MOST_SLOPES = 2**21
_SAMPLED, _BUCKETS = 512, 2048
_MARGIN = 36
"""In sampled slopes: over three standard errors of a rank among them."""


def select_short(
    x: np.ndarray,
    y: np.ndarray,
    seasons: np.ndarray,
    firsts: np.ndarray,
    which: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Select some slopes of the series `which`, which have `counts`. The lowest has the rank 0."""
    most = counts.max(initial=0)
    room = np.empty(most), np.empty(most + 1), np.empty(_BUCKETS + ranks.shape[1], np.int64)
    _select((x, y, seasons, firsts), which, ranks, counts, out, room)


@in_place
def _select(
    rows: tuple,
    which: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
    room: tuple,
) -> None:
    (x, y, seasons, firsts), (slopes, kept, tally) = rows, room
    for s in which:
        count = np.int64(0)
        for season in range(firsts[s], firsts[s + 1]):
            later, end = seasons[season], seasons[season + 1]
            for i in range(seasons[season], end):
                while later < end and x[later] <= x[i]:
                    later += 1
                _divide(x[later:end], y[later:end], x[i], y[i], slopes[count:])
                count += end - later
        if count <= 2 * _SAMPLED or not _in_a_bracket(
            slopes[:count], ranks[s], kept, tally, out[s]
        ):
            _sort(slopes[:count])
            for r in range(ranks.shape[1]):
                out[s, r] = slopes[ranks[s, r]]


@_select.in_numpy(30, lambda rows, which, ranks, counts, *rest: counts.sum() + 2000 * len(which))
def _(
    rows: tuple,
    which: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
    room: tuple,
) -> None:
    x, y, seasons, firsts = rows
    for s in which:
        slopes = []
        for own in map(slice, seasons[firsts[s] : firsts[s + 1]], seasons[firsts[s] + 1 :]):
            later = np.searchsorted(x[own], x[own], "right")
            sizes = len(later) - later
            i = np.arange(len(later)).repeat(sizes)
            j = np.arange(len(i)) + (later + sizes - sizes.cumsum()).repeat(sizes)
            slopes.append((y[own][j] - y[own][i]) / (x[own][j] - x[own][i]))
        out[s] = np.sort(np.concatenate(slopes))[ranks[s]]


@also_in_loops
def _divide(x: np.ndarray, y: np.ndarray, x0: float, y0: float, out: np.ndarray) -> None:
    for j in range(len(x)):
        out[j] = (y[j] - y0) / (x[j] - x0)


@in_place
def _sort(values: np.ndarray) -> None:
    """Shell's method. Numba takes seconds to compile its own sort."""
    gap = len(values)
    while gap > 1:
        gap = gap * 5 // 14 | 1
        for i in range(gap, len(values)):
            value, j = values[i], i
            while j >= gap and values[np.uint64(j - gap)] > value:
                values[np.uint64(j)] = values[np.uint64(j - gap)]
                j -= gap
            values[np.uint64(j)] = value


@in_place
def _in_a_bracket(
    slopes: np.ndarray, ranks: np.ndarray, kept: np.ndarray, tally: np.ndarray, out: np.ndarray
) -> bool:
    """A few slopes tell where to look. It is False if they misled.

    Equal values of y make many slopes 0, so those are only counted.
    """
    for t in range(_SAMPLED):
        kept[t] = slopes[mixed(np.uint64(t + 1)) % np.uint64(len(slopes))]
    _sort(kept[:_SAMPLED])
    least = most = ranks[0]
    for rank in ranks:
        least, most = min(least, rank), max(most, rank)
    low = kept[max(least * _SAMPLED // len(slopes) - _MARGIN, 0)]
    high = kept[min(most * _SAMPLED // len(slopes) + _MARGIN, _SAMPLED - 1)]
    negative, zero, below = _counts(slopes, low)
    count, places = _keep(slopes, low, high, kept), tally[_BUCKETS:]
    for r in range(len(ranks)):
        places[r] = ranks[r] - below - zero * (ranks[r] >= negative + zero) * (low <= 0)
        if negative <= ranks[r] < negative + zero:
            places[r], out[r] = -1, 0
        elif not (0 <= places[r] < count and high - low < np.inf):
            return False
    _by_buckets(kept[:count], low, (_BUCKETS - 1) / max(high - low, 1e-300), tally, out)
    return True


@per_row
def _counts(slopes: np.ndarray, low: float) -> tuple[int, int, int]:
    negative = zero = below = 0
    for t in range(len(slopes)):
        negative, zero = negative + (slopes[t] < 0), zero + (slopes[t] == 0)
        below += slopes[t] < low
    return negative, zero, below


@per_row
def _keep(slopes: np.ndarray, low: float, high: float, kept: np.ndarray) -> int:
    count = np.uint64(0)
    for t in range(len(slopes)):
        kept[count] = slope = slopes[t]
        count += np.uint64((slope >= low) & (slope <= high) & (slope != 0))
    return np.int64(count)  # type: ignore[return-value]


@in_place
def _by_buckets(
    values: np.ndarray, low: float, scale: float, tally: np.ndarray, out: np.ndarray
) -> None:
    """The values at the places that follow the buckets in `tally`, unless those are negative.

    Only the buckets that hold them are sorted.
    """
    counts, places = tally[:_BUCKETS], tally[_BUCKETS:]
    for bucket in range(_BUCKETS):
        counts[bucket] = 0
    for t in range(len(values)):
        counts[np.uint32(np.int32((values[t] - low) * scale))] += 1
    passed = 0
    for bucket in range(_BUCKETS):
        wanted = False
        for r in range(len(places)):
            wanted |= passed <= places[r] < passed + counts[bucket]
        if wanted:
            passed += counts[bucket]
        else:
            for r in range(len(places)):
                places[r] -= counts[bucket] * (places[r] >= passed)
            counts[bucket] = 0
    count = 0
    for t in range(len(values) if passed else 0):
        if counts[np.uint32(np.int32((values[t] - low) * scale))]:
            values[count], count = values[t], count + 1
    _sort(values[:count])
    for r in range(len(places)):
        if places[r] >= 0:
            out[r] = values[places[r]]
