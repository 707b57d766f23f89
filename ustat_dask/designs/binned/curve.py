"""The ROC curve from a histogram by class and bin.

The edges of the bins are exact points of the curve. Between two it is drawn straight, and can be
off by no more than it rises there. Another round cuts just those bins finer.
"""

from collections.abc import Sequence

import numpy as np

from ..._utils.bins import Bins
from ..._utils.jit import compiled, read_only
from ...samples.records import Records
from ..sorted.algorithm import Algorithm, keys_of
from ..sorted.curve import Curve, CurveSums, Passed
from ..sorted.passing import SAME_RATE
from .form import BinnedForm, Cells, tallied

_MOST_BINS, _MOST_CELLS = 2**14, 2**18
_CLOSER_BINS = 2**16


class BinnedCurve(BinnedForm[Curve, CurveSums]):
    """A score's masses have the shape (weights and then any squares, classes, bins).

    It has three arrays in `least`: each bin's lowest key, highest key inverted, and lowest score.
    """

    is_corrected = False

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__(algorithm)
        self.most_bins = min(_MOST_CELLS // algorithm.stages, _MOST_BINS)

    @property
    def needs_rows(self) -> bool:
        return self.tagged or self.statistic.traits.paired

    def counted(self, records: Records, bins: Sequence[Bins]) -> Cells:
        masses, least, weights = [], [], records.get("weights")
        for j, own in enumerate(bins):
            keys = records[keys_of(j)]
            places = None, records["classes"], own.of_keys(keys)
            powers = [None] if weights is None else [weights, weights**2]
            masses.append(np.vstack([tallied((1, 2, own.size), places, w) for w in powers]))
            low, high = np.full((2, own.size), np.iinfo(keys.dtype).max, keys.dtype)
            lowest = np.full(own.size, np.inf)
            _extremes(*map(read_only, (keys, records[f"score {j}"], places[2])), low, high, lowest)
            least += [low, high, lowest]
        return Cells(masses, least)

    def tables(self, algorithm: Curve, histogram: Cells) -> list[Records]:
        """The false-positive rates at which each bin starts and ends."""
        tables = []
        for own in histogram.masses:
            passed = np.cumsum(own[0, 0, ::-1], dtype=float)[::-1]
            passed /= passed[0]
            tables.append({"start": np.append(passed[1:], 0), "end": passed})
        return tables

    def of_rows(
        self, algorithm: Curve, tables: list[Records], records: Records, binned: list[np.ndarray]
    ) -> CurveSums:
        scores = [{n: own.take(bins) for n, own in t.items()} for t, bins in zip(tables, binned)]
        return algorithm.summed(records, scores)

    def of_cells(self, algorithm: Curve, tables: list[Records], histogram: Cells) -> CurveSums:
        each = []
        for table, masses, lowest in zip(tables, histogram.masses, histogram.least[2::3]):
            # A bin whose rows all weigh nothing may still hold a threshold.
            classes, bins = np.nonzero((masses[0] > 0) | (lowest < np.inf))
            weights, squares = (masses[power][classes, bins].astype(float) for power in (0, -1))
            cells = {"classes": classes, "weights": weights, "squares": squares}
            spans = {name: own[bins] for name, own in table.items()}
            each.append(algorithm.summed(cells | {"score 0": lowest[bins]}, [spans]).classes)
        return CurveSums({k: _side_by_side([own[k] for own in each]) for k in (0, 1)})

    def _in_doubt(self, algorithm: Curve, histogram: Cells, j: int) -> list[np.ndarray]:
        """The bins of both classes and several scores; and per rate, the span of those it meets."""
        low, inverted, _ = histogram.least[3 * j : 3 * j + 3]
        mixed = np.flatnonzero((histogram.masses[j][0] > 0).all(axis=0) & (low < ~inverted))[::-1]
        (table,) = self.tables(algorithm, Cells([histogram.masses[j]]))
        first = np.searchsorted(table["end"][mixed], algorithm.rates - 2 * SAME_RATE)
        last = np.searchsorted(table["start"][mixed], algorithm.rates + 2 * SAME_RATE, "right")
        return [mixed, first, np.maximum(last, first)]

    def unseen(self, algorithm: Curve, histogram: Cells, bins: Sequence[Bins]) -> np.ndarray:
        rises = []
        for j, masses in enumerate(histogram.masses):
            mixed, first, last = self._in_doubt(algorithm, histogram, j)
            risen = np.append(0, np.cumsum(masses[0, 1, mixed], dtype=float))
            rises.append(
                (risen[last] - risen[first]) / algorithm.weights[1] * (algorithm.rates < 1)
            )
        return np.ravel(np.add(rises[:-1], rises[-1]) if self.statistic.traits.paired else rises)

    def closer_edges(self, algorithm: Curve, histogram: Cells, stage: int) -> np.ndarray:
        mixed, first, last = self._in_doubt(algorithm, histogram, stage)
        met = mixed[np.union1d(first[last > first], last[last > first] - 1)]
        low, inverted, _ = (own[met, None] for own in histogram.least[3 * stage : 3 * stage + 3])
        span = ~inverted - low
        parts = _CLOSER_BINS * self.most_bins // _MOST_BINS // max(len(met), 1) + 1
        step = span // low.dtype.type(parts) + low.dtype.type(1)
        steps = np.minimum(np.arange(parts, dtype=low.dtype), span // step)
        return np.union1d(low + step * steps, ~inverted)


def _side_by_side(scores: Sequence[Passed]) -> Passed:
    def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=1) if arrays[0].ndim else arrays[0]

    sums, beside, thresholds = map(joined, list(zip(*scores))[:3])
    return scores[0]._replace(sums=sums, beside=beside, thresholds=thresholds)


@compiled
def _extremes(
    keys: np.ndarray,
    scores: np.ndarray,
    bins: np.ndarray,
    low: np.ndarray,
    inverted: np.ndarray,
    lowest: np.ndarray,
) -> None:
    for i in range(len(keys)):
        at = bins[i]
        low[at], inverted[at] = min(low[at], keys[i]), min(inverted[at], ~keys[i])
        lowest[at] = min(lowest[at], scores[i])


@_extremes.in_numpy()
def _(keys: np.ndarray, scores: np.ndarray, bins: np.ndarray, *least: np.ndarray) -> None:
    for out, own in zip(least, (keys, ~keys, scores)):
        np.minimum.at(out, bins, own)
