"""The slopes of given ranks, from all the slopes of a series. Its rows lie as in `signs`."""

import numpy as np

from ..._utils.hashing import mixed
from ..._utils.jit import compiled, per_row

MOST_SLOPES = 2**21
_SAMPLED, _BUCKETS = 512, 2048
_MARGIN = 36
"""In sampled slopes: over three standard errors of a rank among them."""


@compiled
def select_short(
    x: np.ndarray,
    y: np.ndarray,
    seasons: np.ndarray,
    firsts: np.ndarray,
    which: np.ndarray,
    ranks: np.ndarray,
    most: int,
    out: np.ndarray,
) -> None:
    """Select some slopes of the series `which`, of up to `most`. The lowest has the rank 0."""
    slopes, kept = np.empty(most), np.empty(most + 1)
    for s in which:
        count = 0
        for season in range(firsts[s], firsts[s + 1]):
            later, end = seasons[season], seasons[season + 1]
            for i in range(seasons[season], end):
                while later < end and x[later] <= x[i]:
                    later += 1
                _divide(x[later:end], y[later:end], x[i], y[i], slopes[count:])
                count += end - later
        if count <= 2 * _SAMPLED or not _in_a_bracket(slopes[:count], ranks[s], kept, out[s]):
            out[s] = np.sort(slopes[:count])[ranks[s]]


@compiled
def _divide(x: np.ndarray, y: np.ndarray, x0: float, y0: float, out: np.ndarray) -> None:
    for j in range(len(x)):
        out[j] = (y[j] - y0) / (x[j] - x0)


@compiled
def _in_a_bracket(slopes: np.ndarray, ranks: np.ndarray, kept: np.ndarray, out: np.ndarray) -> bool:
    """A few slopes tell where to look. It is False if they misled.

    Equal values of y make many slopes 0, so those are only counted.
    """
    sample = np.empty(_SAMPLED)
    for t in range(_SAMPLED):
        sample[t] = slopes[mixed(np.uint64(t + 1)) % np.uint64(len(slopes))]
    sample.sort()
    low = sample[max(ranks.min() * _SAMPLED // len(slopes) - _MARGIN, 0)]
    high = sample[min(ranks.max() * _SAMPLED // len(slopes) + _MARGIN, _SAMPLED - 1)]
    negative, zero, below = _counts(slopes, low)
    count = _keep(slopes, low, high, kept)
    places = ranks - below - zero * (ranks >= negative + zero) * (low <= 0)
    nonzero = (ranks < negative) | (ranks >= negative + zero)
    if ((places < 0) | (places >= count))[nonzero].any() or not np.isfinite(high - low):
        return False
    out[:] = 0
    scale = (_BUCKETS - 1) / max(high - low, 1e-300)
    out[nonzero] = _by_buckets(kept[:count], low, scale, places[nonzero])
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


@compiled
def _by_buckets(values: np.ndarray, low: float, scale: float, places: np.ndarray) -> np.ndarray:
    """The values at some places in their order. Only the buckets that hold those are sorted."""
    buckets, counts = np.empty(len(values), np.uint32), np.zeros(_BUCKETS, np.int64)
    for t in range(len(values)):
        buckets[t] = np.int32((values[t] - low) * scale)
    for bucket in buckets:
        counts[bucket] += 1
    wanted, held = np.zeros(_BUCKETS, np.bool_), np.searchsorted(counts.cumsum(), places, "right")
    wanted[held] = True
    count = 0
    for t in range(len(values)):
        if wanted[buckets[t]]:
            values[count], count = values[t], count + 1
    return np.sort(values[:count])[places - (counts * ~wanted).cumsum()[held]]
