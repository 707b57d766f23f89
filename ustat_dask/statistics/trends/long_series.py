"""The slopes of given ranks in one long series, whose rows lie as in `signs`.

Two rows have a slope below b if y - b x puts them out of order, which a merge sort counts. Once few
slopes lie between two values of b, they are the swaps that lead from one order to the other.
"""

import math

import numpy as np

from ..._utils.jit import in_place, read_only
from ..._utils.sorting import sort_order
from ..._utils.sums import run_edges, segment_numbers
from ...ranks.keys import order_keys
from ...ranks.sums import earlier_sums

_LISTED_A_ROW, _SAMPLED, _LEAST_SAMPLED = 4, 2**16, 16
_WIDEST, _STEEPEST, _FINEST = 100, 1e270, 1e-320
"""Values are scaled to below 2^_WIDEST, so that the steepest slope times any of them is finite."""


def _scaled(values: np.ndarray) -> tuple[np.ndarray, int]:
    """The values over a power of two that keeps them well inside float64, and its exponent."""
    exponent = math.frexp(np.abs(values).max())[1]
    exponent -= min(max(exponent, 0), _WIDEST)
    return read_only(np.ldexp(values, -exponent)), exponent


class LongSeries:
    @np.errstate(over="ignore", divide="ignore")
    def __init__(self, x: np.ndarray, y: np.ndarray, seasons: np.ndarray, slopes: int) -> None:
        (x, of_x), (y, of_y) = _scaled(x), _scaled(y)
        self._exponent = of_y - of_x
        self._x, self._y, self._seasons = x, y, seasons
        self._centred = x - np.median(x), y - np.median(y)
        self._unit = np.median(np.abs(self._centred[1])) or np.abs(self._centred[1]).max()
        self._unit /= np.ptp(x)
        rng = np.random.default_rng(0)
        i = rng.integers(len(x), size=_SAMPLED)
        season = np.searchsorted(seasons, i, "right")
        self._sample = np.sort(self._between(i, rng.integers(seasons[season - 1], seasons[season])))
        steps = np.diff(np.unique(x))
        steepest = min(2 * np.ptp(y) / steps.min(), _STEEPEST)
        self._below = {-steepest: 0, steepest: slopes}
        """By b, the slopes below it."""
        self._slopes, self._listed = slopes, (0, np.zeros(0))

    def _between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        i, j = i[differ := self._x[i] != self._x[j]], j[differ]
        return (self._y[j] - self._y[i]) / (self._x[j] - self._x[i])

    def _keys(self, b: float) -> np.ndarray:
        return self._centred[1] - b * self._centred[0]

    def _order(self, b: float) -> np.ndarray:
        keys, order = self._keys(b), np.arange(len(self._x))
        self._below[b] = _sort(order, self._seasons, (keys, np.empty_like(keys), order.copy()))
        return order

    def _bracket(self, rank: int) -> tuple[float, float]:
        high = min(b for b, below in self._below.items() if below > rank)
        return max(b for b in self._below if b < high), high

    @np.errstate(over="ignore")
    def select(self, rank: int) -> float:
        """The slope of this rank. It is infinite if float64 does not hold it."""
        slope = self._scaled_slope(rank)
        return float(np.ldexp(slope, self._exponent)) if abs(slope) < _STEEPEST / 2 else math.inf

    def _scaled_slope(self, rank: int) -> float:
        before = math.inf
        while True:
            first, listed = self._listed
            if first <= rank < first + len(listed):
                return float(listed[rank - first])
            low, high = self._bracket(rank)
            first, inside = self._below[low], self._below[high] - self._below[low]
            if inside <= _LISTED_A_ROW * len(self._x) and len(listed := self._list(low, high)):
                self._listed = first, listed
                return float(listed[min(rank - first, len(listed) - 1)])
            if high - low <= 4 * self._rounding(high):
                return self._one_between(low, high)
            for b in self._guesses(rank, low, high, stalled=inside > before / 2):
                if low < b < high:
                    self._order(b)
            before = inside

    def _rounding(self, b: float) -> float:
        return max(1e-10 * max(abs(b), self._unit), _FINEST)

    def _guesses(self, rank: int, low: float, high: float, stalled: bool) -> list[float]:
        """One on either side of the rank's slope, and clear of it, as very many may share it."""
        first, inside = self._below[low], self._below[high] - self._below[low]
        sampled = self._sample[(self._sample > low) & (self._sample < high)]
        share, sides = (rank - first) / inside, np.array([-1, 1])
        if len(sampled) > _LEAST_SAMPLED:
            shares = np.clip(share + sides * 1.5 / math.sqrt(len(sampled)), 0, 1)
            below, above = np.quantile(sampled, shares, method="nearest")
        elif stalled:
            below = above = self._one_between(low, high)
        else:
            below, above = low + (high - low) * (share + sides * max(len(self._x) / inside, 0.004))
        guesses = [below - self._rounding(below), above + self._rounding(above)]
        if stalled:
            middle = sampled[len(sampled) // 2] if len(sampled) else (low + high) / 2
            guesses += [middle + side * self._rounding(middle) for side in sides]
        return guesses

    def _one_between(self, low: float, high: float) -> float:
        """A slope between two bounds, from neighbours under `low` that `high` turns round."""
        order, keys = self._order(low), self._keys(high)
        swapped = keys[order[:-1]] > keys[order[1:]]
        swapped[self._seasons[1:-1] - 1] = False
        slopes = np.sort(self._between(order[:-1][swapped], order[1:][swapped]))
        return float(slopes[len(slopes) // 2]) if len(slopes) else (low + high) / 2

    def _list(self, low: float, high: float) -> np.ndarray:
        order, slopes = self._order(low), np.empty(2 * _LISTED_A_ROW * len(self._x))
        count = _swaps(self._x, self._y, self._keys(high), order, self._seasons, slopes)
        return np.sort(slopes[:count])


@in_place
def _sort(order: np.ndarray, seasons: np.ndarray, room: tuple) -> int:
    """Put each season's rows in a stable order, and return the pairs that this turns round.

    The `room` starts with their keys, which are overwritten.
    """
    turned = 0
    for season in range(len(seasons) - 1):
        start, end, width = seasons[season], seasons[season + 1], 1
        a, a_order, b, b_order = room[0], order, room[1], room[2]
        while width < end - start:
            for first in range(start, end, 2 * width):
                middle, last = min(first + width, end), min(first + 2 * width, end)
                i, j, t = first, middle, first
                while i < middle and j < last:
                    right = a[np.uint64(j)] < a[np.uint64(i)]
                    taken, at = np.uint64(j if right else i), np.uint64(t)
                    b[at], b_order[at] = a[taken], a_order[taken]
                    turned += right * (middle - i)
                    i, j, t = i + 1 - right, j + right, t + 1
                for rest in range(i, middle) if i < middle else range(j, last):
                    b[t], b_order[t], t = a[rest], a_order[rest], t + 1
            a, a_order, b, b_order, width = b, b_order, a, a_order, 2 * width
        for t in range(start, end):
            order[t] = a_order[t]
    return turned


@_sort.in_numpy(30, lambda order, *rest: order.size * order.size.bit_length())
def _(order: np.ndarray, seasons: np.ndarray, room: tuple) -> int:
    order[:], in_order = sort_order(order_keys(room[0], room[0].dtype, "trend"), seasons)
    falling = np.empty(len(in_order), np.int64)
    falling[order] = len(in_order) - segment_numbers(run_edges(in_order))
    return int(earlier_sums(falling, np.ones(len(falling), np.int64), seasons).sum())


@in_place
def _swaps(
    x: np.ndarray,
    y: np.ndarray,
    keys: np.ndarray,
    order: np.ndarray,
    seasons: np.ndarray,
    slopes: np.ndarray,
) -> int:
    """List the slopes of the pairs that an insertion sort by `keys` swaps; none if too many."""
    count = 0
    for season in range(len(seasons) - 1):
        for at in range(seasons[season] + 1, seasons[season + 1]):
            j, place = order[at], at
            while place > seasons[season] and keys[order[place - 1]] > keys[j]:
                i = order[place] = order[place - 1]
                if count == len(slopes):
                    return 0
                slopes[count] = (y[j] - y[i]) / (x[j] - x[i])
                count, place = count + (x[j] > x[i]), place - 1
            order[place] = j
    return count
